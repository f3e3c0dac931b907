"""Start indices out of range.

Form: `gather`, and `dynamic_slice` or `dynamic_update_slice` with indices that are not i32, or with none.
IREE: does not clamp a gather's indices, and so reads foreign memory or crashes; takes a large unsigned
index for a negative one; crashes on a slice of a scalar.
Instead: i32 indices, clamped for a gather so that each slice lies inside the operand. A scalar is its own slice.
"""

from __future__ import annotations

import numpy as np

from irkit import hlo, mlir
from irkit.core import Replacement, pattern
from irkit.mlir import ir, stablehlo
from irkit.passes._kernel import as_i32

_FIRST_INDEX = {"stablehlo.dynamic_slice": 1, "stablehlo.dynamic_update_slice": 2}


@pattern("stablehlo.gather", *_FIRST_INDEX)
def clamp_indices(op: ir.OpView) -> Replacement:
    """Keeps the start indices of gathers and dynamic slices in range."""
    if op.operation.name in _FIRST_INDEX:
        starts = range(_FIRST_INDEX[op.operation.name], len(op.operands))
        if not starts:
            return op.operands[starts.start - 1]
        if hlo.dtype(op.operands[starts[0]]).mlir == "i32":
            return None
        for position in starts:
            op.operation.operands[position] = as_i32(op.operands[position])
        return op.results
    # A gather with a symbolic size is lowered whole by another repair, which clamps as it reads.
    if hlo.has_dynamic_shapes(op):
        return None
    if 0 in op.operand.type.shape or 0 in op.result.type.shape:
        return hlo.full_like(op.result, 0)
    numbers, indices = stablehlo.GatherDimensionNumbers(op.dimension_numbers), op.start_indices
    sizes = mlir.integers(op, "slice_sizes")
    limits = [op.operand.type.shape[axis] - max(sizes[axis], 1) for axis in numbers.start_index_map]
    shape = indices.type.shape
    along = [numbers.index_vector_dim][: len(set(limits)) > 1]
    last = np.reshape(limits if along else limits[:1], [-1 if axis in along else 1 for axis in range(len(shape))])
    known = hlo.constant_value(indices)
    if not limits or (known is not None and known.dtype == np.int32 and ((known >= 0) & (known <= last)).all()):
        return None
    upper = hlo.broadcast(hlo.constant(limits if along else limits[0], "i32"), shape, along)
    op.operation.operands[1] = as_i32(indices).maximum(0).minimum(upper)
    return op.results
