"""Loops and branches that run on the host.

Form: a `while`, `case` or `if` that is not part of a kernel.
IREE: frees memory that a loop or a branch has passed on, and copies a scan's whole output in every iteration.
Instead: `scf` ops that pass counted buffers, of which a loop owns those that it updates. Counters stay on the host.
"""

from __future__ import annotations

from irkit.core import Replacement, pattern
from irkit.mlir import ir


@pattern("stablehlo.while", "stablehlo.case", "stablehlo.if")
def host_control_flow(op: ir.OpView) -> Replacement:
    """Passes buffers, and not tensors, through the host's loops and branches."""
    in_scalar_region = op.operation.parent.name not in (
        "func.func",
        "stablehlo.while",
        "stablehlo.case",
        "stablehlo.if",
    )
    if in_scalar_region or not all(isinstance(of, ir.RankedTensorType) for of in op.results.types):
        return None
    from irkit.passes.memory._host_flow import Loop, branch

    return Loop(op.operation).lower() if op.operation.name == "stablehlo.while" else branch(op.operation)
