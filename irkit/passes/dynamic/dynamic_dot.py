"""Dots with a symbolic size.

Form: `dot_general` with a symbolic size.
IREE: flattens the operands to matrices with a `dynamic_reshape`, which it then rejects.
Instead: one `linalg.generic` on the operands as they are.
"""

from __future__ import annotations

from irkit import hlo
from irkit.core import Replacement, pattern
from irkit.hlo.sizes import has_dynamic_shapes
from irkit.mlir import ir, stablehlo


@pattern("stablehlo.dot_general")
def dynamic_dot(op: ir.OpView) -> Replacement:
    """Lowers a `dot_general` with a symbolic size."""
    if not has_dynamic_shapes(op):
        return None
    from irkit.iree_ops import tensors
    from irkit.iree_ops.contraction import Factor, contract

    numbers, result = stablehlo.DotDimensionNumbers(op.dot_dimension_numbers), op.result.type
    left = tensors.dims(op.lhs)
    shape = [left[axis] for axis in numbers.lhs_batching_dimensions]

    def factor(value: ir.Value, batch: list[int], contracting: list[int]) -> Factor:
        loop_of = {axis: i for i, axis in enumerate(batch)} | {a: result.rank + i for i, a in enumerate(contracting)}
        for axis, n in enumerate(tensors.dims(value)):
            if axis not in loop_of:
                loop_of[axis] = len(shape)
                shape.append(n)
        return Factor(value, lambda at, steps: [[*at, *steps][loop_of[axis]] for axis in range(value.type.rank)])

    lhs = factor(op.lhs, numbers.lhs_batching_dimensions, numbers.lhs_contracting_dimensions)
    rhs = factor(op.rhs, numbers.rhs_batching_dimensions, numbers.rhs_contracting_dimensions)
    summed = [left[axis] for axis in numbers.lhs_contracting_dimensions]
    return hlo.cast(contract(lhs, rhs, tensors.fixed_by(result, shape), summed, result.element_type), result)
