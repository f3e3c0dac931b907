"""Gather with a symbolic size.

Form: `dynamic_gather`, and `gather` with a symbolic size.
IREE: rejects most, and reads out of bounds in the rest.
Instead: a `linalg.generic` that reads one element for each position of the result, from a clamped start.
"""

from __future__ import annotations

from irkit import hlo
from irkit.core import Replacement, pattern
from irkit.hlo.sizes import elements, has_dynamic_shapes
from irkit.iree_ops import tensors
from irkit.kernels.builder import Index, Scalar
from irkit.mlir import integers, ir, stablehlo


@pattern("stablehlo.dynamic_gather", "stablehlo.gather")
def dynamic_gather(op: ir.OpView) -> Replacement:
    """Lowers a gather with a symbolic size."""
    sizes: list[hlo.Size]
    if isinstance(op, stablehlo.DynamicGatherOp):
        sizes = elements(op.slice_sizes)
    elif has_dynamic_shapes(op):
        sizes = list(integers(op, "slice_sizes"))
    else:
        return None

    numbers = stablehlo.GatherDimensionNumbers(op.dimension_numbers)
    vector_axis, offset_axes = numbers.index_vector_dim, list(numbers.offset_dims)
    indices, planes = tensors.signless(op.start_indices), tensors.planes(op.operand)
    index_type = hlo.dtype(op.start_indices)
    bounds, window = tensors.dims(op.operand), [tensors.extent(n) for n in sizes]
    dropped = {*numbers.collapsed_slice_dims, *numbers.operand_batching_dims}
    kept = [axis for axis in range(len(bounds)) if axis not in dropped]
    batch_sizes = iter(n for axis, n in enumerate(tensors.dims(indices)) if axis != vector_axis)
    shape = [
        window[kept[offset_axes.index(axis)]] if axis in offset_axes else next(batch_sizes)
        for axis in range(op.result.type.rank)
    ]
    last_starts = {axis: bounds[axis] - (1 if axis in dropped else window[axis]) for axis in numbers.start_index_map}

    def read(at: list[Index]) -> list[ir.Value]:
        batch = [i for axis, i in enumerate(at) if axis not in offset_axes]
        source: list[Index] = [0] * len(bounds)
        for component, (axis, last) in enumerate(last_starts.items()):
            where = [*batch[:vector_axis], component, *batch[vector_axis:]][: indices.type.rank]
            source[axis] = tensors.clamped(Scalar(tensors.extract(indices, where), index_type), last)
        for axis, index_axis in zip(numbers.operand_batching_dims, numbers.start_indices_batching_dims, strict=True):
            source[axis] = batch[index_axis - (index_axis > vector_axis)]
        for axis, result_axis in zip(kept, offset_axes, strict=True):
            source[axis] = source[axis] + at[result_axis]
        return [tensors.extract(plane, source) for plane in planes]

    gathered = tensors.generate(tensors.fixed_by(op.result.type, shape), [p.type.element_type for p in planes], read)
    return tensors.from_planes(gathered, [op.result.type])
