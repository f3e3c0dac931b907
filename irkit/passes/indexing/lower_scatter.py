"""Scatter.

Form: any `scatter`.
IREE: writes foreign memory for an index out of range, and rejects partial windows, several operands and most
layouts of the indices.
Instead: a kernel that drops a window which is not wholly inside, and combines duplicates in order.
"""

from __future__ import annotations

from irkit import hlo
from irkit.core import Replacement, pattern
from irkit.kernels.scatter import scatter
from irkit.mlir import ir, stablehlo
from irkit.passes._kernel import as_i32, as_results, require_plain_tensors


@pattern("stablehlo.scatter", targets=())
def lower_scatter(op: ir.OpView) -> Replacement:
    """Lowers `scatter` to a kernel that stays in bounds."""

    require_plain_tensors(op)
    # The combiner may work in a wider type than the operands have.
    operands, updates = (
        [hlo.convert(value, result.type.element_type) for value, result in zip(values, op.results, strict=True)]
        for values in (op.inputs, op.updates)
    )
    if any(0 in values[0].type.shape for values in (operands, updates)):
        return as_results(op, operands)
    numbers = stablehlo.ScatterDimensionNumbers(op.scatter_dimension_numbers)
    unique = op.unique_indices is not None and op.unique_indices.value
    return as_results(op, scatter(operands, as_i32(op.scatter_indices), updates, numbers, op.regions[0], unique=unique))
