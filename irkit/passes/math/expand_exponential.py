"""Exponentials and logarithms.

Form: `exponential`, `exponential_minus_one`, `log`, `log_plus_one`, `logistic` and `tanh` on f64, and on SPIR-V.
IREE: calls a C library that its CPU artifacts do not link, or a driver's functions, which lose digits.
Instead: argument reduction and a series, in plain arithmetic.
"""

from __future__ import annotations

from dataclasses import dataclass

from irkit.core import Replacement, Survey
from irkit.hlo.scalar_map import Expansion, Library, element, expand_float
from irkit.mlir import ir
from irkit.numerics import exponential as _exponential
from irkit.targets import capabilities_of

_FORMULAS = {
    "stablehlo.exponential": _exponential.exp,
    "stablehlo.exponential_minus_one": _exponential.expm1,
    "stablehlo.log": _exponential.log,
    "stablehlo.log_plus_one": _exponential.log1p,
    "stablehlo.logistic": _exponential.logistic,
    "stablehlo.tanh": _exponential.tanh,
}


@dataclass(frozen=True)
class ExpandExponential(Expansion):
    """Computes exponentials and logarithms with no system library."""

    name = "expand-exponential"
    ops = tuple(_FORMULAS)

    targets: tuple[str, ...] = ("cpu",)

    def needed(self, survey: Survey) -> bool:
        return super().needed(survey) and (
            "f64" in survey.element_types or not capabilities_of(self.targets).has_accurate_exp
        )

    def expand(self, op: ir.OpView, library: Library) -> Replacement:
        if element(op.result) == "f64" or not capabilities_of(self.targets).has_accurate_exp:
            return expand_float(op, library, _FORMULAS[op.operation.name])
        return None
