"""Indexing of a strided view.

Form: `reverse` or `gather` of a slice whose neighbours are apart in memory, as in `x[:, ::2][::-1]`.
IREE: fuses the two, and then fails to generate code for the CPU.
Instead: a barrier between them.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from irkit import mlir
from irkit.core import Pass, Replacement, Survey, rewrite_each
from irkit.mlir import ir, stablehlo


def _names(names: str) -> tuple[str, ...]:
    return tuple(f"stablehlo.{name}" for name in names.split())


_INDEXING = _names("reverse gather dynamic_gather torch_index_select")
_SLICES = _names("slice dynamic_slice real_dynamic_slice")
_PARTS = _names("real imag")
_VIEWS = _SLICES + _names("reshape transpose broadcast_in_dim convert bitcast_convert")


@dataclass(frozen=True)
class IsolateStrided(Pass):
    """Copies a strided slice before it is reversed or gathered from."""

    name = "isolate-strided"

    def needed(self, survey: Survey) -> bool:
        return survey.has(*_INDEXING) and survey.has(*_SLICES, *_PARTS)

    def apply(self, module: ir.Module) -> bool:
        return self.apply_surveyed(module, Survey(module))

    def apply_surveyed(self, module: ir.Module, survey: Survey) -> bool:
        functions = {mlir.symbol_name(function): function for function in mlir.functions(module)}
        calls = defaultdict(list)
        for call in survey.ops("func.call"):
            calls[call.attributes["callee"].value].append(call)

        def sources(value: ir.Value) -> list[ir.Value]:
            """What the value is a view of, once IREE has inlined the calls."""
            if not isinstance(value, ir.OpResult):
                owner = value.owner.owner.operation
                callers = calls[mlir.symbol_name(owner)] if owner.name == "func.func" else ()
                return [call.operands[ir.BlockArgument(value).arg_number] for call in callers]
            op = value.owner.operation
            if op.name == "func.call":
                bodies = functions[op.attributes["callee"].value].regions[0].blocks
                return [mlir.terminator(body).operands[value.result_number] for body in bodies]
            return [op.operands[0]] if op.name in _VIEWS else []

        def isolate(op: ir.OpView) -> Replacement:
            pending, seen = [op.operands[0]], set()
            while pending and not _is_strided(pending[-1]):
                seen.add(value := pending.pop())
                pending += (source for source in sources(value) if source not in seen)
            if not pending:
                return None
            op.operands[0] = stablehlo.OptimizationBarrierOp([op.operands[0]]).results[0]
            return op.results

        return rewrite_each(survey.ops(*_INDEXING), isolate)


def _is_strided(value: ir.Value) -> bool:
    op = value.owner.operation if isinstance(value, ir.OpResult) else None
    if op is None or op.name not in _SLICES:
        return op is not None and op.name in _PARTS
    whole, part = op.operands[0].type.shape, value.type.shape
    if op.name == "stablehlo.real_dynamic_slice":
        return whole[-1:] != part[-1:]
    strides = mlir.integers(op, "strides", [1] * len(whole))
    last = next((axis for axis in reversed(range(len(whole))) if whole[axis] != 1), None)
    return last is not None and (part[last] == 1 or strides[last] != 1)
