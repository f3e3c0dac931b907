"""The angle of a point.

Form: `atan2` on floats.
IREE: gives NaN at the origin and mistakes signed zeros and infinities; f64 does not link.
Instead: a series on the first half octant, and C's special cases.
"""

from __future__ import annotations

import math

from irkit.core import Replacement, pattern
from irkit.hlo import Array, where
from irkit.hlo.scalar_map import expand_float
from irkit.mlir import ir
from irkit.numerics.floats import series

_TAN_EIGHTH_PI = math.sqrt(2) - 1


def _atan2(y: Array, x: Array) -> Array:
    steep = abs(y) > abs(x)
    rise, run = where(steep, abs(x), abs(y)), where(steep, abs(y), abs(x))
    slope = where(run.eq(0), 0, where(rise.eq(run), 1, rise / run))
    turned = slope > _TAN_EIGHTH_PI
    t = where(turned, (slope - 1) / (slope + 1), slope)
    angle = t - t * (t * t) * series(t * t, lambda i: (-1) ** i / (2 * i + 3), _TAN_EIGHTH_PI**2)
    angle = where(turned, angle + math.pi / 4, angle)
    angle = where(steep, math.pi / 2 - angle, angle)
    angle = where(x.sign_bit(), math.pi - angle, angle)
    return where(x.is_nan() | y.is_nan(), math.nan, angle.with_sign_of(y))


@pattern("stablehlo.atan2")
def expand_atan2(op: ir.OpView) -> Replacement:
    """Computes `atan2` as C does."""
    return expand_float(op, _atan2)
