"""NaN on VMVX.

Form: `compare`, `is_finite` and `sign` on floats, on VMVX.
IREE: rewrites comparisons as if there were no NaN, and rejects `sign`.
Instead: only the comparisons that it gets right, and a test of the bits for NaN.
"""

from __future__ import annotations

from irkit import hlo
from irkit.core import Replacement, pattern
from irkit.hlo import Array, where
from irkit.hlo.scalar_map import Formula
from irkit.mlir import enum, ir


def _against_infinity(direction: str, x: Array) -> Array:
    return (x.bits() & ((1 << (x.dtype.bits - 1)) - 1)).compare(direction, x.like(float("inf")).bits())


def _ordered(x: Array) -> Array:
    return _against_infinity("LE", x)


# IREE may yet find that the two operands are one value, and then takes them for equal.
_FORMULAS: dict[str, Formula] = {
    "EQ": lambda x, y: x.eq(y) & _ordered(x),
    "NE": lambda x, y: ~(x.eq(y) & _ordered(x)),
    "LE": lambda x, y: (x <= y) & _ordered(x),
    "GE": lambda x, y: (y <= x) & _ordered(x),
    "is_finite": lambda x: _against_infinity("LT", x),
    "sign": lambda x: where(abs(x) > 0, x.like(1).with_sign_of(x), x),
}


@pattern(
    "stablehlo.compare", "stablehlo.is_finite", "stablehlo.sign", targets=("vmvx",), when=lambda able: able.uses_vmvx
)
def compare_nan(op: ir.OpView) -> Replacement:
    """Keeps comparisons with NaN right on VMVX."""
    name = enum(op, "comparison_direction") or op.operation.name.partition(".")[2]
    is_float = isinstance(op.operands[0].type.element_type, ir.FloatType)
    if not is_float or name not in _FORMULAS or enum(op, "compare_type") == "TOTALORDER":
        return None
    return hlo.map_formula(op, _FORMULAS[name], name.lower())
