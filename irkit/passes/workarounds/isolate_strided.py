"""Indexing of a strided view.

Form: `reverse` or `gather` of a slice whose neighbours are apart in memory, as in `x[:, ::2][::-1]`; on a GPU, also
of one whose rows are, as in `x[:, :4][::-1]`.
IREE: fuses the two, and then fails to generate code for the CPU; on CUDA it reads as if there were no gaps.
Instead: a fusion barrier between them.
"""

from __future__ import annotations

from irkit import mlir
from irkit.analysis.traits import stablehlo_ops
from irkit.core import Replacement, pattern
from irkit.mlir import ir
from irkit.targets import capabilities

_SLICES = stablehlo_ops("slice dynamic_slice")
_PARTS = stablehlo_ops("real imag")
_VIEWS = _SLICES | stablehlo_ops("reshape transpose broadcast_in_dim convert bitcast_convert")


@pattern("stablehlo.reverse", "stablehlo.gather", targets=("cpu",))
def isolate_strided(op: ir.OpView) -> Replacement:
    """Copies a strided slice before it is reversed or gathered from."""
    value = op.operands[0]
    while not _is_strided(value):
        if not isinstance(value, ir.OpResult) or value.owner.operation.name not in _VIEWS:
            return None
        value = value.owner.operands[0]
    from irkit.iree_ops.tensors import unfused

    op.operands[0] = unfused(op.operands[0])
    return op.results


def _is_strided(value: ir.Value) -> bool:
    op = value.owner.operation if isinstance(value, ir.OpResult) else None
    if op is None or op.name not in _SLICES:
        return op is not None and op.name in _PARTS
    whole, part = op.operands[0].type.shape, value.type.shape
    strides = mlir.integers(op, "strides", [1] * len(whole))
    first = next((axis for axis, size in enumerate(part) if size != 1), len(part))
    if not capabilities().is_cpu and (part[first + 1 :] != whole[first + 1 :] or any(n != 1 for n in strides)):
        return True
    last = next((axis for axis in reversed(range(len(whole))) if whole[axis] != 1), None)
    return last is not None and (part[last] == 1 or strides[last] != 1)
