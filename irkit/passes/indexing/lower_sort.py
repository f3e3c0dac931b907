"""Sort and top-k.

Form: any `sort` or `chlo.top_k`.
IREE: takes quadratic time, overflows its stack on a long row, and orders the ties of `top_k` differently.
Instead: a stable radix or merge sort, and for a small k one pass that keeps the best.
"""

from __future__ import annotations

from irkit import hlo
from irkit.core import Replacement, pattern, refuse
from irkit.kernels.sort import sort, top_k
from irkit.mlir import ir
from irkit.passes._kernel import as_results, require_plain_tensors


@pattern("stablehlo.sort", "chlo.top_k", targets=())
def lower_sort(op: ir.OpView) -> Replacement:
    """Lowers `sort` and `top_k` to kernels of the right complexity."""

    require_plain_tensors(op)
    if op.operation.name == "chlo.top_k":
        if hlo.dtype(op.operands[0]).kind == "complex":
            raise refuse(op, "is on complex numbers, which have no order")
        return as_results(op, top_k(op.operands[0], op.attributes["k"].value))
    axis = op.attributes["dimension"].value if "dimension" in op.attributes else -1
    return as_results(op, sort(list(op.operands), axis % op.operands[0].type.rank, op.regions[0]))
