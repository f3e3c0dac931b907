"""Unsigned integers that are made of symbolic sizes, as JAX's counters of random bits are.

Form: an unsigned `dynamic_iota`; a size that is converted to an unsigned type.
IREE: builds an invalid conversion.
Instead: the signless op, whose result is read as unsigned.
"""

from __future__ import annotations

from dataclasses import dataclass

from irkit import hlo
from irkit.core import Pattern, Replacement, Survey
from irkit.mlir import ir, stablehlo


@dataclass(frozen=True)
class DynamicUnsigned(Pattern):
    """Makes unsigned integers from symbolic sizes by way of signless ones."""

    name = "dynamic-unsigned"
    ops = ("stablehlo.dynamic_iota", "stablehlo.convert")

    def needed(self, survey: Survey) -> bool:
        return survey.has("stablehlo.dynamic_iota", "stablehlo.get_dimension_size")

    def rewrite(self, op: ir.OpView) -> Replacement:
        element = op.result.type.element_type
        if not isinstance(element, ir.IntegerType) or not element.is_unsigned:
            return None
        signless = ir.RankedTensorType.get(op.result.type.shape, ir.IntegerType.get_signless(element.width))
        if isinstance(op, stablehlo.DynamicIotaOp):
            return hlo.bitcast(stablehlo.dynamic_iota(signless, op.output_shape, op.iota_dimension), element)
        if signless.rank > 1 or not signless.has_static_shape or hlo.dtype(op.operand).kind not in ("signed", "bool"):
            return None
        return hlo.bitcast(hlo.convert(op.operand, signless.element_type), element)
