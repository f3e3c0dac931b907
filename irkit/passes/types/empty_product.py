"""Contractions and reductions with no terms.

Form: a dot, a convolution or a `reduce` with an empty operand.
IREE: reads an undefined tensor, outside the CPU divides by zero while compiling, and rejects an unsigned reduction
with a symbolic size.
Instead: zeros, or the initial value.
"""

from __future__ import annotations

from irkit import hlo
from irkit.core import Replacement, pattern
from irkit.mlir import integers, ir, stablehlo


@pattern("stablehlo.dot", "stablehlo.dot_general", "stablehlo.convolution", "stablehlo.reduce")
def empty_product(op: ir.OpView) -> Replacement:
    """Replaces a dot or a convolution with an empty operand by zeros, and a reduction by its initial value."""
    if isinstance(op, stablehlo.ReduceOp):
        if 0 not in op.inputs[0].type.shape:
            return None
        kept = [n for axis, n in enumerate(hlo.shape(op.inputs[0])) if axis not in integers(op, "dimensions")]
        return [hlo.cast(hlo.broadcast(x, kept), of) for x, of in zip(op.init_values, op.results.types, strict=True)]
    result = op.result.type
    if result.has_static_shape and any(0 in operand.type.shape for operand in op.operands):
        return hlo.full(result.shape, 0, result.element_type)
    return None
