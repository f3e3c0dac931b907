"""A slice that may start between two vectors.

Form: `slice` or `dynamic_slice` whose rows need not start at a multiple of four elements, on SPIR-V.
IREE: reads it in vectors, and rounds the start down to a whole one.
Instead: a `gather` of one slice.
"""

from __future__ import annotations

import math

from irkit import hlo, mlir
from irkit.core import Replacement, pattern
from irkit.iree_ops.tensors import opaque
from irkit.mlir import ir, stablehlo

_MAX_LANES = 4


@pattern("stablehlo.slice", "stablehlo.dynamic_slice", targets=("vulkan",), when=lambda able: able.uses_spirv)
def gather_unaligned(op: ir.OpView) -> Replacement:
    """Reads a slice by elements if its start is not aligned."""
    whole, part = op.operands[0].type.shape, op.result.type.shape
    # The axes after the last one that is cut are read with it, as one row.
    axis = max((axis for axis, size in enumerate(part) if size != whole[axis]), default=None)
    if axis is None or 0 in part or math.prod(part[axis:]) == 1:
        return None
    step, zeros = math.prod(part[axis + 1 :]), [0] * len(part)
    if len(op.operands) > 1:
        return None if step % _MAX_LANES == 0 else _gather(op.operands[0], hlo.stack(list(op.operands)[1:]), part)
    starts, limits, strides = (mlir.integers(op, key) for key in ("start_indices", "limit_indices", "strides"))
    if starts[axis] * step % _MAX_LANES == 0:
        return None
    sizes = [limit - start for start, limit in zip(starts, limits, strict=True)]
    # IREE would make a slice again of a gather whose indices it knows.
    gathered = _gather(op.operands[0], opaque(hlo.constant(starts, "i32")), sizes)
    return gathered if sizes == part else stablehlo.slice(gathered, zeros, sizes, strides)


def _gather(operand: ir.Value, starts: ir.Value, sizes: list[int]) -> ir.Value:
    axes = list(range(len(sizes)))
    return stablehlo.gather(operand, starts, stablehlo.GatherDimensionNumbers.get(axes, [], [], [], axes, 0), sizes)
