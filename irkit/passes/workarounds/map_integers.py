"""Integers of symbolic size that may be compared with, or taken from, themselves.

Form: `compare` or `subtract` of integers, with a symbolic size.
IREE: once it finds that the operands are equal, folds the op to a constant, which cannot have such a size.
Instead: the op is in a `map`, where it folds to a scalar.
"""

from __future__ import annotations

from irkit import hlo
from irkit.core import Replacement, pattern
from irkit.hlo.regions import map_elements, scalar_types
from irkit.hlo.retype import rebuilt
from irkit.mlir import ir


def may_fold(op: ir.Operation | ir.OpView) -> bool:
    return not op.result.type.has_static_shape and isinstance(op.operands[0].type.element_type, ir.IntegerType)


@pattern("stablehlo.compare", "stablehlo.subtract")
def map_integers(op: ir.OpView) -> Replacement:
    """Compares and subtracts integers of symbolic size element by element."""
    if not may_fold(op):
        return None
    mapped = map_elements(list(op.operands), lambda *x: rebuilt(op, x, scalar_types(op.results)).result)
    return hlo.cast(mapped, op.result.type)
