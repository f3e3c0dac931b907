"""Complex tensors in memory.

Form: `complex`, `real` and `imag`, which `--split-complex` leaves at arguments, results and kernels.
IREE: cannot load or store a complex number outside the CPU, and crashes on a `complex<f64>` that it has folded.
Instead: the same memory as reals, with a last axis of two.
"""

from __future__ import annotations

from irkit import hlo
from irkit.core import Replacement, pattern
from irkit.mlir import ir
from irkit.passes.repair._scalar import as_type


@pattern("stablehlo.complex", "stablehlo.real", "stablehlo.imag")
def view_complex(op: ir.OpView) -> Replacement:
    """Takes complex tensors apart, and joins them, as pairs of reals."""
    from irkit.passes.repair._reinterpret import half, join_halves

    name, operand, result = op.operation.name, op.operands[0], op.result.type
    if name == "stablehlo.complex":
        return join_halves(list(op.operands), result)
    if hlo.dtype(operand).kind != "complex":
        return operand if name == "stablehlo.real" else hlo.full_like(operand, 0)
    return as_type(half(operand, int(name == "stablehlo.imag"), result.element_type), result)
