"""Loops that run on the host.

Form: a `while` with a value that only its condition reads, or with work before and after it that could be batched.
IREE: drops that value from the results and then crashes on the mismatch; or batches work across the loop, in a cycle.
Instead: a barrier after the loop uses the values that its condition reads.
"""

from __future__ import annotations

from irkit import hlo, mlir
from irkit.core import Replacement, pattern
from irkit.mlir import ir


@pattern("stablehlo.while")
def fence_loops(op: ir.OpView) -> Replacement:
    """Keeps a loop's results alive, and the work on its two sides apart."""
    condition, body = (region.blocks[0] for region in op.regions)
    yielded = mlir.terminator(body).operands
    tested = [
        result
        for result, seen, old, new in zip(op.results, condition.arguments, body.arguments, yielded, strict=True)
        if isinstance(result.type, ir.RankedTensorType) and any(True for _ in seen.uses) and new != old
    ]
    with ir.InsertionPoint.after(op.operation):
        for result in tested:
            dtype = hlo.dtype(result)
            value = hlo.bitcast(result, f"i{dtype.bits}") if dtype.kind == "unsigned" else result
            ir.Operation.create("util.optimization_barrier", [value.type], [value])
    return op.results if tested else None
