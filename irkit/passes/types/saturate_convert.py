"""Conversion of floats to integers.

Form: `convert` from a float to an integer.
IREE: gives any number for NaN and for a value out of range.
Instead: as in XLA, the nearest integer in range, and 0 for NaN.
"""

from __future__ import annotations

from irkit import hlo
from irkit.core import Replacement, pattern
from irkit.hlo import Array, where
from irkit.mlir import ir


@pattern("stablehlo.convert")
def saturate_convert(op: ir.OpView) -> Replacement:
    """Makes the conversion of a float to an integer saturate."""
    source, target = op.operand.type.element_type, op.result.type.element_type
    if not isinstance(source, ir.FloatType) or not isinstance(target, ir.IntegerType) or target.width == 1:
        return None
    dtype = hlo.dtype(op.result)
    end = 1 << (dtype.bits - (dtype.kind == "signed"))
    low = -end if dtype.kind == "signed" else 0

    def saturated(x: Array) -> Array:
        x = x.to(f"f{max(x.dtype.bits, 32)}")
        inside = where((x > float(low)) & (x < float(end)), x, 0).to(dtype.mlir if dtype.bits >= 32 else "i32")
        return where(x >= float(end), end - 1, where(x <= float(low), low, inside)).to(dtype.mlir)

    return hlo.map_formula(op, saturated, f"to_{dtype.mlir}")
