"""Exponentials and logarithms.

Form: `exponential`, `exponential_minus_one`, `log`, `log_plus_one`, `logistic` and `tanh` on f64, and on SPIR-V.
IREE: calls a C library that its CPU artifacts do not link, or a driver's functions, which lose digits.
Instead: argument reduction and a series, in plain arithmetic.
"""

from __future__ import annotations

from irkit import hlo
from irkit.core import Replacement, pattern
from irkit.hlo.scalar_map import expand_float
from irkit.mlir import ir
from irkit.numerics import exponential
from irkit.targets import capabilities

_FORMULAS = {
    "stablehlo.exponential": exponential.exp,
    "stablehlo.exponential_minus_one": exponential.expm1,
    "stablehlo.log": exponential.log,
    "stablehlo.log_plus_one": exponential.log1p,
    "stablehlo.logistic": exponential.logistic,
    "stablehlo.tanh": exponential.tanh,
}


@pattern(*_FORMULAS, targets=("cpu",))
def expand_exponential(op: ir.OpView) -> Replacement:
    """Computes exponentials and logarithms with no system library."""
    if hlo.element(op.result) == "f64" or not capabilities().has_accurate_exp:
        return expand_float(op, _FORMULAS[op.operation.name])
    return None
