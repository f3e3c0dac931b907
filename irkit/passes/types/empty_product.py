"""Contractions with no terms.

Form: a dot or a convolution with an empty operand.
IREE: reads an undefined tensor, and outside the CPU divides by zero while compiling.
Instead: zeros.
"""

from __future__ import annotations

from irkit import hlo
from irkit.core import Replacement, pattern
from irkit.mlir import ir


@pattern("stablehlo.dot", "stablehlo.dot_general", "stablehlo.convolution")
def empty_product(op: ir.OpView) -> Replacement:
    """Replaces a dot or a convolution with an empty operand by zeros."""
    result = op.result.type
    if result.has_static_shape and any(0 in operand.type.shape for operand in op.operands):
        return hlo.full(result.shape, 0, result.element_type)
    return None
