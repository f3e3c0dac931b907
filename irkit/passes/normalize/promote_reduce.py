"""Reductions in a wider type.

Form: a `reduce` whose combiner takes wider types than its operands have.
IREE: rejects it.
Instead: the operands are converted first.
"""

from __future__ import annotations

from irkit import hlo
from irkit.core import Replacement, pattern
from irkit.mlir import ir


@pattern("stablehlo.reduce")
def promote_reduce(op: ir.OpView) -> Replacement:
    """Converts the operands of a `reduce` to its combiner's types."""
    wanted = [result.type.element_type for result in op.results] * 2
    operands = list(op.operands)
    if all(operand.type.element_type == element for operand, element in zip(operands, wanted, strict=True)):
        return None
    for position, (operand, element) in enumerate(zip(operands, wanted, strict=True)):
        op.operands[position] = hlo.convert(operand, element)
    return op.results
