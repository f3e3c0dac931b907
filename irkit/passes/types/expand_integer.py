"""Integer ops on VMVX and SPIR-V.

Form: `popcnt` on either; on SPIR-V, a signed `remainder`, and division, `power` and bit counts of 64 bits.
IREE: rejects most, and gives the wrong sign for a remainder of the least integer.
Instead: formulas in the ops that those targets get right.
"""

from __future__ import annotations

from irkit import hlo
from irkit.core import Replacement, pattern
from irkit.hlo import Array, where
from irkit.hlo.scalar_map import Formula
from irkit.mlir import ir
from irkit.numerics.integers import multiply_high, power
from irkit.targets import capabilities


def _words(x: Array) -> list[Array]:
    """The lowest first."""
    return [(x >> shift if shift else x).to("ui32") for shift in range(0, x.dtype.bits, 32)]


def _popcnt(x: Array) -> Array:
    def count(word: Array) -> Array:
        pairs = word - ((word >> 1) & 0x55555555)
        fours = (pairs & 0x33333333) + ((pairs >> 2) & 0x33333333)
        return (((fours + (fours >> 4)) & 0x0F0F0F0F) * 0x01010101) >> 24

    first, *others = map(count, _words(x))
    return sum(others, first).to(x.dtype.mlir)


def _leading_zeros(x: Array) -> Array:
    low, high = _words(x)
    zeros = where(high.eq(0), low, high).apply("count_leading_zeros")
    return where(high.eq(0), zeros + 32, zeros).to(x.dtype.mlir)


def _divide_unsigned(x: Array, y: Array) -> Array:
    """By Newton's iteration on 2**64 / y, which approaches from below and doubles its right bits each time."""
    zeros = _leading_zeros(y)
    top = ((y << zeros) >> 48).to("ui32")
    seed = (top.like(0xFFFFFFFF) / (top + 1)).to("ui64")
    inverse = where(zeros > 16, seed << (zeros - 16), seed >> (16 - zeros))
    inverse = where(inverse.eq(0), 1, inverse)
    for _ in range(3):
        inverse = inverse + multiply_high(inverse, (0 - y) * inverse)
    quotient = multiply_high(x, inverse)
    rest = x - quotient * y
    for _ in range(3):
        quotient, rest = where(rest >= y, quotient + 1, quotient), where(rest >= y, rest - y, rest)
    return quotient


def _divide(x: Array, y: Array) -> Array:
    if x.dtype.bits < 64:
        return x / y
    if x.dtype.kind == "unsigned":
        return where(y.eq(0), -1, _divide_unsigned(x, y))
    size = _divide_unsigned(*(abs(v).bitcast("ui64") for v in (x, y))).bits()
    return where(y.eq(0), -1, where((x ^ y) < 0, -size, size))


_FORMULAS: dict[str, Formula] = {
    "popcnt": _popcnt,
    "count_leading_zeros": _leading_zeros,
    "divide": _divide,
    "remainder": lambda x, y: x - _divide(x, y) * y,
    "power": lambda x, y: power(x, y, where),
}


@pattern(
    *(f"stablehlo.{name}" for name in _FORMULAS),
    targets=("vulkan",),
    when=lambda able: able.uses_vmvx or able.uses_spirv,
)
def expand_integer(op: ir.OpView) -> Replacement:
    """Spells out the integer ops that VMVX and SPIR-V lack or get wrong."""
    name, dtype = op.operation.name.partition(".")[2], hlo.dtype(op.result)
    if dtype.kind not in ("signed", "unsigned") or dtype.bits < 32:
        return None
    is_faulty = dtype.bits == 64 or (name == "remainder" and dtype.kind == "signed")
    if name == "popcnt" or (is_faulty and capabilities().uses_spirv):
        return hlo.map_formula(op, _FORMULAS[name])
    return None
