"""Reductions along a symbolic size, as in attention's softmax.

Form: a `reduce` along a symbolic size, whose result is broadcast again.
IREE: fuses it with the ops around it, and then wants a whole row on the stack.
Instead: a fusion barrier after it.
"""

from __future__ import annotations

from irkit.core import Replacement, pattern
from irkit.mlir import integers, ir


@pattern("stablehlo.reduce")
def dynamic_reduce(op: ir.OpView) -> Replacement:
    """Ends a dispatch after a reduction along a symbolic size."""
    if not any(map(op.operands[0].type.is_dynamic_dim, integers(op, "dimensions"))):
        return None
    from irkit.iree_ops.tensors import unfused

    return [unfused(result) for result in op.operation.clone().operation.results]
