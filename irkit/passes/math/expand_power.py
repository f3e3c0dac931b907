"""Powers of floats.

Form: `power` on floats.
IREE: takes `exp(y * log(x))`, which is NaN for a negative base and loses digits as the result grows.
Instead: a logarithm in double length, and C's special cases.
"""

from __future__ import annotations

from irkit import hlo
from irkit.core import Replacement, pattern
from irkit.hlo import Array
from irkit.hlo.scalar_map import expand_float
from irkit.mlir import ir
from irkit.numerics import exponential

_SHORTCUTS = {1.0: lambda x: x, 2.0: lambda x: x * x, 3.0: lambda x: x * x * x, -1.0: lambda x: 1 / x}


@pattern("stablehlo.power")
def expand_power(op: ir.OpView) -> Replacement:
    """Computes `power` on floats as C's `pow` does."""
    if isinstance(op.result.type.element_type, ir.FloatType) and (short := _SHORTCUTS.get(hlo.splat(op.rhs))):
        return hlo.cast(short(Array(op.lhs)), op.result.type)
    return expand_float(op, exponential.power)
