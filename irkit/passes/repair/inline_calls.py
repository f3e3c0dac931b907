"""Calls and composites.

Form: `func.call` and `composite`.
IREE: cannot compile a call inside a comparator or a combiner, nor see through one to a symbolic size.
Instead: the callee's body, in which the other repairs then find the constants and sizes of each call.
"""

from __future__ import annotations

from dataclasses import dataclass

from irkit import mlir
from irkit.core import Pass, Survey
from irkit.mlir import ir


@dataclass(frozen=True)
class InlineCalls(Pass):
    """Inlines all calls and composites."""

    name = "inline-calls"

    def needed(self, survey: Survey) -> bool:
        return survey.has("func.call", "stablehlo.composite")

    def apply(self, module: ir.Module) -> None:
        inline(module)


def inline(module: ir.Module) -> None:
    mlir.run_passes(module, "func.func(stablehlo-legalize-composite-to-call),inline{default-pipeline=},symbol-dce")
