"""Array types, and how IREE lays out each of the element types in `irkit.dtypes`."""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from irkit import dtypes, processes
from irkit.artifact.manifest import Value
from irkit.errors import IrkitError

# IREE's code for an element type has one of these in its top byte and the width in its lowest.
_NUMERICAL_TYPES = {
    "signed": 0x11, "unsigned": 0x12, "bool": 0x13, "f16": 0x21, "f32": 0x21, "f64": 0x21, "bf16": 0x22,
    "complex": 0x23, "f8E5M2": 0x24, "f8E4M3FN": 0x25, "f8E5M2FNUZ": 0x26, "f8E4M3FNUZ": 0x27, "f8E8M0FNU": 0x28,
}  # fmt: skip
_OPAQUE = 0
_BYTE = np.dtype(np.uint8)


class Element(NamedTuple):
    mlir: str
    iree: int
    bits: int
    """The width on a device. Integers narrower than a byte are packed, lowest bits first."""

    @property
    def numpy(self) -> np.dtype:
        return _numpy_dtype(self.mlir)


@functools.cache
def _numpy_dtype(element: str) -> np.dtype:
    # Importing ml_dtypes takes five times as long as the rest of the runtime, so it waits until a type needs it.
    dtype = dtypes.BY_MLIR[element]
    return np.dtype(dtype.numpy_name) if hasattr(np, dtype.numpy_name) else dtype.numpy


def _element(dtype: dtypes.DType) -> Element:
    bits = dtype.bits if dtype.kind in ("signed", "unsigned") else max(dtype.bits, 8)
    numerical_type = _NUMERICAL_TYPES.get(dtype.mlir) or _NUMERICAL_TYPES.get(dtype.kind, _OPAQUE)
    return Element(dtype.mlir, numerical_type << 24 | bits, bits)


BY_MLIR = {dtype.mlir: _element(dtype) for dtype in dtypes.DTYPES}


class ArrayType:
    """A shape and an element type. Equal types are one object, so a call checks an argument with `is`.

    `tag` tells apart types that a front end treats differently, such as JAX's weak ones.
    """

    __slots__ = ("__weakref__", "element", "nbytes", "shape", "tag")

    def __init__(self, shape: tuple[int, ...], element: Element, tag: Hashable) -> None:
        self.shape, self.element, self.tag = shape, element, tag
        self.nbytes = -(-math.prod(shape) * element.bits // 8)

    def __str__(self) -> str:
        return "x".join([*map(str, self.shape), self.element.mlir])


_interned: weakref.WeakValueDictionary[Hashable, ArrayType] = weakref.WeakValueDictionary()
_interning = processes.Lock()


@functools.lru_cache(maxsize=1024)
def array_type(shape: tuple[int, ...], dtype: np.dtype, tag: Hashable = None) -> ArrayType:
    key = (shape, dtype, tag)
    found = _interned.get(key)
    if found is None:
        try:
            element = BY_MLIR[dtypes.from_numpy(dtype).mlir]
        except KeyError:
            raise IrkitError(f"a buffer cannot hold the dtype {dtype}") from None
        with _interning():
            found = _interned.setdefault(key, ArrayType(shape, element, tag))
    return found


def fits(type_: ArrayType, value: Value) -> bool:
    """Whether an array of this type may stand for an argument or a result."""
    if type_.element.mlir != value.element or len(type_.shape) != len(value.shape):
        return False
    return all(expected in (None, size) for expected, size in zip(value.shape, type_.shape, strict=True))


def to_bytes(array: np.ndarray, element: Element) -> np.ndarray:
    """The array as a device holds it; a view if it is laid out so already."""
    raw = array.ravel().view(_BYTE)
    if element.bits >= 8:
        return raw
    shifts = np.arange(0, 8, element.bits, dtype=np.uint8)
    groups = np.pad(raw & (2**element.bits - 1), (0, -raw.size % shifts.size)).reshape(-1, shifts.size)
    return np.bitwise_or.reduce(groups << shifts, axis=1)


def from_bytes(raw: np.ndarray, type_: ArrayType) -> np.ndarray:
    """The inverse of `to_bytes`."""
    bits = type_.element.bits
    if bits < 8:
        fields = raw[:, None] >> np.arange(0, 8, bits, dtype=np.uint8) & (2**bits - 1)
        raw = fields.ravel()[: math.prod(type_.shape)]
    return raw.view(type_.element.numpy).reshape(type_.shape)


def convert(array: np.ndarray, element: Element) -> np.ndarray:
    """Between a program's type and the one that stands for it in IREE: a float kept in an integer keeps its bits."""
    floats = {dtypes.from_numpy(dtype).kind == "float" for dtype in (array.dtype, element.numpy)}
    return array.view(element.numpy) if len(floats) == 2 else array.astype(element.numpy)
