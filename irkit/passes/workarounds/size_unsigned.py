"""Symbolic sizes of unsigned tensors.

Form: `get_dimension_size` on an unsigned type.
IREE: rejects it.
Instead: the size of the same bits, read as signed.
"""

from __future__ import annotations

from irkit import hlo
from irkit.core import Replacement, pattern
from irkit.mlir import ir


@pattern("stablehlo.get_dimension_size")
def size_unsigned(op: ir.OpView) -> Replacement:
    """Takes the size of an unsigned tensor from a signed one."""
    element = op.operand.type.element_type
    if not isinstance(element, ir.IntegerType) or not element.is_unsigned:
        return None
    op.operands[0] = hlo.bitcast(op.operand, f"i{element.width}")
    return op.results
