"""Sums of predicates.

Form: `add`, a dot or a convolution on `i1`.
IREE: adds modulo two, so that true plus true is false; rejects the last two on VMVX.
Instead: `or`, as specified, and for the others whether the count of true terms is above zero.
"""

from __future__ import annotations

from irkit import hlo
from irkit.analysis import traits
from irkit.core import Replacement, pattern
from irkit.hlo.retype import rebuilt, retyped
from irkit.mlir import ir, stablehlo


@pattern("stablehlo.add", "stablehlo.dot", *traits.CONTRACTIONS, elements=["i1"])
def add_bool(op: ir.OpView) -> Replacement:
    """Adds predicates with `or`."""
    if hlo.element(op.result) != "i1":
        return None
    if op.operation.name == "stablehlo.add":
        return stablehlo.or_(*op.operands)
    operands = [hlo.convert(operand, "f32") for operand in op.operands]
    return hlo.compare("NE", rebuilt(op, operands, [retyped(op.result.type, {"i1": "f32"})]).result, 0)
