"""NaN on VMVX.

Form: `compare`, `is_finite` and `sign` on floats, on VMVX.
IREE: rewrites comparisons as if there were no NaN, and rejects `sign`.
Instead: only the comparisons that it gets right, and a test of the bits for NaN.
"""

from __future__ import annotations

from dataclasses import dataclass

from irkit.core import Replacement, Survey
from irkit.hlo.array import Array, where
from irkit.hlo.scalar_map import Expansion, Formula, Library
from irkit.mlir import enum, ir
from irkit.targets import capabilities_of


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


@dataclass(frozen=True)
class CompareNan(Expansion):
    """Keeps comparisons with NaN right on VMVX."""

    name = "compare-nan"
    ops = ("stablehlo.compare", "stablehlo.is_finite", "stablehlo.sign")

    targets: tuple[str, ...] = ("vmvx",)

    def needed(self, survey: Survey) -> bool:
        return capabilities_of(self.targets).uses_vmvx and super().needed(survey)

    def expand(self, op: ir.OpView, library: Library) -> Replacement:
        name = enum(op, "comparison_direction") or op.operation.name.partition(".")[2]
        is_float = isinstance(op.operands[0].type.element_type, ir.FloatType)
        if not is_float or name not in _FORMULAS or enum(op, "compare_type") == "TOTALORDER":
            return None
        return library.map(name.lower(), _FORMULAS[name], *op.operands)
