"""Reversal of unsigned integers.

Form: `reverse` of no axes, or on an unsigned type, as in a reversed scan.
IREE: rejects it.
Instead: the same bits are reversed as signed.
"""

from __future__ import annotations

from irkit import hlo
from irkit.core import Replacement, pattern
from irkit.mlir import ir, stablehlo


@pattern("stablehlo.reverse")
def reverse_unsigned(op: ir.OpView) -> Replacement:
    """Reverses unsigned integers as signed ones."""
    if not len(op.dimensions):
        return op.operand
    dtype = hlo.dtype(op.result)
    if dtype.kind != "unsigned":
        return None
    return hlo.bitcast(stablehlo.reverse(hlo.bitcast(op.operand, f"i{dtype.bits}"), op.dimensions), dtype.mlir)
