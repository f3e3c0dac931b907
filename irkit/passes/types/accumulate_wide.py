"""Long sums of 16-bit floats.

Form: a matrix product, a convolution, or a sum or product by `reduce`, with an f16 or bf16 result.
IREE: rounds after every term, so that a long sum stops growing.
Instead: as in XLA, the sum is kept in f32 and rounded once.
"""

from __future__ import annotations

from dataclasses import dataclass

from irkit import hlo
from irkit.core import Pattern, Replacement, Survey
from irkit.hlo.retype import rebuilt, retype, retyped
from irkit.mlir import ir

_SINGLE = {"f16": "f32", "bf16": "f32"}


@dataclass(frozen=True)
class AccumulateWide(Pattern):
    """Accumulates products and sums of 16-bit floats in f32."""

    name = "accumulate-wide"
    ops = tuple(f"stablehlo.{name}" for name in ("dot", "dot_general", "convolution", "dynamic_conv", "reduce"))

    def needed(self, survey: Survey) -> bool:
        return super().needed(survey) and not survey.element_types.isdisjoint(_SINGLE)

    def rewrite(self, op: ir.OpView) -> Replacement:
        if len(op.results) != 1 or (own := hlo.element(op.results[0])) not in _SINGLE:
            return None
        operands = list(op.operands)
        if len(op.regions):
            block = op.regions[0].blocks[0]
            step, *others = (inner.operation for inner in block.operations)
            if step.name not in ("stablehlo.add", "stablehlo.multiply") or len(others) != 1:
                return None
            if set(step.operands) != set(block.arguments) or others[0].operands[0] != step.result:
                return None
            retype(step, _SINGLE)
            for argument in block.arguments:
                argument.set_type(step.result.type)
            operands = [hlo.convert(operand, "f32") for operand in operands]
        return hlo.convert(rebuilt(op, operands, [retyped(op.results[0].type, _SINGLE)]).result, own)
