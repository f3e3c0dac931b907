"""Convolutions with one window.

Form: a `convolution` whose stride leaves input unused after a single window.
IREE: rejects it.
Instead: the unused input is cut off by the padding.
"""

from __future__ import annotations

import numpy as np

from irkit import hlo, mlir
from irkit.core import Replacement, pattern
from irkit.mlir import ir, stablehlo


@pattern("stablehlo.convolution")
def trim_convolution(op: ir.OpView) -> Replacement:
    """Drops the input that a convolution's only window does not reach."""
    if hlo.has_dynamic_shapes(op):
        return None
    image, kernel, result = (value.type.shape for value in (*op.operands, op.result))
    if 0 in (*image, *kernel):
        return None
    axes, rank = stablehlo.ConvDimensionNumbers(op.dimension_numbers), len(result) - 2
    padding = np.reshape(mlir.integers(op, "padding", [0, 0] * rank), (rank, 2))
    spacings, dilations = (mlir.integers(op, name, [1] * rank) for name in ("lhs_dilation", "rhs_dilation"))
    unused = np.zeros_like(padding)
    for i in range(rank):
        if result[axes.output_spatial_dimensions[i]] == 1:
            given = (image[axes.input_spatial_dimensions[i]] - 1) * spacings[i] + padding[i].sum()
            unused[i, 1] = given - (kernel[axes.kernel_spatial_dimensions[i]] - 1) * dilations[i]
    if not unused.any():
        return None
    op.attributes["padding"] = hlo.dense(padding - unused, "i64")
    return op.results
