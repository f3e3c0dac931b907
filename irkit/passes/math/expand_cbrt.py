"""Cube roots.

Form: `cbrt` on floats.
IREE: is wrong for infinity and for the largest f32; f64 does not link.
Instead: a third of the exponent, and Halley's iteration on the mantissa.
"""

from __future__ import annotations

import math

from irkit.core import Replacement, pattern
from irkit.hlo import Array, where
from irkit.hlo.scalar_map import expand_float
from irkit.mlir import ir
from irkit.numerics.floats import decompose, power_of_two


def _cbrt(x: Array) -> Array:
    size = abs(x)
    m, k = decompose(size)
    # floor(k / 3) for every exponent, with no division.
    third = (((k + 3 * 512) * 21846) >> 16) - 512
    m = m * power_of_two(k - 3 * third)
    root = 0.9 + m * (1 / 7)
    for _ in range(2):
        cube = root * root * root
        root = root * (cube + 2 * m) / (2 * cube + m)
    # A last step of Newton's, as a small correction, removes the rounding of the others.
    root = root - (root - m / (root * root)) * (1 / 3)
    return where((size > 0) & (size < math.inf), (root * power_of_two(third)).with_sign_of(x), x)


@pattern("stablehlo.cbrt")
def expand_cbrt(op: ir.OpView) -> Replacement:
    """Computes `cbrt` over the whole range."""
    return expand_float(op, _cbrt)
