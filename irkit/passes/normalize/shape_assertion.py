"""Checks of symbolic sizes.

Form: JAX's custom call `shape_assertion`.
IREE: drops it, so arguments whose sizes do not match give garbage.
Instead: a `cf.assert`, which fails the call with JAX's message. IREE's messages are fixed text, so `?` stands for
each size that JAX would have filled in.
"""

from __future__ import annotations

import re

from irkit import hlo
from irkit.core import Replacement, pattern, refuse
from irkit.mlir import ir


@pattern("stablehlo.custom_call")
def shape_assertion(op: ir.OpView) -> Replacement:
    """Makes a failed `shape_assertion` an error at run time."""
    if op.call_target_name.value != "shape_assertion":
        return None
    if not len(op.operands) or op.operands[0].type != hlo.tensor_type([], "i1") or len(op.results):
        raise refuse(op, "must take a tensor<i1> first, and have no result")
    condition = op.operands[0]
    if (known := hlo.constant_value(condition)) is not None:
        if not known:
            raise refuse(op, f"fails: {failure(op)}")
        return []
    holds = ir.Operation.create("tensor.extract", [condition.type.element_type], [condition]).result
    ir.Operation.create("cf.assert", operands=[holds], attributes={"msg": ir.StringAttr.get(failure(op))})
    return []


def failure(op: ir.OpView) -> str:
    """JAX's message, with the sizes that are known filled in."""
    values = [hlo.constant_value(operand) for operand in list(op.operands)[1:]]
    known = {str(i): str(value) for i, value in enumerate(values) if value is not None}
    template = op.attributes["error_message"].value if "error_message" in op.attributes else "a shape assertion failed"
    return re.sub(r"\{(\d+)[^{}]*\}", lambda field: known.get(field[1], "?"), template)
