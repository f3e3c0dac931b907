"""Long sums of 16-bit floats.

Form: a dot, a convolution, or a reduction that adds or multiplies, with an f16 or bf16 result.
IREE: rounds after every term, so that a long sum stops growing.
Instead: as in XLA, the sum is kept in f32 and rounded once.
"""

from __future__ import annotations

from irkit import hlo
from irkit.analysis.traits import CONTRACTIONS, ELEMENTWISE, stablehlo_ops
from irkit.core import Replacement, pattern
from irkit.hlo.retype import rebuilt, retype, retyped
from irkit.mlir import ir

_SINGLE = {"f16": "f32", "bf16": "f32"}
_ACCUMULATING = stablehlo_ops("add multiply")
_WIDENABLE = ELEMENTWISE - stablehlo_ops("convert reduce_precision")


@pattern(*CONTRACTIONS, "stablehlo.dot", "stablehlo.reduce", "stablehlo.reduce_window", elements=_SINGLE)
def accumulate_wide(op: ir.OpView) -> Replacement:
    """Accumulates dots and reductions of 16-bit floats in f32."""
    types, operands = [retyped(result.type, _SINGLE) for result in op.results], list(op.operands)
    if types == list(op.results.types):
        return None
    if len(op.regions):
        block = op.regions[0].blocks[0]
        *steps, end = (inner.operation for inner in block.operations)
        own, names = {*block.arguments, *(x for step in steps for x in step.results)}, {step.name for step in steps}
        is_closed = all(own.issuperset(step.operands) for step in (*steps, end))
        if names.isdisjoint(_ACCUMULATING) or names - _WIDENABLE or not is_closed:
            return None
        for step in steps:
            retype(step, _SINGLE)
        for argument in block.arguments:
            argument.set_type(retyped(argument.type, _SINGLE))
        operands = [hlo.convert(x, retyped(x.type, _SINGLE).element_type) for x in operands]
    wide = rebuilt(op, operands, types).results
    return [hlo.convert(x, result.type.element_type) for x, result in zip(wide, op.results, strict=True)]
