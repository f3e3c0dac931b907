"""Python's operators on StableHLO tensors, so that a formula reads as it does on paper."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from irkit import dtypes, hlo
from irkit.mlir import ir

Operand: TypeAlias = "Array | float"


def _binary(name: str, reflected: bool = False) -> Callable[[Array, Operand], Array]:
    def operator(self: Array, other: Operand) -> Array:
        return self.like(other).apply(name, self) if reflected else self.apply(name, other)

    return operator


def _comparison(direction: str) -> Callable[[Array, Operand], Array]:
    def operator(self: Array, other: Operand) -> Array:
        return self.compare(direction, other)

    return operator


class Array:
    """A tensor value. A Python number beside it stands for a tensor of the same type; `>>` is the logical shift."""

    def __init__(self, value: ir.Value) -> None:
        self.value = value

    @property
    def dtype(self) -> dtypes.DType:
        return hlo.dtype(self.value)

    def like(self, other: Operand) -> Array:
        if isinstance(other, Array):
            return other
        if self.dtype.kind in ("signed", "unsigned"):
            # A bit pattern may be written as either a signed or an unsigned number.
            offset = 1 << (self.dtype.bits - 1) if self.dtype.kind == "signed" else 0
            other = (int(other) + offset) % (1 << self.dtype.bits) - offset
        return Array(hlo.full_like(self.value, other))

    def apply(self, name: str, *others: Operand) -> Array:
        """Any elementwise op of StableHLO whose result has the type of its operands."""
        operands = [self.value, *(self.like(other).value for other in others)]
        return Array(ir.Operation.create(f"stablehlo.{name}", [self.value.type], operands).result)

    def compare(self, direction: str, other: Operand) -> Array:
        return Array(hlo.compare(direction, self.value, self.like(other).value))

    __add__, __radd__ = _binary("add"), _binary("add", True)
    __sub__, __rsub__ = _binary("subtract"), _binary("subtract", True)
    __mul__, __rmul__ = _binary("multiply"), _binary("multiply", True)
    __truediv__, __rtruediv__ = _binary("divide"), _binary("divide", True)
    __and__, __or__, __xor__ = _binary("and"), _binary("or"), _binary("xor")
    __lshift__, __rshift__ = _binary("shift_left"), _binary("shift_right_logical")
    __lt__, __le__, __gt__, __ge__ = _comparison("LT"), _comparison("LE"), _comparison("GT"), _comparison("GE")
    eq, ne = _comparison("EQ"), _comparison("NE")
    shift_signed = _binary("shift_right_arithmetic")

    def __neg__(self) -> Array:
        return self.apply("negate")

    def __invert__(self) -> Array:
        return self.apply("not")

    def __abs__(self) -> Array:
        return self.apply("abs")

    def __bool__(self) -> bool:
        raise TypeError("a tensor has no truth value while it is being built; use where()")

    def to(self, element: hlo.Element) -> Array:
        return Array(hlo.convert(self.value, element))

    def bitcast(self, element: hlo.Element) -> Array:
        return Array(hlo.bitcast(self.value, element))

    def bits(self) -> Array:
        """The bits as a signed integer."""
        return self.bitcast(f"i{self.dtype.bits}")

    def is_nan(self) -> Array:
        return self.ne(self)

    def is_inf(self) -> Array:
        return abs(self).eq(float("inf"))

    def sign_bit(self) -> Array:
        return self.bits() < 0

    def with_sign_of(self, other: Array) -> Array:
        sign = 1 << (self.dtype.bits - 1)
        return ((self.bits() & (sign - 1)) | (other.bits() & sign)).bitcast(self.dtype.mlir)

    def clamp(self, low: float, high: float) -> Array:
        """NaN stays NaN, on every target."""
        return where(self < low, low, where(self > high, high, self))

    def below(self, other: Array) -> Array:
        """`<` on the bits of two signed integers, read as unsigned."""
        sign = 1 << (self.dtype.bits - 1)
        return (self ^ sign) < (other ^ sign)


def where(condition: Array, if_true: Operand, if_false: Operand) -> Array:
    """At least one of the alternatives is an `Array`."""
    model = if_true if isinstance(if_true, Array) else if_false
    assert isinstance(model, Array)
    operands = [condition.value, model.like(if_true).value, model.like(if_false).value]
    return Array(ir.Operation.create("stablehlo.select", [model.value.type], operands).result)


def multiply_high(a: Array, b: Array) -> Array:
    """The upper word of the product of two unsigned words, with no wider type."""
    half = a.dtype.bits // 2
    mask = (1 << half) - 1
    a0, a1, b0, b1 = a & mask, a >> half, b & mask, b >> half
    middle = a1 * b0 + ((a0 * b0) >> half)
    return a1 * b1 + (middle >> half) + ((a0 * b1 + (middle & mask)) >> half)
