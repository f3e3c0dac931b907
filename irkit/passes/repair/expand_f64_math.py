"""Exponentials and logarithms in f64.

Form: `exponential`, `exponential_minus_one`, `log`, `log_plus_one`, `logistic` and `tanh` on f64.
IREE: calls a C library that its CPU artifacts do not link.
Instead: argument reduction and a series, in plain arithmetic.
"""

from __future__ import annotations

from dataclasses import dataclass

from irkit.core import Replacement, Survey
from irkit.mlir import ir
from irkit.passes.repair import _exponential
from irkit.passes.repair._scalar import Expansion, Library, element, expand_float

_FORMULAS = {
    "stablehlo.exponential": _exponential.exp,
    "stablehlo.exponential_minus_one": _exponential.expm1,
    "stablehlo.log": _exponential.log,
    "stablehlo.log_plus_one": _exponential.log1p,
    "stablehlo.logistic": _exponential.logistic,
    "stablehlo.tanh": _exponential.tanh,
}


@dataclass(frozen=True)
class ExpandF64Math(Expansion):
    """Computes exponentials and logarithms of f64 with no system library."""

    name = "expand-f64-math"
    ops = tuple(_FORMULAS)

    def needed(self, survey: Survey) -> bool:
        return super().needed(survey) and "f64" in survey.element_types

    def expand(self, op: ir.OpView, library: Library) -> Replacement:
        return expand_float(op, library, _FORMULAS[op.operation.name]) if element(op.result) == "f64" else None
