"""Conversion to bf16.

Form: `convert` to bf16, whose result the program computes with.
IREE: computes bf16 in f32, and within one dispatch may skip the way there and back, and with it the rounding.
Instead: the f32 is rounded first, by ops on its bits.
"""

from __future__ import annotations

from irkit import hlo
from irkit.core import Replacement, pattern
from irkit.mlir import ir, stablehlo


@pattern("stablehlo.convert", elements=["bf16"])
def round_bf16(op: ir.OpView) -> Replacement:
    """Keeps the rounding of a conversion to bf16."""
    if hlo.element(op.operand) == "bf16" or all(use.owner.operation.name == "func.return" for use in op.result.uses):
        return None
    op.operands[0] = stablehlo.reduce_precision(hlo.convert(op.operand, "f32"), 8, 7)
    return op.results
