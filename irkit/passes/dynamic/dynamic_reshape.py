"""Reshape with a symbolic size.

Form: `dynamic_reshape`, which JAX writes for every reshape of a tensor with a symbolic size.
IREE: rejects it.
Instead: IREE's own `flow.tensor.reshape`, which moves no data.
"""

from __future__ import annotations

from irkit import hlo
from irkit.core import Replacement, pattern
from irkit.hlo.sizes import elements, has_dynamic_shapes
from irkit.iree_ops import tensors
from irkit.mlir import ir


@pattern("stablehlo.dynamic_reshape", "stablehlo.reshape")
def dynamic_reshape(op: ir.OpView) -> Replacement:
    """Lowers a reshape from or to a symbolic size."""
    if not has_dynamic_shapes(op):
        return None

    result = op.result.type
    sizes = result.shape if result.has_static_shape else elements(op.output_shape)
    shape = tensors.fixed_by(result, [tensors.extent(n) for n in sizes])
    return hlo.cast(tensors.reshape(op.operand, shape), result)
