"""Slices, pads and broadcasts along axes, each as the static op or as the dynamic one."""

from __future__ import annotations

from collections.abc import Sequence

from irkit.hlo.array import Array
from irkit.hlo.constants import constant
from irkit.hlo.ops import broadcast, iota, reshape, shape_value, size_value
from irkit.hlo.sizes import Size, shape
from irkit.hlo.types import is_static, tensor_type
from irkit.mlir import ir, stablehlo


def spread(value: ir.Value, like: ir.Value, axes: Sequence[int] | None = None) -> Array:
    """Broadcasts to the shape of `like`, of which the value has `axes`: by default, the leading ones."""
    return Array(broadcast(value, shape(like), range(value.type.rank) if axes is None else axes))


def index(like: ir.Value, axis: int) -> Array:
    """For each element, its index along the axis."""
    return Array(iota(shape(like), axis % like.type.rank))


def _slice(value: ir.Value, starts: Sequence[Size], sizes: Sequence[Size]) -> Array:
    ones = [1] * len(sizes)
    if not (value.type.has_static_shape and is_static(sizes)):
        # Shape refinement makes a dynamic_slice only of limits that are written as this sum.
        first, result = Array(shape_value(starts)), tensor_type(sizes, value.type.element_type)
        limits = first + shape_value(sizes) if any(starts) else shape_value(sizes)
        return Array(stablehlo.real_dynamic_slice(result, value, first, limits, shape_value(ones)))
    if not is_static(starts):
        return Array(stablehlo.dynamic_slice(value, [size_value(n) for n in starts], sizes))
    ends = [start + n for start, n in zip(starts, sizes, strict=True)]
    return Array(value if value.type.shape == list(sizes) else stablehlo.slice(value, starts, ends, ones))


def leading(value: ir.Value, sizes: Sequence[Size]) -> Array:
    """The corner of this shape that starts at index 0."""
    return _slice(value, [0] * len(sizes), sizes)


def section(value: ir.Value, axis: int, start: Size, length: Size) -> Array:
    """`length` positions of one axis."""
    sizes = shape(value)
    starts: list[Size] = [0] * len(sizes)
    starts[axis], sizes[axis] = start, length
    return _slice(value, starts, sizes)


def take(value: ir.Value, axis: int, position: Size) -> Array:
    """One position of an axis, without that axis."""
    part = section(value, axis, position, 1)
    sizes = shape(part)
    del sizes[axis]
    return Array(reshape(part, sizes))


def put(value: ir.Value, position: Size, part: ir.Value) -> Array:
    """`value` with `part` at one position of its first axis."""
    starts = [size_value(n) for n in (position, *[0] * part.type.rank)]
    return Array(stablehlo.dynamic_update_slice(value, stack([part]), starts))


def concatenate(values: Sequence[ir.Value], axis: int) -> Array:
    return Array(stablehlo.concatenate(list(values), axis))


def stack(values: Sequence[ir.Value]) -> Array:
    """Along a new first axis."""
    return concatenate([reshape(value, [1, *shape(value)]) for value in values], 0)


def pad(
    value: ir.Value,
    fill: ir.Value | complex,
    low: Sequence[Size] = (),
    high: Sequence[Size] = (),
    interior: Sequence[Size] = (),
) -> Array:
    """The amounts are for the leading axes; those left out are zero."""
    amounts = [[*each, *[0] * (value.type.rank - len(each))] for each in (low, high, interior)]
    if not any(map(any, amounts)):
        return Array(value)
    fill = fill if isinstance(fill, ir.Value) else constant(fill, value.type.element_type)
    if all(map(is_static, amounts)):
        return Array(stablehlo.pad(value, fill, *amounts))
    sizes = [ir.ShapedType.get_dynamic_size()] * value.type.rank
    for axis, (n, before, after, between) in enumerate(zip(value.type.shape, *amounts, strict=True)):
        if n >= 0 and is_static([before, after, between]):
            sizes[axis] = before + n + max(n - 1, 0) * between + after
    result = tensor_type(sizes, value.type.element_type)
    return Array(stablehlo.dynamic_pad(result, value, fill, *map(shape_value, amounts)))
