"""Slices of or at a symbolic size.

Form: `real_dynamic_slice`, and `dynamic_slice` of an operand with a symbolic size.
IREE: reads each start and limit back from the device to find the size, and in a scan waits for that at every step.
Instead: a `tensor.extract_slice` from a clamped start; with a stride, a `linalg.generic` that reads each element.
"""

from __future__ import annotations

from irkit import hlo
from irkit.core import Replacement, pattern
from irkit.hlo.sizes import elements, has_dynamic_shapes, length
from irkit.iree_ops import tensors
from irkit.kernels.builder import Index, ceil_div, maximum, minimum
from irkit.mlir import integers, ir, stablehlo


@pattern("stablehlo.real_dynamic_slice", "stablehlo.dynamic_slice")
def dynamic_slice(op: ir.OpView) -> Replacement:
    """Lowers a slice of or at a symbolic size."""
    if isinstance(op, stablehlo.DynamicSliceOp) and not has_dynamic_shapes(op):
        return None

    bounds = tensors.dims(op.operand)
    starts: list[hlo.Size]
    steps: list[Index]
    sizes: list[Index]
    if isinstance(op, stablehlo.DynamicSliceOp):
        starts, steps, sizes = list(op.start_indices), [1] * len(bounds), [*integers(op, "slice_sizes")]
    else:
        starts = elements(op.start_indices)
        steps = [maximum(tensors.extent(n), 1) for n in elements(op.strides)]
        spans = (tensors.extent(n) for n in length(op.start_indices, op.limit_indices))
        sizes = [
            ceil_div(minimum(maximum(n, 0), bound), step) for n, bound, step in zip(spans, bounds, steps, strict=True)
        ]
    shape = tensors.fixed_by(op.result.type, sizes)
    strided = not all(isinstance(step, int) and step == 1 for step in steps)
    offsets = [
        tensors.start(start, maximum(bound - ((n - 1) * step + 1), 0))
        for start, bound, n, step in zip(starts, bounds, shape, steps, strict=True)
    ]

    def sliced(plane: ir.Value) -> ir.Value:
        if strided:
            return tensors.gather_slice(plane, offsets, shape, steps)
        return tensors.extract_slice(plane, offsets, shape)

    return tensors.from_planes([sliced(plane) for plane in tensors.planes(op.operand)], [op.result.type])
