"""Update of a tensor with a symbolic size.

Form: `dynamic_update_slice` with a symbolic size, which every scan of a symbolic length holds.
IREE: rejects it.
Instead: a `tensor.insert_slice` at the clamped position.
"""

from __future__ import annotations

from irkit import hlo
from irkit.core import Replacement, pattern
from irkit.mlir import ir
from irkit.passes.repair._sizes import has_dynamic_shapes


@pattern("stablehlo.dynamic_update_slice")
def dynamic_update(op: ir.OpView) -> Replacement:
    """Lowers a `dynamic_update_slice` with a symbolic size."""
    if not has_dynamic_shapes(op):
        return None
    from irkit.kernels import tensors

    sizes = zip(op.start_indices, tensors.extents(op.operand), tensors.extents(op.update), strict=True)
    offsets = [
        0 if hlo.constant_value(start) == 0 else tensors.clamped(tensors.element(start), whole - part)
        for start, whole, part in sizes
    ]
    pairs = zip(tensors.planes(op.update), tensors.planes(op.operand), strict=True)
    return tensors.from_planes([tensors.insert_slice(part, whole, offsets) for part, whole in pairs], [op.result.type])
