"""IREE cannot compile a call inside a comparator or a combiner, nor see through one to a symbolic size.

JAX passes each dimension variable down to its functions as a tensor, and a composite hides its decomposition
from the other repairs. Programs with any of these are inlined; the others are left to IREE's own inliner.
"""

from __future__ import annotations

from dataclasses import dataclass

from irkit import mlir
from irkit.core import Pass, Survey
from irkit.mlir import ir
from irkit.passes.repair._sizes import has_symbolic_sizes

_MAY_HOLD_CALLS = frozenset({"func.func", "stablehlo.while", "stablehlo.if", "stablehlo.case"})


@dataclass(frozen=True)
class InlineCalls(Pass):
    """Inlines a program that has composites, symbolic sizes, or calls in scalar regions."""

    name = "inline-calls"

    def needed(self, survey: Survey) -> bool:
        calls = survey.ops("func.call")
        if survey.has("stablehlo.composite") or (calls and has_symbolic_sizes(survey)):
            return True
        return any(call.parent.name not in _MAY_HOLD_CALLS for call in calls)

    def apply(self, module: ir.Module) -> None:
        inline(module)


def inline(module: ir.Module) -> None:
    mlir.run_passes(module, "func.func(stablehlo-legalize-composite-to-call),inline{default-pipeline=},symbol-dce")
