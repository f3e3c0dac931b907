"""Loops of a few steps, such as the five of threefry. Unrolled, their ops fuse with each other and their neighbours."""

from __future__ import annotations

from irkit import mlir
from irkit.analysis.loops import trip_count
from irkit.core import Replacement, inline_block, pattern
from irkit.mlir import ir

_MAX_STEPS = 8
_MAX_OPS = 600


@pattern("stablehlo.while")
def unroll_loops(op: ir.OpView) -> Replacement:
    """Unrolls each loop that has a short body and a small, fixed number of steps."""
    steps = trip_count(op.operation)
    if steps is None or steps > _MAX_STEPS:
        return None
    names = [inner.name for inner in mlir.walk(op)][:-1]
    # Repeating a loop or a kernel would cost more time to compile than it saves.
    if steps > 1 and (steps * len(names) > _MAX_OPS or any(name.rpartition(".")[2] in _HEAVY for name in names)):
        return None
    state = list(op.operands)
    for _ in range(steps):
        copy = op.operation.clone().operation
        state = inline_block(copy.regions[1].blocks[0], state)
        copy.erase()
    return state


_HEAVY = frozenset({"while", "custom_call", "sort", "top_k", "scatter", "fft", "dot_general", "convolution"})
