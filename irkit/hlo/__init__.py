"""Shorthand for building StableHLO at the current insertion point, for static and dynamic shapes alike.

A size is an `int` where it is known, and otherwise a `tensor<i32>` value.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from irkit import dtypes
from irkit.mlir import ir, stablehlo

Size: TypeAlias = "int | ir.Value"
Element: TypeAlias = "str | ir.Type"


def element_type(element: Element) -> ir.Type:
    return ir.Type.parse(element) if isinstance(element, str) else element


def tensor_type(shape: Sequence[Size], element: Element) -> ir.RankedTensorType:
    dynamic = ir.ShapedType.get_dynamic_size()
    return ir.RankedTensorType.get([n if isinstance(n, int) else dynamic for n in shape], element_type(element))


def dtype(value: ir.Value) -> dtypes.DType:
    return dtypes.BY_MLIR[str(value.type.element_type)]


def is_static(shape: Sequence[Size]) -> bool:
    return all(isinstance(n, int) for n in shape)


def size(value: ir.Value, axis: int) -> Size:
    axis %= value.type.rank
    return stablehlo.get_dimension_size(value, axis) if value.type.is_dynamic_dim(axis) else value.type.shape[axis]


def shape(value: ir.Value) -> list[Size]:
    return [size(value, axis) for axis in range(value.type.rank)]


def size_value(n: Size) -> ir.Value:
    return constant(n, "i32") if isinstance(n, int) else n


def shape_value(shape: Sequence[Size]) -> ir.Value:
    """The sizes as one `tensor<Nxi32>`, which is how the dynamic ops take them."""
    if is_static(shape):
        return constant(list(shape), "i32")
    return stablehlo.concatenate([reshape(size_value(n), [1]) for n in shape], 0)


def product(sizes: Sequence[Size]) -> Size:
    total: Size = 1
    for n in sizes:
        total = total * n if is_static([total, n]) else stablehlo.multiply(size_value(total), size_value(n))
    return total


def dense(values: ArrayLike, element: Element, shape: Sequence[int] | None = None) -> ir.DenseElementsAttr:
    """The values as an attribute. One value with a `shape` gives a splat."""
    numpy_type = dtypes.BY_MLIR[str(element)].numpy
    array = np.asarray(values, numpy_type if numpy_type.kind in "iu" else None).astype(numpy_type, copy=False)
    raw = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    return ir.DenseElementsAttr.get(raw, type=element_type(element), shape=array.shape if shape is None else shape)


def constant(values: ArrayLike, element: Element) -> ir.Value:
    return stablehlo.constant(dense(values, element))


def full(shape: Sequence[Size], fill: complex, element: Element) -> ir.Value:
    if is_static(shape) and 0 not in shape:
        return stablehlo.constant(dense(fill, element, shape))
    return broadcast(constant(fill, element), shape)


def full_like(value: ir.Value, fill: complex) -> ir.Value:
    return full(shape(value), fill, value.type.element_type)


def broadcast(value: ir.Value, shape: Sequence[Size], axes: Sequence[int] = ()) -> ir.Value:
    """Broadcasts to `shape`, in which the value's own axes are `axes`."""
    result = tensor_type(shape, value.type.element_type)
    if is_static(shape) and value.type.has_static_shape:
        return stablehlo.broadcast_in_dim(result, value, list(axes))
    expanding = [i for i, axis in enumerate(axes) if value.type.shape[i] == 1 != result.shape[axis]]
    return stablehlo.dynamic_broadcast_in_dim(
        result,
        value,
        shape_value(shape),
        list(axes),
        known_expanding_dimensions=expanding,
        known_nonexpanding_dimensions=[i for i in range(len(axes)) if i not in expanding],
    )


def reshape(value: ir.Value, shape: Sequence[Size]) -> ir.Value:
    result = tensor_type(shape, value.type.element_type)
    if not is_static(shape):
        return stablehlo.dynamic_reshape(result, value, shape_value(shape))
    return value if value.type == result else stablehlo.reshape(result, value)


def iota(shape: Sequence[Size], axis: int, element: Element = "i32") -> ir.Value:
    result = tensor_type(shape, element)
    if is_static(shape):
        return stablehlo.iota(result, axis)
    return stablehlo.dynamic_iota(result, shape_value(shape), axis)


def transpose(value: ir.Value, permutation: Sequence[int]) -> ir.Value:
    return value if list(permutation) == sorted(permutation) else stablehlo.transpose(value, list(permutation))


def convert(value: ir.Value, element: Element) -> ir.Value:
    result = ir.RankedTensorType.get(value.type.shape, element_type(element))
    return value if value.type == result else stablehlo.convert(result, value)


def bitcast(value: ir.Value, element: Element) -> ir.Value:
    """Reads the bits as another type of the same width."""
    result = ir.RankedTensorType.get(value.type.shape, element_type(element))
    return value if value.type == result else stablehlo.bitcast_convert(result, value)


def compare(direction: str, lhs: ir.Value, rhs: ir.Value | complex) -> ir.Value:
    """`direction` is one of EQ, NE, LT, LE, GT and GE."""
    other = rhs if isinstance(rhs, ir.Value) else full_like(lhs, rhs)
    return stablehlo.compare(lhs, other, stablehlo.ComparisonDirectionAttr.get(direction))


def constant_value(value: ir.Value) -> np.ndarray | None:
    """What a `stablehlo.constant` holds; None for other values, and for types that the bindings cannot view."""
    if not isinstance(value, ir.OpResult) or value.owner.operation.name != "stablehlo.constant":
        return None
    element = dtypes.BY_MLIR.get(str(value.type.element_type))
    if element is None or element.numpy.kind not in "biuf" or element.numpy.type.__module__ != "numpy":
        return None
    attribute = value.owner.attributes["value"]
    if not isinstance(attribute, ir.DenseElementsAttr):
        return None
    if 0 in value.type.shape:
        return np.zeros(value.type.shape, element.numpy)
    return np.broadcast_to(np.asarray(attribute).astype(element.numpy, copy=False), value.type.shape)


_VIEWS = frozenset({
    "stablehlo.slice", "stablehlo.dynamic_slice", "stablehlo.reshape", "stablehlo.broadcast_in_dim",
    "stablehlo.bitcast_convert", "tensor.extract_slice", "tensor.cast", "flow.tensor.reshape",
})  # fmt: skip


def may_share_memory(first: ir.Value, second: ir.Value) -> bool:
    """Whether the two may be views of one tensor. Any two of one size may be, once equal ops have been merged."""

    def sizes(value: ir.Value) -> set[int | None]:
        """In bits, of the value and of each that it is a view of; None for a symbolic one."""
        of = value.type
        if not isinstance(of, ir.RankedTensorType):
            return set()
        found = {math.prod(of.shape) * dtype(value).bits if of.has_static_shape else None}
        is_view = isinstance(value, ir.OpResult) and value.owner.operation.name in _VIEWS
        # A number that is broadcast takes new memory.
        if is_view and not (value.owner.operation.name.endswith("in_dim") and not value.owner.operands[0].type.rank):
            found |= sizes(value.owner.operands[0])
        return found

    ours, theirs = sizes(first), sizes(second)
    return bool(ours & theirs) or (bool(theirs) and None in ours | theirs and second.type.rank > 0)
