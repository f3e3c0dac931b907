"""Lowers custom calls, and the two ops of linear algebra that IREE lacks, for IREE or for a platform of XLA."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from irkit import extensions, mlir
from irkit.core import Pass, Replacement, Survey, diagnose, rewrite_each
from irkit.errors import Diagnostic, IrkitError, Refusal, UsageError
from irkit.mlir import ir
from irkit.targets import resolve_all, targeting

_DESTINATIONS = ("iree", "cpu", "cuda", "rocm")
_CALL = "stablehlo.custom_call"
_LINEAR_ALGEBRA = ("stablehlo.cholesky", "stablehlo.triangular_solve")
# How deeply users' lowerings may build calls for each other.
_DEEPEST = 16


@dataclass(frozen=True)
class CustomCallLower(Pass):
    """Lowers custom calls to code that runs on every target, or to the calls of one platform."""

    name = "custom-call-lower"

    to: str = "iree"
    """`iree` for kernels; `cpu`, `cuda` or `rocm` for the calls that JAX writes for that platform."""
    targets: tuple[str, ...] = ()
    """IREE's targets that the kernels are tuned for. With none, they compile for all."""

    def __post_init__(self) -> None:
        if self.to not in _DESTINATIONS:
            raise UsageError(f"--{self.name} lowers to one of {', '.join(_DESTINATIONS)}, not to '{self.to}'")
        if self.targets:
            resolve_all(self.targets)

    def needed(self, survey: Survey) -> bool:
        return survey.has(_CALL, *_LINEAR_ALGEBRA)

    def apply_surveyed(self, module: ir.Module, survey: Survey) -> bool:
        from irkit.lowerings import pivot_loop, table

        computations = {name for op in survey.ops(_CALL) for name in _computations(op)}
        refusals: list[Diagnostic] = []
        with targeting(self.targets):
            changed = bool(extensions.LOWERINGS) and _apply_registered(module, refusals)
            survey = Survey(module) if changed else survey
            ops = survey.ops(_CALL, *_LINEAR_ALGEBRA)
            if self.to != "cpu" and any(map(pivot_loop.is_getrf, ops)):
                changed |= _rewrite(survey.ops("stablehlo.while"), lambda op: pivot_loop.lower(op, self.to), refusals)
            # A lowering copies the function that its call names, so the calls in that function go first.
            ops.sort(key=lambda op: bool(_computations(op)))
            changed |= _rewrite(ops, lambda op: table.lower(op, self.to), refusals)
        if changed and computations:
            _erase_unused(module, computations)
        if refusals:
            raise Refusal(*refusals)
        return changed


def _computations(op: ir.Operation) -> list[str]:
    return (
        [name.value for name in op.attributes["called_computations"]] if "called_computations" in op.attributes else []
    )


def _rewrite(
    ops: Sequence[ir.Operation], rewrite: Callable[[ir.OpView], Replacement], refusals: list[Diagnostic]
) -> bool:
    try:
        return rewrite_each(ops, rewrite)
    except Refusal as refusal:
        refusals += refusal.diagnostics
        return True


def _apply_registered(module: ir.Module, refusals: list[Diagnostic]) -> bool:
    from irkit.lowerings import registered

    def waiting() -> list[ir.Operation]:
        return [
            op for op in mlir.walk(module, _CALL) if op.attributes["call_target_name"].value in extensions.LOWERINGS
        ]

    for depth in range(_DEEPEST):
        if not _rewrite(waiting(), registered.lower, refusals):
            return depth > 0
    raise IrkitError(*(diagnose(op, f"is still there after {_DEEPEST} rounds of its lowering") for op in waiting()[:1]))


def _erase_unused(module: ir.Module, names: set[str]) -> None:
    """JAX leaves a comparator or a reducer public, and ends it with an op that IREE accepts only in a region."""
    for op in mlir.walk(module, _CALL, "func.call", "stablehlo.composite"):
        names -= {
            *_computations(op),
            *(op.attributes[key].value for key in ("callee", "decomposition") if key in op.attributes),
        }
    for function in mlir.functions(module):
        if mlir.symbol_name(function) in names and len(blocks := function.regions[0].blocks):
            *_, last = blocks[0].operations
            if last.operation.name == "stablehlo.return" or function not in mlir.entry_points(module):
                function.operation.erase()
