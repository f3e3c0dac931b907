"""Arithmetic on symbolic sizes.

Form: what is computed from `get_dimension_size` and constants alone, such as JAX's checks of its dimension
variables and its `divmod`.
IREE: computes a size on the device if it takes a comparison, a selection or a remainder, and waits to read it back.
Instead: scalar arithmetic on the host, where the sizes are.
"""

from __future__ import annotations

import math
from collections.abc import Container
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from irkit import hlo, mlir
from irkit.core import Survey, module_pass, replace
from irkit.iree_ops import tensors
from irkit.iree_ops.scalars import Scalar, const
from irkit.kernels import elementwise
from irkit.mlir import integers, ir

Scalars: TypeAlias = NDArray[Any]

_DIMENSION = "stablehlo.get_dimension_size"
_TYPES = frozenset({"i1", "i32", "i64"})
_MOVES = frozenset({"stablehlo.reshape", "stablehlo.concatenate", "stablehlo.slice"})
# Enough for the padding of a tensor of any practical rank.
MAX_ELEMENTS = 32


@module_pass(_DIMENSION)
def host_shapes(module: ir.Module, survey: Survey) -> bool:
    """Moves arithmetic on symbolic sizes to the host."""
    on_host: dict[ir.Value, Scalars] = {}
    constant: set[ir.Value] = set()
    moved = []
    # A survey lists an op after those that define its operands.
    for op in survey.all_ops:
        if len(op.results) != 1 or not (op.name == _DIMENSION or _can_evaluate(op, on_host, constant)):
            continue
        if op.name != _DIMENSION and constant.issuperset(op.operands):
            constant.add(op.result)
            continue
        with op.location, ir.InsertionPoint(op):
            on_host[op.result] = _evaluate(op, on_host)
        moved.append(op)
    for op in reversed(moved):
        if mlir.is_used(op.result):
            with op.location, ir.InsertionPoint(op):
                op.result.replace_all_uses_with(_tensor(op.result, on_host[op.result]))
        op.erase()
    return bool(moved)


def _is_small(tensor: ir.Type) -> bool:
    if not isinstance(tensor, ir.RankedTensorType) or not tensor.has_static_shape:
        return False
    return 0 < math.prod(tensor.shape) <= MAX_ELEMENTS and str(tensor.element_type) in _TYPES


def _can_evaluate(op: ir.Operation, on_host: Container[ir.Value], constant: Container[ir.Value]) -> bool:

    if not all(value in on_host or value in constant for value in op.operands) or not _is_small(op.result.type):
        return False
    if op.name == "stablehlo.constant":
        return hlo.constant_value(op.result) is not None
    if op.name == "stablehlo.broadcast_in_dim":
        return math.prod(op.operands[0].type.shape) == 1
    return op.name in _MOVES or elementwise.supports(op)


def _tensor(old: ir.Value, scalars: Scalars) -> ir.Value:
    """What stands for a value in the ops that stay. Those that only read it get the scalar itself."""

    for reader in [use.owner.operation for use in old.uses if use.owner.operation.name == "tensor.extract"]:
        if scalars.size == 1:
            replace(reader, [scalars.item().value])
    # IREE cannot hand a tensor of the host's truth values to the device.
    words = [x.astype("i32") if x.dtype.kind == "bool" else x for x in scalars.flat]
    return hlo.convert(tensors.from_elements([x.value for x in words], scalars.shape), old.type.element_type)


def _array(scalars: list[Scalar], shape: list[int]) -> Scalars:
    array = np.empty(len(scalars), object)
    array[:] = scalars
    return array.reshape(shape)


def _evaluate(op: ir.Operation, on_host: dict[ir.Value, Scalars]) -> Scalars:

    shape, name = op.result.type.shape, op.name.removeprefix("stablehlo.")
    if op.name == _DIMENSION:
        size = tensors.dims(op.operands[0])[op.attributes["dimension"].value]
        return _array([const(size, "i32") if isinstance(size, int) else size.astype("i32")], shape)
    if (known := hlo.constant_value(op.result)) is not None:
        return _array([const(int(n), hlo.dtype(op.result)) for n in known.flat], shape)
    # What comes from constants alone is evaluated where it is needed, and its ops stay.
    operands = [on_host[x] if x in on_host else _evaluate(x.owner.operation, on_host) for x in op.operands]
    if name == "reshape":
        return operands[0].reshape(shape)
    if name == "concatenate":
        return np.concatenate(operands, op.attributes["dimension"].value)
    if name == "slice":
        bounds = (integers(op, key) for key in ("start_indices", "limit_indices", "strides"))
        return operands[0][tuple(map(slice, *bounds))] if shape else operands[0]
    if name == "broadcast_in_dim":
        return np.resize(operands[0], shape)
    columns = zip(*(np.resize(x, shape).flat for x in operands), strict=True)
    return _array([elementwise.apply(op, column) for column in columns], shape)
