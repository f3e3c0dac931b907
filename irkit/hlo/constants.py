"""Makes constants of NumPy arrays, and reads them back."""

from __future__ import annotations

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from irkit import dtypes
from irkit.hlo.types import Element, element, element_type
from irkit.mlir import defining_op, ir, producer, stablehlo

_CONSTANTS = ("stablehlo.constant", "chlo.constant", "sdy.constant")
# In MLIR's bytecode: the section that holds attributes, and the code that starts a dense one.
_ATTRIBUTES, _DENSE = 2, b"%"


def dense(values: ArrayLike, element: Element, shape: Sequence[int] | None = None) -> ir.DenseElementsAttr:
    """The values as an attribute. One value with a `shape` gives a splat."""
    numpy_type = dtypes.BY_MLIR[str(element)].numpy
    array = np.asarray(values, numpy_type if numpy_type.kind in "iu" else None)
    shape = array.shape if shape is None else shape
    array = (array.flat[:1] if is_splat(array) else array).astype(numpy_type, copy=False)
    raw = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    return ir.DenseElementsAttr.get(raw, type=element_type(element), shape=shape)


def constant(values: ArrayLike, element: Element) -> ir.Value:
    return stablehlo.constant(dense(values, element))


def as_constant(op: ir.OpView) -> ir.Value:
    """StableHLO's constant for that of another dialect."""
    values = constant_value(op.result)
    return stablehlo.constant(op.attributes["value"]) if values is None else constant(values, element(op.result))


def is_splat(values: np.ndarray) -> bool:
    """Whether the array repeats one number in memory, as `constant_value` gives a splat and `dense` takes one."""
    return bool(values.size) and not any(values.strides)


def is_dense(op: ir.Operation | ir.OpView) -> bool:
    """Whether a constant holds its values itself, and not in a resource."""
    try:
        return isinstance(op.attributes["value"], ir.DenseElementsAttr)
    except TypeError:  # The bindings have no class for dense elements that are complex.
        return True


def constant_value(value: ir.Value) -> np.ndarray | None:
    """What a constant holds, as a read-only array; None for other values, and for a resource."""
    op = defining_op(value)
    if op is None or op.operation.name not in _CONSTANTS or element(value) not in dtypes.BY_MLIR or not is_dense(op):
        return None
    dtype, shape = dtypes.BY_MLIR[element(value)], value.type.shape
    if 0 in shape:
        return np.zeros(shape, dtype.numpy)
    if dtype.kind != "complex" and dtype.numpy.type.__module__ == "numpy":
        return np.broadcast_to(np.asarray(op.attributes["value"]).astype(dtype.numpy, copy=False), shape)
    flat = (_stored_bytes(op) & (2**dtype.bits - 1) if dtype.bits < 8 else _stored_bytes(op)).view(dtype.numpy)
    return np.broadcast_to(flat.reshape(() if flat.size == 1 else shape), shape)


def splat(value: ir.Value) -> Any:
    """The one number that fills a constant or the broadcast of one; None if that is not known."""
    while op := producer(value, "stablehlo.broadcast_in_dim") or producer(value, "stablehlo.dynamic_broadcast_in_dim"):
        value = op.operands[0]
    # Weights of a narrow type are not copied only to find that they differ.
    op = producer(value, "stablehlo.constant")
    if op and not element(value).startswith("complex") and not getattr(op.attributes["value"], "is_splat", False):
        return None
    values = constant_value(value)
    return values.item(0) if values is not None and (values.size == 1 or is_splat(values)) else None


def _stored_bytes(op: ir.OpView) -> np.ndarray:
    """The bindings cannot view complex or narrow elements, but bytecode holds them as they are."""
    alone, file = op.operation.clone(ip=False).operation, io.BytesIO()
    alone.location = ir.Location.unknown(op.context)
    for name in set(alone.attributes) - {"value"}:
        del alone.attributes[name]
    alone.write_bytecode(file, desired_version=5)
    data = file.getvalue()
    # After the producer's name come the sections, each with its number and its length.
    end = data.index(b"\0") + 1
    while data[end] != _ATTRIBUTES:
        end = sum(_varint(data, end + 1))
    # The attribute's code is followed by its type and its length.
    length, start = _varint(data, data.index(_DENSE, _varint(data, end + 1)[1]) + 2)
    return np.frombuffer(data, np.uint8, length, start)


def _varint(data: bytes, start: int) -> tuple[int, int]:
    """A number and its end. The trailing zeros of its first byte count the further ones."""
    count = (data[start] & -data[start]).bit_length()
    return int.from_bytes(data[start : start + count], "little") >> count, start + count
