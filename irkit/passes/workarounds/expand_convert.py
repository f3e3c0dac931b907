"""Conversions on VMVX.

Form: `convert` from a float to an integer or from f64 to f32, and from 32 bits to f64, on VMVX.
IREE: rounds to the nearest integer where it should truncate, and rejects the conversions of f64.
Instead: the fraction is dropped first, and an f64 is taken apart in integers.
"""

from __future__ import annotations

from irkit import hlo
from irkit.core import Replacement, pattern
from irkit.hlo import Array, where
from irkit.mlir import ir

_FRACTION = (1 << 52) - 1


def _double_to_integer(x: Array) -> Array:
    bits = x.bits()
    mantissa, excess = (bits & _FRACTION) | (1 << 52), ((bits >> 52) & 0x7FF) - (1023 + 52)
    size = where(excess < 0, mantissa >> -excess, mantissa << excess)
    return where(bits < 0, -size, size)


def _double_to_single(x: Array) -> Array:
    size = x.bits() & ((1 << 63) - 1)
    exponent = (size >> 52) - (1023 - 127)
    # Below the normal numbers, more bits go. Above, a carry from the mantissa raises the exponent, as it should.
    dropped = (30 - exponent).clamp(29, 60)
    whole = (size & _FRACTION) + (where(exponent < 1, 1, exponent) << 52)
    rounded = (whole + ((dropped.like(1) << (dropped - 1)) - 1) + ((whole >> dropped) & 1)) >> dropped
    code = where(size > 0x7FF << 52, 0x7FC00000, where(rounded > 0x7F800000, 0x7F800000, rounded))
    return (code | ((x.bits() >> 63) << 31)).to("i32").bitcast("f32")


@pattern("stablehlo.convert", targets=("vmvx",), when=lambda able: able.uses_vmvx)
def expand_convert(op: ir.OpView) -> Replacement:
    """Spells out the conversions that VMVX lacks or rounds wrongly."""
    source, target = hlo.dtype(op.operand), hlo.dtype(op.result)
    name, to_integer = f"convert_{target.mlir}", target.kind in ("signed", "unsigned")
    if source.mlir == "f64" and to_integer:
        return hlo.map_formula(op, lambda x: _double_to_integer(x).to(target.mlir), name)
    if source.kind == "float" and to_integer:
        return hlo.map_formula(op, lambda x: abs(x).apply("floor").with_sign_of(x).to(target.mlir), name)
    if (source.mlir, target.mlir) == ("f64", "f32"):
        return hlo.map_formula(op, _double_to_single, name)
    if target.mlir == "f64" and source.kind != "float" and source.bits < 64:
        # The integer becomes the low bits of 2**52 + 2**51. IREE would see through a plain extension.
        offset = 1.5 * 2**52
        return hlo.map_formula(op, lambda x: (x.to("i64") + (0x4338 << 48)).bitcast("f64") - offset, name)
    return None
