"""Quantized types.

Form: any op on `!quant.uniform`.
IREE: expands it after the repairs have run, into narrow integers and conversions that need them.
Instead: StableHLO's own expansion, made first.
"""

from __future__ import annotations

from dataclasses import dataclass

from irkit import mlir
from irkit.core import Pass, Survey
from irkit.mlir import ir


@dataclass(frozen=True)
class ExpandQuantized(Pass):
    """Expands quantized ops to ordinary arithmetic."""

    name = "expand-quantized"

    def needed(self, survey: Survey) -> bool:
        return any(element.startswith("!quant.") for element in survey.element_types)

    def apply(self, module: ir.Module) -> None:
        mlir.run_passes(module, "func.func(stablehlo-legalize-quant-to-math,chlo-legalize-to-stablehlo)")
