"""Reduced precision of a tensor with a symbolic size.

Form: `reduce_precision`, which `jax.checkpoint` writes too, with a symbolic size.
IREE: crashes.
Instead: a `linalg.generic` that rounds each element.
"""

from __future__ import annotations

from irkit.core import Replacement, pattern
from irkit.hlo.sizes import has_dynamic_shapes
from irkit.iree_ops import tensors
from irkit.kernels import elementwise
from irkit.kernels.builder import Scalar
from irkit.mlir import ir


@pattern("stablehlo.reduce_precision")
def dynamic_precision(op: ir.OpView) -> Replacement:
    """Lowers a `reduce_precision` with a symbolic size."""
    if not has_dynamic_shapes(op):
        return None

    if not elementwise.supports(op.operation):
        return None
    inputs = [(op.operand, tensors.loop_axes(op.operand.type.rank))]
    output = tensors.empty(tensors.dims(op.operand), op.result.type.element_type)
    rounded = tensors.structured(inputs, [output], lambda x, _: [elementwise.apply(op.operation, [Scalar(x[0])]).value])
    return tensors.from_planes(rounded, [op.result.type])
