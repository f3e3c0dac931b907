"""Sine, cosine and tangent.

Form: `sine`, `cosine` and `tan` on floats.
IREE: reduces an f32 argument in f32, which loses digits near a zero and at large arguments; f64 does not link.
Instead: Payne and Hanek's reduction in integers, then a series.
"""

from __future__ import annotations

import functools
import math
from fractions import Fraction

from irkit.core import Replacement, pattern
from irkit.hlo import Array, where
from irkit.hlo.scalar_map import expand_float
from irkit.mlir import ir
from irkit.numerics.floats import format_of, leading, leading_constant, series
from irkit.numerics.integers import multiply_high

_PRECISION = 1400


@functools.cache
def _pi() -> int:
    """pi * 2**_PRECISION, by Machin's formula."""

    def arccot(n: int) -> int:
        return sum((-1) ** i * ((1 << _PRECISION) // ((2 * i + 1) * n ** (2 * i + 1))) for i in range(_PRECISION // 4))

    return 16 * arccot(5) - 4 * arccot(239)


def _window(start: Array) -> list[Array]:
    """Three words of 2/pi, from bit `start` on. The bits are numbered from one word before the point."""
    form = format_of(start)
    width = form.width
    last_word = (form.bias - form.mantissa - 2 + width) // width
    count = last_word + 4
    digits = (1 << (_PRECISION + 1 + (count - 1) * width)) // _pi()
    words = [start.like(digits >> (width * i)) for i in reversed(range(count))]
    # A barrel shifter picks the four words that hold them; unlike a table in memory, it vectorises.
    for level in reversed(range(last_word.bit_length())):
        step = 1 << level
        moved = (start & (step * width)).ne(0)
        kept = range(min(len(words), step + 3))
        words = [where(moved, words[i + step], words[i]) if i + step < len(words) else words[i] for i in kept]
    shift = start & (width - 1)
    return [(words[i] << shift) | ((words[i + 1] >> 1) >> (width - 1 - shift)) for i in range(3)]


def _reduce(x: Array) -> tuple[Array, Array]:
    """`r` and the integer `q` with `|x| = r + q * pi/2` modulo 2 pi and `|r| <= pi/4`. Infinity gives NaN."""
    form = format_of(x)
    width, size = form.width, abs(x)
    bits = size.bits()
    mantissa = (bits & ((1 << form.mantissa) - 1)) | (1 << form.mantissa)
    # The bits of 2/pi before the window add only whole turns to the product, and those after it add nothing.
    first, second, third = _window((bits >> form.mantissa) + (width - 2 - form.bias - form.mantissa))
    partial = mantissa * second
    low = partial + multiply_high(mantissa, third)
    high = mantissa * first + multiply_high(mantissa, second) + low.below(partial).to(form.integer)
    # The two words are a number of quarter turns, with two bits before the point. Read both as signed.
    high = high + (low >> (width - 1))
    quadrant = (high + (1 << (width - 3))) >> (width - 2)
    high = high - (quadrant << (width - 2))

    half = (form.mantissa + 1) // 2
    head = leading(high.to(form.name), half)
    tail = (high - head.to(form.integer)).to(form.name) + low.to(form.name) * 2.0**-width
    unit = math.pi * 2.0 ** (1 - width)
    unit_head = leading_constant(unit, half)
    unit_tail = float(Fraction(_pi(), 1 << (_PRECISION + width - 1)) - Fraction(unit_head))
    r = head * unit_head + (head * unit_tail + tail * unit)
    small = size < math.pi / 4
    return where(small, size, where(size < math.inf, r, math.nan)), where(small, 0, quadrant)


def _sine_and_cosine(r: Array) -> tuple[Array, Array]:
    square, bound = r * r, (math.pi / 4) ** 2
    sine = r - r * square * series(square, lambda i: (-1) ** i / math.factorial(2 * i + 3), bound)
    return sine, 1 - square * series(square, lambda i: (-1) ** i / math.factorial(2 * i + 2), bound, extra_bits=1)


def _sine_in_quadrant(r: Array, quadrant: Array) -> Array:
    sine, cosine = _sine_and_cosine(r)
    size = where((quadrant & 1).eq(0), sine, cosine)
    return where((quadrant & 2).eq(0), size, -size)


def _odd(result: Array, x: Array) -> Array:
    """An odd function of `x`, given its value at `|x|`."""
    return (result.bits() ^ (x.bits() & (1 << (x.dtype.bits - 1)))).bitcast(x.dtype.mlir)


def _sine(x: Array) -> Array:
    return _odd(_sine_in_quadrant(*_reduce(x)), x)


def _cosine(x: Array) -> Array:
    r, quadrant = _reduce(x)
    return _sine_in_quadrant(r, quadrant + 1)


def _tan(x: Array) -> Array:
    r, quadrant = _reduce(x)
    sine, cosine = _sine_and_cosine(r)
    even = (quadrant & 1).eq(0)
    return _odd(where(even, sine, -cosine) / where(even, cosine, sine), x)


_FORMULAS = {"stablehlo.sine": _sine, "stablehlo.cosine": _cosine, "stablehlo.tan": _tan}


@pattern(*_FORMULAS)
def expand_trigonometry(op: ir.OpView) -> Replacement:
    """Computes sine, cosine and tangent to a few ulp at any argument."""
    return expand_float(op, _FORMULAS[op.operation.name])
