"""The gradient of pooling.

Form: any `select_and_scatter`.
IREE: rejects overlapping and padded windows, and chooses another element on a tie.
Instead: a kernel that goes through each window in XLA's order.
"""

from __future__ import annotations

from irkit import hlo, mlir
from irkit.core import Replacement, pattern
from irkit.kernels.windows import Axis, select_and_scatter
from irkit.mlir import ir
from irkit.passes._kernel import as_results, require_plain_tensors


@pattern("stablehlo.select_and_scatter", targets=())
def lower_select_and_scatter(op: ir.OpView) -> Replacement:
    """Lowers `select_and_scatter` to a kernel."""

    require_plain_tensors(op)
    rank = op.result.type.rank
    window, strides = (mlir.integers(op, name, [1] * rank) for name in ("window_dimensions", "window_strides"))
    padding = mlir.integers(op, "padding", [0, 0] * rank)
    axes = list(map(Axis, window, strides, padding[::2], padding[1::2]))
    source, init = (hlo.convert(value, op.result.type.element_type) for value in (op.source, op.init_value))
    return as_results(op, [select_and_scatter(op.operand, source, init, op.regions[0], op.regions[1], axes)])
