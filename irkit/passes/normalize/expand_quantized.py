"""Quantized types.

Form: any op on `!quant.uniform`.
IREE: expands it after the repairs have run, into narrow integers and conversions that need them.
Instead: StableHLO's own expansion, made first.
"""

from __future__ import annotations

from irkit import mlir
from irkit.core import Survey, module_pass
from irkit.mlir import ir


@module_pass()
def expand_quantized(module: ir.Module, survey: Survey) -> bool:
    """Expands quantized ops to ordinary arithmetic."""
    if not any(element.startswith("!quant.") for element in survey.element_types):
        return False
    mlir.run_passes(module, "func.func(stablehlo-legalize-quant-to-math,chlo-legalize-to-stablehlo)")
    return True
