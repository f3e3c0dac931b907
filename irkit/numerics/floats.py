"""The layout of f32 and f64, and the exact steps that the elementary functions are built of.

No step depends on whether the code generator fuses a multiplication with an addition.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from irkit.hlo import Array, where


class Format(NamedTuple):
    name: str
    integer: str
    width: int
    mantissa: int
    """The stored bits, without the leading one."""
    bias: int


_FORMATS = {"f32": Format("f32", "i32", 32, 23, 127), "f64": Format("f64", "i64", 64, 52, 1023)}


def format_of(x: Array) -> Format:
    """The format of a float, or of the float as wide as an integer."""
    return _FORMATS[f"f{x.dtype.bits}"]


def horner(x: Array, coefficients: Sequence[float]) -> Array:
    """The polynomial with these coefficients, the constant first."""
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def series(x: Array, coefficient: Callable[[int], float], bound: float, extra_bits: int = 0) -> Array:
    """The power series in `x`, up to the last term that counts for `|x| <= bound`."""
    least = abs(coefficient(0)) * 2.0 ** -(format_of(x).mantissa + 1 + extra_bits)
    powers = itertools.takewhile(lambda n: abs(coefficient(n)) * bound**n > least, itertools.count())
    return horner(x, [coefficient(n) for n in powers])


def leading(x: Array, bits: int) -> Array:
    """The first `bits` significant bits. A product of such parts is exact while their bits fit the mantissa."""
    form = format_of(x)
    return (x.bits() & -(1 << (form.mantissa + 1 - bits))).bitcast(form.name)


def leading_constant(number: float, bits: int) -> float:
    fraction, exponent = math.frexp(number)
    return math.ldexp(math.floor(math.ldexp(fraction, bits)), exponent - bits)


def two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """The rounded sum and its error, where `a` is the larger or zero (Dekker)."""
    # VMVX and GPU drivers cancel the `a` in (a + b) - a, unless the sum loses its last bit on the way.
    total = leading(a + b, format_of(a).mantissa)
    return total, b - (total - a)


def power_of_two(k: Array) -> Array:
    """`k` is an integer within the exponents of normal numbers."""
    form = format_of(k)
    return ((k + form.bias) << form.mantissa).bitcast(form.name)


def scale(x: Array, k: Array) -> Array:
    """`x * 2**k`, for `k` up to twice the range of exponents and `x` near one."""
    half = k.shift_signed(1)
    # The first half goes into the exponent's bits: a GPU driver would multiply two factors together first.
    form = format_of(x)
    return (x.bits() + (half << form.mantissa)).bitcast(form.name) * power_of_two(k - half)


def decompose(x: Array, low: float = 1.0) -> tuple[Array, Array]:
    """`m` and the integer `k` with `x = m * 2**k` and `low <= m < 2 * low`, for finite `x > 0`."""
    form = format_of(x)
    subnormal = x < 2.0 ** (1 - form.bias)
    bits = where(subnormal, x * 2.0**form.mantissa, x).bits()
    k = (bits - x.like(low).bits()).shift_signed(form.mantissa)
    return (bits - (k << form.mantissa)).bitcast(form.name), where(subnormal, k - form.mantissa, k)
