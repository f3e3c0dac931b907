"""Reads and makes the types of tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias, TypeGuard

from irkit import dtypes
from irkit.mlir import ir

Element: TypeAlias = "str | ir.Type"
Shape: TypeAlias = "Sequence[int | ir.Value]"
"""Each size is an `int` where it is known, and otherwise a `tensor<i32>`."""


def element_type(element: Element) -> ir.Type:
    return ir.Type.parse(element) if isinstance(element, str) else element


def tensor_type(shape: Shape, element: Element) -> ir.RankedTensorType:
    dynamic = ir.ShapedType.get_dynamic_size()
    return ir.RankedTensorType.get([n if isinstance(n, int) else dynamic for n in shape], element_type(element))


def dtype(value: ir.Value) -> dtypes.DType:
    return dtypes.BY_MLIR[str(value.type.element_type)]


def is_static(shape: Shape) -> TypeGuard[Sequence[int]]:
    return all(isinstance(n, int) for n in shape)


def element(value: ir.Value) -> str:
    """The element type as MLIR spells it; empty for a token or a tuple."""
    return str(getattr(value.type, "element_type", ""))


def compatible(a: ir.Type, b: ir.Type) -> bool:
    """Whether the types differ in nothing but which sizes they know."""
    if not isinstance(a, ir.RankedTensorType) or not isinstance(b, ir.RankedTensorType):
        return bool(a == b)
    return (a.element_type, a.rank) == (b.element_type, b.rank) and all(
        a.is_dynamic_dim(i) or b.is_dynamic_dim(i) or a.shape[i] == b.shape[i] for i in range(a.rank)
    )
