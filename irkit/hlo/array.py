"""Python's operators on StableHLO tensors, so that a formula reads as it does on paper."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from irkit import dtypes
from irkit.hlo import ops, types
from irkit.mlir import ir, stablehlo

Operand: TypeAlias = "ir.Value | complex"


def _binary(name: str, reflected: bool = False) -> Callable[[Array, Operand], Array]:
    def operator(self: Array, other: Operand) -> Array:
        return self.like(other).apply(name, self) if reflected else self.apply(name, other)

    return operator


def _comparison(direction: str) -> Callable[[Array, Operand], Array]:
    def operator(self: Array, other: Operand) -> Array:
        return self.compare(direction, other)

    return operator


class Array(ir.Value):
    """A tensor. A Python number or a 0-d tensor beside it is broadcast to its shape.

    `>>` is the logical shift. `==` still tells whether two are the same value; `eq` and `ne` compare elements.
    """

    @property
    def dtype(self) -> dtypes.DType:
        return types.dtype(self)

    def like(self, other: Operand) -> Array:
        """The operand as a tensor of this shape."""
        if isinstance(other, ir.Value):
            return Array(other if other.type.rank >= self.type.rank else ops.broadcast(other, ops.dimensions(self)))
        if self.dtype.kind in ("signed", "unsigned"):
            # A bit pattern may be written as either a signed or an unsigned number.
            offset = 1 << (self.dtype.bits - 1) if self.dtype.kind == "signed" else 0
            other = (int(other.real) + offset) % (1 << self.dtype.bits) - offset
        return Array(ops.full_like(self, other))

    def apply(self, name: str, *others: Operand) -> Array:
        """Any elementwise op of StableHLO whose result has the type of its operands."""
        operands = _alike(self, *others)
        return Array(ir.Operation.create(f"stablehlo.{name}", [operands[0].type], operands).result)

    def compare(self, direction: str, other: Operand) -> Array:
        return Array(ops.compare(direction, *_alike(self, other)))

    __add__, __radd__ = _binary("add"), _binary("add", True)
    __sub__, __rsub__ = _binary("subtract"), _binary("subtract", True)
    __mul__, __rmul__ = _binary("multiply"), _binary("multiply", True)
    __truediv__, __rtruediv__ = _binary("divide"), _binary("divide", True)
    __and__, __or__, __xor__ = _binary("and"), _binary("or"), _binary("xor")
    __lshift__, __rshift__ = _binary("shift_left"), _binary("shift_right_logical")
    __lt__, __le__, __gt__, __ge__ = _comparison("LT"), _comparison("LE"), _comparison("GT"), _comparison("GE")
    eq, ne = _comparison("EQ"), _comparison("NE")
    maximum, minimum, shift_signed = _binary("maximum"), _binary("minimum"), _binary("shift_right_arithmetic")

    def __neg__(self) -> Array:
        return self.apply("negate")

    def __invert__(self) -> Array:
        return self.apply("not")

    def __abs__(self) -> Array:
        return self.apply("abs")

    def __bool__(self) -> bool:
        if types.element(self) == "i1":
            raise TypeError("a predicate is not known while it is being built; use where()")
        return True

    @property
    def real(self) -> Array:
        return Array(stablehlo.real(self))

    @property
    def imag(self) -> Array:
        return Array(stablehlo.imag(self))

    def conj(self) -> Array:
        return Array(stablehlo.complex(self.real, -self.imag)) if self.dtype.kind == "complex" else self

    @property
    def mT(self) -> Array:
        """With the last two axes swapped."""
        rank = self.type.rank
        return Array(ops.transpose(self, [*range(rank - 2), rank - 1, rank - 2]))

    def __matmul__(self, other: ir.Value) -> Array:
        batch = self.type.rank - 2
        return self.contract([batch + 1], other, [batch], batch)

    def contract(self, axes: Sequence[int], other: ir.Value, other_axes: Sequence[int], batch: int = 0) -> Array:
        """A `dot_general` at the highest precision. The first `batch` axes of both operands are batch axes."""
        numbers = stablehlo.DotDimensionNumbers.get([*range(batch)], [*range(batch)], [*axes], [*other_axes])
        shape = [n for axis, n in enumerate(self.type.shape) if axis not in axes]
        shape += [n for axis, n in enumerate(other.type.shape) if axis >= batch and axis not in other_axes]
        exact = ir.ArrayAttr.get([stablehlo.PrecisionAttr.get("HIGHEST")] * 2)
        result = types.tensor_type(shape, self.type.element_type)
        return Array(stablehlo.dot_general(result, self, other, numbers, precision_config=exact))

    def to(self, element: types.Element) -> Array:
        return Array(ops.convert(self, element))

    def bitcast(self, element: types.Element) -> Array:
        return Array(ops.bitcast(self, element))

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


def _alike(*operands: Operand) -> list[Array]:
    model = Array(max((x for x in operands if isinstance(x, ir.Value)), key=lambda x: x.type.rank))
    return [model.like(x) for x in operands]


def where(condition: ir.Value, if_true: Operand, if_false: Operand) -> Array:
    """At least one of the alternatives is a tensor."""
    x, y = _alike(if_true, if_false)
    return Array(ir.Operation.create("stablehlo.select", [x.type], [x.like(condition), x, y]).result)
