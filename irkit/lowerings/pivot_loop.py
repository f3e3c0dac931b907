"""Finds the loop by which JAX, on the CPU, turns the row swaps of getrf into a permutation.

Other platforms have a call for that, and IREE a kernel, which spares a trip of the loop for each row. The body is
evaluated to a term, so that its spelling does not matter, and a loop that does anything else stays as it is.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence

from irkit import hlo, mlir
from irkit.core import Replacement
from irkit.lowerings import linalg
from irkit.lowerings.operations import Operation
from irkit.lowerings.site import Site, target_of
from irkit.mlir import defining_op, ir, stablehlo

# A term is a constant, one of these names, or a tuple of an operation and terms. None is anything else.
_STEP, _PIVOTS, _ORDER = "step", "pivots", "order"
_PARTNER = ("at", _PIVOTS, _STEP)
_SWAPPED = ("set", ("set", _ORDER, _STEP, ("at", _ORDER, _PARTNER)), _PARTNER, ("at", _ORDER, _STEP))

_GETRF = frozenset(row.target for row in linalg.SPELLINGS if (row.operation, row.platform) == ("getrf", "cpu"))


def is_getrf(op: ir.Operation | ir.OpView) -> bool:
    return target_of(op) in _GETRF


def _factorization(value: ir.Value) -> ir.OpView | None:
    """The call of which `value` is the pivots, counted from 0. They are then known to be in range."""
    op = defining_op(value)
    if not isinstance(op, stablehlo.SubtractOp) or _integer(op.rhs) != 1:
        return None
    call = defining_op(op.lhs)
    return call if call is not None and is_getrf(call) and op.lhs.result_number == 1 else None


def _integer(value: ir.Value) -> int | None:
    return hlo.splat(value) if hlo.element(value) in ("i32", "i64") else None


def _count(value: ir.Value) -> int:
    return math.prod(value.type.shape)


def _indexes_last_axis(
    operand: ir.Value, index: ir.Value, moved: ir.Value, axes: Sequence[int], *batching: Sequence[int]
) -> bool:
    """Whether a gather or a scatter moves one element of each row: at one index for all, or at one for each."""
    batch, rows = list(range(operand.type.rank - 1)), math.prod(operand.type.shape[:-1])
    by_row = all(dims == batch for dims in batching) and _count(index) == rows
    return axes == [len(batch)] and _count(moved) == rows and (by_row or (not any(batching) and _count(index) == 1))


def _term(op: ir.OpView, terms: Sequence[Hashable]) -> Hashable:
    result = op.results[0]
    match op.operation.name.removeprefix("stablehlo."), terms:
        case "constant", _:
            return _integer(result)
        case _, [x] if x in (_ORDER, _PIVOTS) or (isinstance(x, tuple) and x[0] == "set"):
            # The cases below take an array's last axis for its rows, so an array may not change its shape.
            return None
        case "reshape", [x]:
            return x
        case "convert", [x] if str(result.type.element_type) in ("i32", "i64"):
            return x
        case "broadcast_in_dim", [x]:
            axes = list(op.broadcast_dimensions)
            return x if isinstance(x, int) or (_count(result) == _count(op.operand) and axes == sorted(axes)) else None
        case "add", [x, y]:
            return "+", x, y
        case "compare", [x, y] if mlir.enum(op, "comparison_direction") == "LT":
            return "<", x, y
        case "select", [("<", x, 0), _, y] if x == y and x in (_STEP, _PARTNER):
            # JAX wraps a negative index, which neither of these is.
            return x
        case "dynamic_slice", [x, index] if _count(result) == 1:
            return "at", x, index
        case "gather", [x, index]:
            n = stablehlo.GatherDimensionNumbers(op.dimension_numbers)
            batching = n.operand_batching_dims, n.start_indices_batching_dims
            fits = list(op.slice_sizes)[-1] == 1 and _indexes_last_axis(
                op.operand, op.start_indices, result, n.start_index_map, *batching
            )
            return ("at", x, index) if fits else None
        case "scatter", [x, index, update]:
            n, body = stablehlo.ScatterDimensionNumbers(op.scatter_dimension_numbers), op.regions[0].blocks[0]
            batching = n.input_batching_dims, n.scatter_indices_batching_dims
            fits = _indexes_last_axis(
                op.inputs[0], op.scatter_indices, op.updates[0], n.scattered_dims_to_operand_dims, *batching
            )
            overwrites = len(body.operations) == 1 and body.operations[0].operands[0] == body.arguments[1]
            return (
                ("set", x, index, update)
                if fits and overwrites and result.type.rank - 1 in n.inserted_window_dims
                else None
            )
    return None


class _NotTheLoop(Exception):
    pass


def _evaluate(
    block: ir.Block, arguments: Sequence[Hashable], outer: Mapping[ir.Value, Hashable], symbols: ir.SymbolTable
) -> list[Hashable]:
    """The terms of what a block returns."""
    terms = {**outer, **dict(zip(block.arguments, arguments, strict=True))}
    *ops, terminator = block.operations

    def operands(op: ir.OpView) -> list[Hashable]:
        return [terms[value] if value in terms else _integer(value) for value in op.operands]

    for op in ops:
        if not all(
            isinstance(x.type, ir.RankedTensorType) and x.type.has_static_shape for x in (*op.operands, *op.results)
        ):
            raise _NotTheLoop
        if (
            op.operation.name == "func.call"
            and len(body := symbols[op.attributes["callee"].value].regions[0].blocks) == 1
        ):
            terms.update(zip(op.results, _evaluate(body[0], operands(op), {}, symbols), strict=True))
        elif len(op.results) == 1 and (term := _term(op, operands(op))) is not None:
            terms[op.results[0]] = term
        else:
            raise _NotTheLoop
    return operands(terminator)


def lower(loop: ir.OpView, to: str) -> Replacement:
    """The replacement of a `stablehlo.while`, or None if it is another loop."""
    starts = list(loop.operands)
    used = [index for index, result in enumerate(loop.results) if mlir.is_used(result)]
    if len(used) != 1 or not isinstance(iota := defining_op(order := starts[used[0]]), stablehlo.IotaOp):
        return None
    inputs = [*starts, *(x for op in loop.body.blocks[0].operations for x in op.operands)]
    pivots = next(filter(_factorization, inputs), None)
    if pivots is None or (call := _factorization(pivots)) is None or not pivots.type.has_static_shape:
        return None
    rows = hlo.tensor_type(call.results[0].type.shape[:-1], "i32")
    if order.type != rows or iota.iota_dimension.value != rows.rank - 1 or 0 in rows.shape:
        return None

    roles = [
        _ORDER if index == used[0] else _PIVOTS if start == pivots else _STEP if _is_zero_scalar(start) else None
        for index, start in enumerate(starts)
    ]
    symbols = ir.SymbolTable(mlir.enclosing_module(loop.operation))
    try:
        condition, following = (
            _evaluate(region.blocks[0], roles, {pivots: _PIVOTS}, symbols) for region in loop.regions
        )
    except (_NotTheLoop, RecursionError):
        return None
    wanted = {_ORDER: _SWAPPED, _PIVOTS: _PIVOTS, _STEP: ("+", _STEP, 1)}
    if condition != [("<", _STEP, pivots.type.shape[-1])] or following != [
        wanted.get(role or "", ()) for role in roles
    ]:
        return None
    operation = Operation("pivots_to_permutation", {"pivots": pivots}, sizes={"m": rows.shape[-1]})
    starts[used[0]] = linalg.performer(Site(call, to))(operation)["permutation"]
    return starts


def _is_zero_scalar(value: ir.Value) -> bool:
    return str(value.type) in ("tensor<i32>", "tensor<i64>") and _integer(value) == 0
