"""What the lowerings need beyond `irkit.hlo`: arithmetic on sizes, matrix helpers and a counted loop."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from irkit import hlo
from irkit.hlo import Size
from irkit.mlir import defining_op, ir, stablehlo


@dataclass(frozen=True, eq=False)
class Extent:
    """A size with operators, which fold while it is static."""

    size: Size

    def _combine(self, other: Extent | int, fold: Callable[[int, int], int], build: Callable[..., ir.Value]) -> Extent:
        lhs, rhs = self.size, other.size if isinstance(other, Extent) else other
        if isinstance(lhs, int) and isinstance(rhs, int):
            return Extent(fold(lhs, rhs))
        return Extent(build(hlo.size_value(lhs), hlo.size_value(rhs)))

    def __add__(self, other: Extent | int) -> Extent:
        return self._combine(other, operator.add, stablehlo.add)

    def __mul__(self, other: Extent | int) -> Extent:
        return self._combine(other, operator.mul, stablehlo.multiply)

    __radd__, __rmul__ = __add__, __mul__

    def min(self, other: Extent | int) -> Extent:
        return self._combine(other, min, stablehlo.minimum)

    def max(self, other: Extent | int) -> Extent:
        return self._combine(other, max, stablehlo.maximum)


def integer(value: ir.Value) -> int | None:
    """The one signed integer that a constant, or the broadcast of a constant, holds."""
    if isinstance(op := defining_op(value), stablehlo.BroadcastInDimOp):
        return integer(op.operand)
    array = hlo.constant_value(value)
    return int(array.flat[0]) if array is not None and array.size == 1 and array.dtype.kind == "i" else None


def elements(value: ir.Value) -> list[Size]:
    """The elements of a small integer tensor in row-major order, seen through the ops by which JAX packs them."""
    if (known := hlo.constant_value(value)) is not None:
        return [int(n) for n in known.flat]
    op = defining_op(value)
    is_packing = isinstance(op, stablehlo.ReshapeOp) or (
        isinstance(op, stablehlo.ConcatenateOp) and not op.dimension.value
    )
    if op is not None and is_packing and all(operand.type.has_static_shape for operand in op.operands):
        return [n for operand in op.operands for n in elements(operand)]
    count = math.prod(value.type.shape)
    flat = hlo.reshape(hlo.convert(value, "i32"), [count] if value.type.rank else [])
    return [take(flat, 0, i) for i in range(count)] if value.type.rank else [flat]


def sizes_in(shape: ir.Value, of: ir.Type) -> list[Size]:
    """The sizes of a type, with the dynamic ones taken from a 1-D tensor."""
    return [size if of.is_dynamic_dim(axis) else of.shape[axis] for axis, size in enumerate(elements(shape))]


def fit(value: ir.Value, to: ir.Type) -> ir.Value:
    """The same values under a type that may have another element type, or know more or less of the shape."""
    value = hlo.convert(value, to.element_type)
    if value.type == to:
        return value
    return stablehlo.dynamic_reshape(to, value, hlo.shape_value(hlo.shape(value)))


def is_complex(value: ir.Value) -> bool:
    return isinstance(value.type.element_type, ir.ComplexType)


def conjugate(value: ir.Value) -> ir.Value:
    if not is_complex(value):
        return value
    return stablehlo.complex(stablehlo.real(value), stablehlo.negate(stablehlo.imag(value)))


def swap(matrix: ir.Value) -> ir.Value:
    rank = matrix.type.rank
    return hlo.transpose(matrix, [*range(rank - 2), rank - 1, rank - 2])


def adjoint(matrix: ir.Value) -> ir.Value:
    return conjugate(swap(matrix))


def contract(
    lhs: ir.Value, lhs_axes: Sequence[int], rhs: ir.Value, rhs_axes: Sequence[int], batch: int = 0
) -> ir.Value:
    """Sums the products over the axes. The first `batch` axes of both operands are batch axes."""
    numbers = stablehlo.DotDimensionNumbers.get([*range(batch)], [*range(batch)], [*lhs_axes], [*rhs_axes])
    shape = [n for axis, n in enumerate(lhs.type.shape) if axis not in lhs_axes]
    shape += [n for axis, n in enumerate(rhs.type.shape) if axis >= batch and axis not in rhs_axes]
    exact = ir.ArrayAttr.get([stablehlo.PrecisionAttr.get("HIGHEST")] * 2)
    result = ir.RankedTensorType.get(shape, lhs.type.element_type)
    return stablehlo.dot_general(result, lhs, rhs, numbers, precision_config=exact)


def matmul(lhs: ir.Value, rhs: ir.Value) -> ir.Value:
    batch = lhs.type.rank - 2
    return contract(lhs, [batch + 1], rhs, [batch], batch)


def spread(value: ir.Value, like: ir.Value, axes: Sequence[int] | None = None) -> ir.Value:
    """Broadcasts to the shape of `like`, of which the value has `axes`: by default, the leading ones."""
    return hlo.broadcast(value, hlo.shape(like), range(value.type.rank) if axes is None else axes)


def index(like: ir.Value, axis: int) -> ir.Value:
    """For each element, its index along the axis."""
    return hlo.iota(hlo.shape(like), axis % like.type.rank)


def triangle(matrix: ir.Value, lower: bool, rest: ir.Value | None = None) -> ir.Value:
    """One triangle with the diagonal; the other comes from `rest`, or is zero."""
    inside = hlo.compare("GE" if lower else "LE", index(matrix, -2), index(matrix, -1))
    return stablehlo.select(inside, matrix, hlo.full_like(matrix, 0) if rest is None else rest)


def nan_where_failed(value: ir.Value, info: ir.Value) -> ir.Value:
    nan = complex("nan+nanj") if is_complex(value) else float("nan")
    return stablehlo.select(spread(hlo.compare("EQ", info, 0), value), value, hlo.full_like(value, nan))


def leading(value: ir.Value, shape: Sequence[Size]) -> ir.Value:
    """The corner of that shape that starts at index 0."""
    zeros, ones = [0] * len(shape), [1] * len(shape)
    if hlo.is_static(shape) and value.type.has_static_shape:
        return value if value.type.shape == list(shape) else stablehlo.slice(value, zeros, list(shape), ones)
    result = hlo.tensor_type(shape, value.type.element_type)
    return stablehlo.real_dynamic_slice(result, value, *map(hlo.shape_value, (zeros, shape, ones)))


def section(value: ir.Value, axis: int, start: Size, length: int) -> ir.Value:
    """`length` positions of one axis."""
    rank, shape = value.type.rank, hlo.shape(value)
    axis %= rank
    shape[axis] = length
    starts = [start if i == axis else 0 for i in range(rank)]
    if value.type.has_static_shape and not isinstance(start, int):
        return stablehlo.dynamic_slice(value, [hlo.size_value(n) for n in starts], shape)
    if value.type.has_static_shape:
        return stablehlo.slice(value, starts, [a + b for a, b in zip(starts, shape, strict=True)], [1] * rank)
    # Shape refinement makes a dynamic_slice only of limits that are written as this sum.
    first = hlo.shape_value(starts)
    limits, result = stablehlo.add(first, hlo.shape_value(shape)), hlo.tensor_type(shape, value.type.element_type)
    return stablehlo.real_dynamic_slice(result, value, first, limits, hlo.shape_value([1] * rank))


def take(value: ir.Value, axis: int, position: Size) -> ir.Value:
    """One position of an axis, without that axis."""
    part = section(value, axis, position, 1)
    shape = hlo.shape(part)
    del shape[axis]
    return hlo.reshape(part, shape)


def pad(value: ir.Value, axis: int, after: int, fill: complex = 0) -> ir.Value:
    none = [0] * value.type.rank
    high = [after if i == axis % value.type.rank else 0 for i in range(value.type.rank)]
    return stablehlo.pad(value, hlo.constant(fill, value.type.element_type), none, high, none)


def loop(count: Size, state: Sequence[ir.Value], step: Callable[..., Sequence[ir.Value]]) -> list[ir.Value]:
    """A `stablehlo.while` that replaces the state by `step(i, *state)` for each i below `count`."""
    if isinstance(count, int) and not count:
        return list(state)
    limit = hlo.size_value(count)
    carried = [hlo.constant(0, "i32"), *state]
    types = [value.type for value in carried]
    op = stablehlo.WhileOp(types, carried)
    with ir.InsertionPoint(condition := op.cond.blocks.append(*types)):
        stablehlo.return_([hlo.compare("LT", condition.arguments[0], limit)])
    with ir.InsertionPoint(body := op.body.blocks.append(*types)):
        following = step(*body.arguments)
        stablehlo.return_([stablehlo.add(body.arguments[0], hlo.constant(1, "i32")), *following])
    return list(op.results)[1:]


def sum_over(value: ir.Value, axes: Sequence[int]) -> ir.Value:
    element = value.type.element_type
    result = ir.RankedTensorType.get([n for i, n in enumerate(value.type.shape) if i not in axes], element)
    op = stablehlo.ReduceOp([result], [value], [hlo.constant(0, element)], list(axes))
    adding(op.body, element)
    return op.result


def adding(region: ir.Region, element: ir.Type) -> None:
    """Fills the region of a reduce or a scatter with a sum."""
    scalar = hlo.tensor_type([], element)
    with ir.InsertionPoint(block := region.blocks.append(scalar, scalar)):
        stablehlo.return_([stablehlo.add(*block.arguments)])
