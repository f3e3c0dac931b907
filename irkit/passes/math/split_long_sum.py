"""Long sums of floats.

Form: a sum by `reduce`, or a product of two vectors, with more than 4,096 terms of a known number.
IREE: adds them in one chain, which loses digits, and stops growing once the total dwarfs a term.
Instead: sums of blocks, and then the sum of those, as in XLA.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from irkit import hlo, mlir
from irkit.core import Replacement, pattern
from irkit.mlir import ir, stablehlo

_LONGEST = 4096
_BLOCK = 1024


@pattern("stablehlo.reduce", "stablehlo.dot_general")
def split_long_sum(op: ir.OpView) -> Replacement:
    """Sums many floats in blocks."""
    operand, of = op.operands[0], op.operands[0].type
    if (
        not of.has_static_shape
        or math.prod(of.shape) <= _LONGEST
        or str(op.results[0].type.element_type) not in ("f32", "f64")
    ):
        return None
    if op.operation.name == "stablehlo.dot_general":
        return _inner_products(op)
    axes, block = sorted(mlir.integers(op, "dimensions")), op.regions[0].blocks[0]
    total = mlir.producer(mlir.terminator(block).operands[0], "stablehlo.add")
    if (
        total is None
        or set(total.operands) != set(block.arguments)
        or len(op.results) != 1
        or _terms(operand, axes) <= _LONGEST
    ):
        return None
    return _sum(operand, axes, op.operands[1])


def _terms(operand: ir.Value, axes: Sequence[int]) -> int:
    return math.prod(operand.type.shape[axis] for axis in axes)


def _inner_products(op: ir.OpView) -> ir.Value | None:
    numbers, element = stablehlo.DotDimensionNumbers(op.dot_dimension_numbers), op.result.type.element_type
    left = [*numbers.lhs_batching_dimensions, *numbers.lhs_contracting_dimensions]
    right = [*numbers.rhs_batching_dimensions, *numbers.rhs_contracting_dimensions]
    is_plain = "algorithm" not in op.attributes and op.rhs.type.has_static_shape
    if (
        not is_plain
        or not len(left) == op.lhs.type.rank == op.rhs.type.rank
        or _terms(op.lhs, numbers.lhs_contracting_dimensions) <= _LONGEST
    ):
        return None
    factors = (hlo.convert(hlo.transpose(x, order), element) for x, order in ((op.lhs, left), (op.rhs, right)))
    return _sum(stablehlo.multiply(*factors), [*range(op.result.type.rank, len(left))], hlo.constant(0, element))


def _sum(operand: ir.Value, axes: list[int], initial: ir.Value) -> ir.Value:
    while _terms(operand, axes) > _LONGEST:
        # The innermost axes that fit in a block go whole, with a piece of the one before them.
        cut = next(i for i in reversed(range(len(axes))) if _terms(operand, axes[i:]) > _BLOCK)
        axis, shape, zero = axes[cut], operand.type.shape, hlo.constant(0, operand.type.element_type)
        most = _BLOCK // _terms(operand, axes[cut + 1 :])
        piece = next((n for n in range(most, most // 8, -1) if shape[axis] % n == 0), most)
        if missing := -shape[axis] % piece:
            none = [0] * len(shape)
            operand = stablehlo.pad(operand, zero, none, [missing * (i == axis) for i in range(len(shape))], none)
        blocks = hlo.reshape(operand, [*shape[:axis], -(-shape[axis] // piece), piece, *shape[axis + 1 :]])
        operand, axes = _reduce(blocks, [a + 1 for a in axes[cut:]], zero), axes[: cut + 1]
    return _reduce(operand, axes, initial)


def _reduce(operand: ir.Value, axes: Sequence[int], initial: ir.Value) -> ir.Value:
    kept = [n for axis, n in enumerate(operand.type.shape) if axis not in axes]
    op = stablehlo.ReduceOp([hlo.tensor_type(kept, operand.type.element_type)], [operand], [initial], list(axes))
    with ir.InsertionPoint(block := op.body.blocks.append(initial.type, initial.type)):
        stablehlo.return_([stablehlo.add(*block.arguments)])
    return op.result
