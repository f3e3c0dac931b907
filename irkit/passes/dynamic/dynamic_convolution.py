"""Convolution with a symbolic size.

Form: `dynamic_conv`, and `convolution` with a symbolic size.
IREE: rejects a symbolic spatial size or padding, and groups with any symbolic size.
Instead: the input is padded first, and the convolution is one `linalg.generic` with the features last.
"""

from __future__ import annotations

from irkit.core import Replacement, pattern
from irkit.hlo.sizes import has_dynamic_shapes
from irkit.mlir import ir, stablehlo


@pattern("stablehlo.dynamic_conv", "stablehlo.convolution")
def dynamic_convolution(op: ir.OpView) -> Replacement:
    """Lowers a convolution with a symbolic size."""
    if not isinstance(op, stablehlo.DynamicConvOp) and not has_dynamic_shapes(op):
        return None
    from irkit.iree_ops.contraction import convolve

    return convolve(op)
