"""Windowed and cumulative reductions.

Form: any `reduce_window`.
IREE: takes quadratic time for most cumulative ops, rejects base dilations and negative padding, and reduces the padding too.
Instead: a kernel, which takes linear time where the windows are the prefixes of an axis.
"""

from __future__ import annotations

from dataclasses import dataclass

from irkit import mlir
from irkit.core import Replacement
from irkit.mlir import ir
from irkit.passes.repair._kernel import ToKernel, as_results, require_plain_tensors


@dataclass(frozen=True)
class LowerReduceWindow(ToKernel):
    """Lowers `reduce_window` to a kernel."""

    name = "lower-reduce-window"
    ops = ("stablehlo.reduce_window",)

    def rewrite(self, op: ir.OpView) -> Replacement:
        from irkit.kernels.windows import reduce_window

        require_plain_tensors(op)
        rank = op.results[0].type.rank
        names = ("window_dimensions", "window_strides", "base_dilations", "window_dilations")
        window, strides, base, dilations = (mlir.integers(op, name, [1] * rank) for name in names)
        padding = mlir.integers(op, "padding", [0, 0] * rank)
        operands, inits, types = list(op.inputs), list(op.init_values), list(op.results.types)
        return as_results(
            op, reduce_window(operands, inits, op.regions[0], window, strides, base, dilations, padding, types)
        )
