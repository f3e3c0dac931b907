"""Arithmetic on symbolic sizes.

Form: what is computed from `get_dimension_size` and constants alone, such as JAX's checks of its dimension
variables and its `divmod`.
IREE: computes a size on the device if it takes a comparison, a selection or a remainder, and waits to read it back.
Instead: scalar arithmetic on the host, where the sizes are.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from irkit import hlo
from irkit.core import Pass, Survey
from irkit.mlir import integers, ir

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from irkit.kernels.builder import Scalar

_DIMENSION = "stablehlo.get_dimension_size"
_TYPES = frozenset({"i1", "i32", "i64"})
_MOVES = frozenset({"reshape", "concatenate", "slice", "broadcast_in_dim"})
# Enough for the padding of a tensor of any practical rank.
_MOST_ELEMENTS = 32


@dataclass(frozen=True)
class HostShapes(Pass):
    """Moves arithmetic on symbolic sizes to the host."""

    name = "host-shapes"

    def needed(self, survey: Survey) -> bool:
        return survey.has(_DIMENSION)

    def apply(self, module: ir.Module) -> bool:
        return self.apply_surveyed(module, Survey(module))

    def apply_surveyed(self, module: ir.Module, survey: Survey) -> bool:
        from irkit.kernels import tensors

        on_host: dict[ir.Value, NDArray[np.object_]] = {}
        for op in survey.all_ops:
            if op.name != _DIMENSION and not any(operand in on_host for operand in op.operands):
                continue
            if len(op.results) != 1 or len(op.regions) or not _is_small(op.result.type):
                continue
            with op.context, op.location, ir.InsertionPoint(op):
                scalars = _evaluate(op, on_host)
                if scalars is not None:
                    value = tensors.from_elements([scalar.value for scalar in scalars.flat], scalars.shape)
                    on_host[value] = scalars
                    op.result.replace_all_uses_with(value)
            if scalars is not None:
                op.erase()
        for value in on_host:
            if not any(True for _ in value.uses):
                value.owner.erase()
        return bool(on_host)


def _is_small(tensor: ir.Type) -> bool:
    if not isinstance(tensor, ir.RankedTensorType) or not tensor.has_static_shape:
        return False
    return 0 < math.prod(tensor.shape) <= _MOST_ELEMENTS and str(tensor.element_type) in _TYPES


def _array(scalars: list[Scalar], shape: list[int]) -> NDArray[np.object_]:
    array = np.empty(len(scalars), object)
    array[:] = scalars
    return array.reshape(shape)


def _evaluate(op: ir.Operation, on_host: dict[ir.Value, NDArray[np.object_]]) -> NDArray[np.object_] | None:
    from irkit.kernels import elementwise, tensors
    from irkit.kernels.builder import const

    shape, name = op.result.type.shape, op.name.removeprefix("stablehlo.")
    if op.name == _DIMENSION:
        size = tensors.extents(op.operands[0])[op.attributes["dimension"].value]
        return _array([const(size, "i32") if isinstance(size, int) else size.astype("i32")], shape)
    if name not in _MOVES and not elementwise.supports(op):
        return None
    if not all(v in on_host or (_is_small(v.type) and hlo.constant_value(v) is not None) for v in op.operands):
        return None

    def scalars(value: ir.Value) -> NDArray[np.object_]:
        if (known := hlo.constant_value(value)) is None:
            return on_host[value]
        return _array([const(int(n), hlo.dtype(value)) for n in known.flat], value.type.shape)

    operands = [scalars(value) for value in op.operands]
    if name == "reshape":
        return operands[0].reshape(shape)
    if name == "concatenate":
        return np.concatenate(operands, op.attributes["dimension"].value)
    if name == "slice":
        bounds = (integers(op, key) for key in ("start_indices", "limit_indices", "strides"))
        return operands[0][(*map(slice, *bounds), ...)]
    if name == "broadcast_in_dim":
        return np.resize(operands[0], shape) if operands[0].size == 1 else None
    columns = zip(*(np.resize(x, shape).flat for x in operands), strict=True)
    return _array([elementwise.apply(op, column) for column in columns], shape)
