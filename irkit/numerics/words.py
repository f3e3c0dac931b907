"""Integers of 64 bits as two unsigned words."""

from __future__ import annotations

from typing import NamedTuple

from irkit.hlo import Array, where
from irkit.numerics.floats import power_of_two
from irkit.numerics.integers import multiply_high

WORD = "ui32"


class Long(NamedTuple):
    low: Array
    high: Array


def choose(condition: Array, if_true: Long, if_false: Long) -> Long:
    return Long(where(condition, if_true.low, if_false.low), where(condition, if_true.high, if_false.high))


def add(x: Long, y: Long) -> Long:
    low = x.low + y.low
    return Long(low, x.high + y.high + (low < x.low).to(WORD))


def subtract(x: Long, y: Long) -> Long:
    return Long(x.low - y.low, x.high - y.high - (x.low < y.low).to(WORD))


def negate(x: Long) -> Long:
    return Long(0 - x.low, 0 - x.high - x.low.ne(0).to(WORD))


def absolute(x: Long) -> Long:
    return choose(x.high.sign_bit(), negate(x), x)


def sign(x: Long) -> Long:
    high = x.high.shift_signed(31)
    return Long(high | (x.low | x.high).ne(0).to(WORD), high)


def multiply(x: Long, y: Long) -> Long:
    return Long(x.low * y.low, multiply_high(x.low, y.low) + x.low * y.high + x.high * y.low)


def compare(direction: str, x: Long, y: Long, signed: bool) -> Array:
    first, second = (v.high.bits() if signed else v.high for v in (x, y))
    return where(first.eq(second), x.low.compare(direction, y.low), first.compare(direction, second))


def _amount(y: Long) -> Array:
    return where(y.high.ne(0) | (y.low > 64), 64, y.low)


# StableHLO defines a shift by a word or more, and so by a negative amount, which is then a large one.
def shift_left(x: Long, y: Long) -> Long:
    n = _amount(y)
    return Long(x.low << n, (x.high << n) | (x.low >> (32 - n)) | (x.low << (n - 32)))


def shift_right_logical(x: Long, y: Long) -> Long:
    n = _amount(y)
    return Long((x.low >> n) | (x.high << (32 - n)) | (x.high >> (n - 32)), x.high >> n)


def shift_right_arithmetic(x: Long, y: Long) -> Long:
    fill = x.high.shift_signed(31)
    low, high = shift_right_logical(Long(x.low ^ fill, x.high ^ fill), y)
    return Long(low ^ fill, high ^ fill)


def from_word(x: Array) -> Long:
    low = x.to("i32").bitcast(WORD)
    return Long(low, low.shift_signed(31) if x.dtype.kind == "signed" else low.like(0))


def from_float(x: Array) -> Long:
    high = (abs(x) * 2.0**-32).apply("floor")
    size = Long((abs(x) - high * 2.0**32).to(WORD), high.to(WORD))
    return choose(x < 0, negate(size), size)


def to_float(x: Long, signed: bool) -> Array:
    low, high = absolute(x) if signed else x
    excess = 32 - high.apply("count_leading_zeros")
    # The bits that are dropped still decide a tie.
    leading = (high << (32 - excess)) | (low >> excess) | (low << (32 - excess)).ne(0).to(WORD)
    size = leading.to("f32") * power_of_two(excess)
    return where(x.high.sign_bit(), -size, size) if signed else size
