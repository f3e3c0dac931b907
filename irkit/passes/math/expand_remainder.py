"""Remainders of floats.

Form: `remainder` on floats.
IREE: does not link f64 on the CPU, and on a GPU takes `x - y * trunc(x / y)`, which is wrong for a large quotient.
Instead: the exact remainder of the mantissas, by modular exponentiation.
"""

from __future__ import annotations

import math

from irkit.core import Replacement, pattern
from irkit.hlo import Array, where
from irkit.hlo.scalar_map import expand_float
from irkit.mlir import ir
from irkit.numerics.floats import decompose, format_of, scale


def _remainder(x: Array, y: Array) -> Array:
    form = format_of(x)
    ordinary = (abs(x) >= abs(y)) & (abs(x) < math.inf) & y.ne(0)
    (x_fraction, x_exponent), (y_fraction, y_exponent) = (decompose(where(ordinary, abs(v), 1)) for v in (x, y))
    unit = 2.0**form.mantissa
    modulus, inverse = (y_fraction * unit).to(form.integer), 1 / (y_fraction * unit)

    def reduced(wrapped: Array, estimate: Array) -> Array:
        """A number from its low bits and its rough size. A rough quotient leaves a few moduli, which fit a word."""
        near = wrapped - (estimate * inverse).to(form.integer) * modulus
        return near - (near.to(form.name) * inverse).to(form.integer) * modulus

    # x mod y = (x's mantissa * 2**gap) mod y's mantissa, in units of y's last place.
    gap = x_exponent - y_exponent
    direct = 4
    steps = (2 * form.bias + form.mantissa).bit_length() - direct
    factor = gap.like(1) << (gap >> steps)
    for level in reversed(range(steps)):
        bit, rough = (gap >> level) & 1, factor.to(form.name)
        factor = reduced((factor * factor) << bit, rough * where(bit.eq(0), rough, 2 * rough))
    rest = reduced(factor * (x_fraction * unit).to(form.integer), factor.to(form.name) * x_fraction * unit)
    for _ in range(2):
        rest = where(rest < 0, rest + modulus, where(rest >= modulus, rest - modulus, rest))

    size = where(rest.eq(0), 0, scale(rest.to(form.name) * (1 / unit), y_exponent))
    return where(ordinary, size.with_sign_of(x), where(abs(x) < abs(y), x, math.nan))


@pattern("stablehlo.remainder")
def expand_remainder(op: ir.OpView) -> Replacement:
    """Computes `remainder` on floats exactly, as C's `fmod` does."""
    return expand_float(op, _remainder)
