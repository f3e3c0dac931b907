"""Powers of floats.

Form: `power` on floats.
IREE: takes `exp(y * log(x))`, which is NaN for a negative base and loses digits as the result grows.
Instead: a logarithm in double length, and C's special cases.
"""

from __future__ import annotations

from dataclasses import dataclass

from irkit import hlo
from irkit.core import Replacement
from irkit.hlo.array import Array
from irkit.hlo.scalar_map import Expansion, Library, expand_float
from irkit.mlir import ir
from irkit.numerics import exponential as _exponential

_SHORTCUTS = {1.0: lambda x: x, 2.0: lambda x: x * x, 3.0: lambda x: x * x * x, -1.0: lambda x: 1 / x}


@dataclass(frozen=True)
class ExpandPower(Expansion):
    """Computes `power` on floats as C's `pow` does."""

    name = "expand-power"
    ops = ("stablehlo.power",)

    def expand(self, op: ir.OpView, library: Library) -> Replacement:
        if isinstance(op.result.type.element_type, ir.FloatType) and (short := _SHORTCUTS.get(_splat(op.rhs))):
            return short(Array(op.lhs)).value
        return expand_float(op, library, _exponential.power)


def _splat(value: ir.Value) -> float:
    """The one number that a constant or its broadcast holds; NaN if that is not known."""
    while isinstance(value, ir.OpResult) and value.owner.operation.name.endswith("broadcast_in_dim"):
        value = value.owner.operands[0]
    known = hlo.constant_value(value)
    return float(known.flat[0]) if known is not None and known.size and (known == known.flat[0]).all() else float("nan")
