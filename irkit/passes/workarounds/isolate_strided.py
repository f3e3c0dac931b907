"""Indexing of a strided view.

Form: `reverse` or `gather` of a slice whose neighbours are apart in memory, as in `x[:, ::2][::-1]`.
IREE: fuses the two, and then fails to generate code for the CPU.
Instead: a barrier between them.
"""

from __future__ import annotations

from dataclasses import dataclass

from irkit import mlir
from irkit.analysis.traits import stablehlo_ops
from irkit.core import Pass, Replacement, Survey, rewrite_each
from irkit.mlir import ir, stablehlo

_INDEXING = stablehlo_ops("reverse gather dynamic_gather torch_index_select")
_SLICES = stablehlo_ops("slice dynamic_slice real_dynamic_slice")
_PARTS = stablehlo_ops("real imag")
_VIEWS = _SLICES | stablehlo_ops("reshape transpose broadcast_in_dim convert bitcast_convert")


@dataclass(frozen=True)
class IsolateStrided(Pass):
    """Copies a strided slice before it is reversed or gathered from."""

    name = "isolate-strided"

    def needed(self, survey: Survey) -> bool:
        return survey.has(*_INDEXING) and survey.has(*_SLICES, *_PARTS)

    def apply_surveyed(self, module: ir.Module, survey: Survey) -> bool:
        return rewrite_each(survey.ops(*_INDEXING), _isolate)


def _isolate(op: ir.OpView) -> Replacement:
    value = op.operands[0]
    while not _is_strided(value):
        if not isinstance(value, ir.OpResult) or value.owner.operation.name not in _VIEWS:
            return None
        value = value.owner.operands[0]
    op.operands[0] = stablehlo.OptimizationBarrierOp([op.operands[0]]).results[0]
    return op.results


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
