"""Products with a symbolic size.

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
    from irkit.iree_ops.contraction import contract

    numbers, result = stablehlo.DotDimensionNumbers(op.dot_dimension_numbers), op.result.type
    summed = len(numbers.lhs_contracting_dimensions)
    loops = tensors.loop_axes(result.rank + summed)
    shape = [tensors.dims(op.lhs)[axis] for axis in numbers.lhs_batching_dimensions]
    operands = []
    for value, batch, contracting in (
        (op.lhs, numbers.lhs_batching_dimensions, numbers.lhs_contracting_dimensions),
        (op.rhs, numbers.rhs_batching_dimensions, numbers.rhs_contracting_dimensions),
    ):
        loop_of = {axis: i for i, axis in enumerate(batch)} | {
            axis: result.rank + i for i, axis in enumerate(contracting)
        }
        for axis, n in enumerate(tensors.dims(value)):
            if axis not in loop_of:
                loop_of[axis] = len(shape)
                shape.append(n)
        operands.append((value, [loops[loop_of[axis]] for axis in range(value.type.rank)]))
    product = contract(operands[0], operands[1], tensors.fixed_by(result, shape), result.element_type, summed)
    return hlo.cast(product, result)
