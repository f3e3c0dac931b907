"""Sums of truth values.

Form: `add` on `i1`.
IREE: adds modulo two, so that true plus true is false.
Instead: `or`, as specified.
"""

from __future__ import annotations

from irkit.core import Replacement, pattern
from irkit.mlir import ir, stablehlo


@pattern("stablehlo.add")
def add_bool(op: ir.OpView) -> Replacement:
    """Adds truth values with `or`."""
    element = op.result.type.element_type
    return stablehlo.or_(*op.operands) if isinstance(element, ir.IntegerType) and element.width == 1 else None
