"""The ops with regions, whose bodies are given as Python functions of `Array`s."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import TypeAlias

from irkit.hlo.array import Array
from irkit.hlo.constants import constant
from irkit.hlo.ops import size_value
from irkit.hlo.types import tensor_type
from irkit.mlir import ir, stablehlo

Body: TypeAlias = "Callable[..., ir.Value | Sequence[ir.Value]]"


def region(empty: ir.Region, types: Sequence[ir.Type], body: Body, end: str = "stablehlo.return") -> list[ir.Type]:
    """Fills a region with `body` on arguments of these types, and returns the types of its results."""
    with ir.InsertionPoint(block := empty.blocks.append(*types)):
        made = body(*map(Array, block.arguments))
        results = [made] if isinstance(made, ir.Value) else list(made)
        ir.Operation.create(end, operands=results)
    return [result.type for result in results]


def scalar_types(values: Sequence[ir.Value]) -> list[ir.Type]:
    return [tensor_type([], value.type.element_type) for value in values]


def reduce(value: ir.Value, axes: Sequence[int], initial: ir.Value | complex = 0, body: Body = operator.add) -> Array:
    """By default, the sum."""
    element = value.type.element_type
    initial = initial if isinstance(initial, ir.Value) else constant(initial, element)
    result = tensor_type([n for axis, n in enumerate(value.type.shape) if axis not in axes], element)
    op = stablehlo.ReduceOp([result], [value], [initial], list(axes))
    region(op.body, [initial.type] * 2, body)
    return Array(op.result)


def map_elements(operands: Sequence[ir.Value], body: Body) -> Array:
    """A `stablehlo.map`."""
    shape = operands[0].type.shape
    op = stablehlo.MapOp(operands[0].type, list(operands), list(range(len(shape))))
    (scalar,) = region(op.computation, scalar_types(operands), body)
    op.result.set_type(tensor_type(shape, scalar.element_type))
    return Array(op.result)


def loop(count: int | ir.Value, state: Sequence[ir.Value], step: Callable[..., Sequence[ir.Value]]) -> list[Array]:
    """A `stablehlo.while` that replaces the state by `step(i, *state)` for each i below `count`."""
    if isinstance(count, int) and not count:
        return list(map(Array, state))
    limit, carried = size_value(count), [constant(0, "i32"), *state]
    types = [value.type for value in carried]
    op = stablehlo.WhileOp(types, carried)
    region(op.cond, types, lambda i, *_: i < limit)
    region(op.body, types, lambda i, *state: [i + 1, *step(i, *state)])
    return list(map(Array, op.results))[1:]
