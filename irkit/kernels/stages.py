"""Spreads one large factorization over the cores, as a few dispatches of one kernel.

The matrix is cut into blocks. In stage s every later block, each in a work item of its own, takes the update that block
s - 1 causes, and the item of block s goes on to factor it. So the serial part runs beside the updates.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from irkit.kernels import blas
from irkit.kernels.builder import Index, Scalar, const, machine
from irkit.mlir import ir

SMALLEST = 320
"""For a smaller matrix the barriers between the stages cost what the other cores save."""
_MOST_BLOCKS = 16


def cut(size: Index) -> tuple[int, int] | None:
    """The number of blocks and the size of each but the last, or None if the matrix is better left whole."""
    if not machine().vector_bits or not isinstance(size, int) or size < SMALLEST:
        return None
    width = max(4, -(-size // (_MOST_BLOCKS * blas.PANEL))) * blas.PANEL
    return -(-size // width), width


def repeat(count: int, stage: Callable[..., Sequence[ir.Value]], *state: ir.Value) -> list[ir.Value]:
    """Runs `state = stage(s, *state)` for each s below `count`. `stage` is one kernel that works on them in place.

    It is built once, and its dispatch copied: a loop on the host would wait for the device in each trip.
    """
    number: Scalar = const(0, "i32")
    results = list(stage(number, *state))
    first = results[0].owner.operation
    positions = [result.result_number for result in results]
    for index in range(1, count):
        replacements = {number.value: const(index, "i32").value, **dict(zip(state, results, strict=True))}
        dispatch = first.clone()
        for position, operand in enumerate(first.operands):
            dispatch.operands[position] = replacements.get(operand, operand)
        results = [dispatch.results[position] for position in positions]
    return results
