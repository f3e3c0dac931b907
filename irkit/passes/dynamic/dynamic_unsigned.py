"""Unsigned counters of symbolic size, as JAX's counters of random bits are.

Form: an unsigned `dynamic_iota`.
IREE: builds an invalid conversion.
Instead: the signless op, whose result is read as unsigned.
"""

from __future__ import annotations

from irkit import hlo
from irkit.core import Replacement, pattern
from irkit.mlir import ir, stablehlo


@pattern("stablehlo.dynamic_iota")
def dynamic_unsigned(op: ir.OpView) -> Replacement:
    """Makes an unsigned iota of symbolic size by way of a signless one."""
    if (dtype := hlo.dtype(op.result)).kind != "unsigned":
        return None
    signless = hlo.tensor_type(op.result.type.shape, f"i{dtype.bits}")
    return hlo.bitcast(stablehlo.dynamic_iota(signless, op.output_shape, op.iota_dimension), dtype.mlir)
