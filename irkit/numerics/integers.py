"""Formulas on unsigned words, with one text for StableHLO's tensors and for a kernel's values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from irkit.hlo import Array
from irkit.iree_ops.scalars import Scalar

Word = TypeVar("Word", Array, Scalar)

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))


def multiply_high(a: Word, b: Any) -> Word:
    """The upper word of the product of two unsigned words, with no wider type. `b` may be an int."""
    half = a.dtype.bits // 2
    mask = (1 << half) - 1
    a0, a1, b0, b1 = a & mask, a >> half, b & mask, b >> half
    middle = a1 * b0 + ((a0 * b0) >> half)
    return a1 * b1 + (middle >> half) + ((a0 * b1 + (middle & mask)) >> half)


def threefry(key: Sequence[Word], counter: Sequence[Word]) -> list[Word]:
    """Threefry-2x32 with 20 rounds (Salmon and others, 2011)."""
    schedule = [key[0], key[1], key[0] ^ key[1] ^ 0x1BD11BDA]
    x, y = counter[0] + key[0], counter[1] + key[1]
    for injection in range(1, 6):
        for distance in _ROTATIONS[(injection - 1) % 2]:
            x = x + y
            y = x ^ ((y << distance) | (y >> (32 - distance)))
        x, y = x + schedule[injection % 3], y + schedule[(injection + 1) % 3] + injection
    return [x, y]


def power(x: Word, y: Word, where: Callable[[Word, Any, Any], Word]) -> Word:
    """As XLA computes it: from six bits of the exponent, and with both operands read as signed."""
    result, base = where((y & 1) > 0, x, 1), x
    for bit in range(1, 6):
        base = base * base
        result = where(((y >> bit) & 1) > 0, result * base, result)
    signed = f"i{x.dtype.bits}"
    return where((y.bitcast(signed) < 0) & (((x + 1) & ~2).bitcast(f"u{signed}") > 0), 0, result)
