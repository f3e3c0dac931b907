"""Reads and computes the sizes that StableHLO's dynamic ops take as tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from irkit import hlo
from irkit.mlir import defining_op, ir, stablehlo


def is_dynamic(*types: ir.Type) -> bool:
    return any(isinstance(t, ir.RankedTensorType) and not t.has_static_shape for t in types)


def has_dynamic_shapes(op: ir.OpView) -> bool:
    return is_dynamic(*(value.type for value in (*op.results, *op.operands)))


def elements(value: ir.Value) -> list[hlo.Size]:
    """The elements of a small integer tensor in row-major order: an `int` for a constant, else a `tensor<i32>`."""
    if (known := hlo.constant_value(value)) is not None:
        return [int(n) for n in known.flat]
    shape, op = value.type.shape, defining_op(value)
    if isinstance(op, stablehlo.ReshapeOp) or (isinstance(op, stablehlo.BroadcastInDimOp) and math.prod(shape) == 1):
        return elements(op.operand)
    if isinstance(op, stablehlo.ConcatenateOp) and op.dimension.value == 0:
        return [n for operand in op.operands for n in elements(operand)]
    if isinstance(op, stablehlo.ConvertOp) and hlo.dtype(op.operand).kind == "signed" and hlo.dtype(value).bits >= 32:
        return elements(op.operand)
    if (
        isinstance(op, stablehlo.ClampOp)
        and shape
        and all(v.type == hlo.tensor_type(shape, "i32") for v in op.operands)
    ):
        # Scalars stay on the host, where IREE would send a vector to the device and back.
        return [_clamp(*triple) for triple in zip(*map(elements, op.operands), strict=True)]
    if not shape:
        return [hlo.convert(value, "i32")]
    slices = (stablehlo.slice(value, at, [i + 1 for i in at], [1] * len(at)) for at in map(list, np.ndindex(*shape)))
    return [hlo.convert(hlo.reshape(one, []), "i32") for one in slices]


def _clamp(low: hlo.Size, n: hlo.Size, high: hlo.Size) -> hlo.Size:
    if isinstance(low, int) and isinstance(n, int) and isinstance(high, int):
        return min(max(low, n), high)
    return stablehlo.minimum(stablehlo.maximum(hlo.size_value(low), hlo.size_value(n)), hlo.size_value(high))


def add(*sizes: hlo.Size) -> hlo.Size:
    total: hlo.Size = sum(n for n in sizes if isinstance(n, int))
    for n in sizes:
        if not isinstance(n, int):
            total = n if total == 0 else stablehlo.add(hlo.size_value(total), n)
    return total


def subtract(a: hlo.Size, b: hlo.Size) -> hlo.Size:
    return add(a, -b) if isinstance(b, int) else stablehlo.subtract(hlo.size_value(a), b)


def length(starts: ir.Value, limits: ir.Value) -> list[hlo.Size]:
    """Each limit less its start. JAX adds the sizes to the starts, and only those are known before the device runs."""
    total = defining_op(limits)
    if isinstance(total, stablehlo.AddOp) and total.lhs == starts:
        return elements(total.rhs)
    return [subtract(limit, start) for start, limit in zip(elements(starts), elements(limits), strict=True)]


def pad(
    value: ir.Value, fill: ir.Value, low: Sequence[hlo.Size], high: Sequence[hlo.Size], interior: Sequence[hlo.Size]
) -> ir.Value:
    """`stablehlo.pad`, or `dynamic_pad` where an amount is not a constant."""
    amounts = list(zip(low, high, interior, strict=True))
    if all(n == 0 for axis in amounts for n in axis):
        return value
    if hlo.is_static([*low, *high, *interior]):
        return stablehlo.pad(value, fill, low, high, interior)
    shape = [ir.ShapedType.get_dynamic_size()] * len(amounts)
    for axis, (n, (before, after, between)) in enumerate(zip(value.type.shape, amounts, strict=True)):
        if n >= 0 and hlo.is_static([before, after, between]):
            shape[axis] = before + n + max(n - 1, 0) * between + after
    result = ir.RankedTensorType.get(shape, value.type.element_type)
    return stablehlo.dynamic_pad(result, value, fill, *map(hlo.shape_value, (low, high, interior)))
