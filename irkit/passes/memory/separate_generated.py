"""Updates of a tensor that is made from nothing.

Form: an in-place op or a loop on what is computed from constants and sizes alone: an iota, zeros of a symbolic size.
IREE: computes it again instead of copying it, then merges the two computations, so that updates share one buffer.
Instead: each update gets a tensor of its own, which depends on a scalar that IREE cannot see through.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from irkit import hlo, mlir
from irkit.core import Pass, Survey
from irkit.mlir import ir, stablehlo

_UPDATES = ("stablehlo.dynamic_update_slice", "stablehlo.scatter", "stablehlo.sort", "stablehlo.while", "flow.dispatch")
_OPAQUE = (*_UPDATES, "stablehlo.optimization_barrier")
_BRANCHES = ("stablehlo.case", "stablehlo.if")
_SOURCES = ("stablehlo.constant", "stablehlo.get_dimension_size")
# IREE fills a tensor of fixed size with one constant by other means, which are sound.
_KEEP_A_SPLAT = ("stablehlo.broadcast_in_dim", "stablehlo.reshape", "stablehlo.convert", "stablehlo.bitcast_convert")


@dataclass(frozen=True)
class SeparateGenerated(Pass):
    """Keeps two updates of an iota or a fill from sharing a buffer."""

    name = "separate-generated"

    def needed(self, survey: Survey) -> bool:
        return survey.has(*_UPDATES)

    def apply_surveyed(self, module: ir.Module, survey: Survey) -> bool:
        known: dict[ir.Value, bool] = {}
        uses = [
            (op, position)
            for op in survey.ops(*_UPDATES)
            for position in _updated(op)
            if getattr((value := op.operands[position]).type, "rank", 0)
            and _is_generated(value, known)
            and not _is_splat(value)
        ]
        for number, (op, position) in enumerate(uses):
            with op.context, op.location, ir.InsertionPoint(op):
                op.operands[position] = _own_copy(op.operands[position], number)
        return bool(uses)


def _updated(op: ir.Operation) -> list[int]:
    if op.name == "flow.dispatch":
        workload = op.attributes["operandSegmentSizes"][0]
        tied = op.attributes["tied_operands"] if "tied_operands" in op.attributes else ()  # noqa: SIM401
        return [workload + index.value for index in tied if index.value >= 0]
    if op.name == "stablehlo.while":
        body = op.regions[1].blocks[0]
        pairs = enumerate(zip(body.arguments, mlir.terminator(body).operands, strict=True))
        return [position for position, (before, after) in pairs if before != after]
    return list(range(len(op.results)))


def _own_copy(value: ir.Value, number: int) -> ir.Value:
    """The number keeps two copies from being merged."""
    hidden = hlo.broadcast(stablehlo.optimization_barrier([hlo.constant(number, "i32")]), hlo.shape(value))
    return stablehlo.select(hlo.compare("GE", hidden, 0), value, hlo.convert(hidden, value.type.element_type))


def _is_splat(value: ir.Value) -> bool:
    while isinstance(value, ir.OpResult) and value.type.has_static_shape:
        op = value.owner.operation
        if op.name == "stablehlo.constant":
            return True
        if op.name not in _KEEP_A_SPLAT or (op.name == _KEEP_A_SPLAT[0] and op.operands[0].type.rank):
            return False
        value = op.operands[0]
    return False


def _is_generated(value: ir.Value, known: dict[ir.Value, bool]) -> bool:
    """Whether the value depends on no data. A chain of ops can be longer than Python's stack is deep."""
    pending = [value]
    while pending:
        combine, inputs = _inputs(pending[-1])
        answers = [known[each] for each in inputs if each in known]
        missing = next((each for each in inputs if each not in known), None)
        if missing is None or (combine is all and not all(answers)):
            known[pending.pop()] = combine(answers)
        else:
            pending.append(missing)
    return known[value]


def _inputs(value: ir.Value) -> tuple[Callable[[list[bool]], bool], list[ir.Value]]:
    """The values that it comes from, and whether `all` or `any` of them must be generated for it to be."""
    if not isinstance(value, ir.OpResult) or (op := value.owner.operation).name in _OPAQUE:
        return any, []
    if op.name in _BRANCHES:
        # IREE may find out which branch is taken.
        return any, [mlir.terminator(region.blocks[0]).operands[value.result_number] for region in op.regions]
    return all, [] if op.name in _SOURCES else list(op.operands)
