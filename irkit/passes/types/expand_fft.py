"""Fourier transforms.

Form: `fft` of any kind, length and rank.
IREE: takes only one axis of f32, rejects most kinds, and is quadratic unless the length is a power of two.
Instead: a kernel for each axis, by Stockham's algorithm, and Bluestein's for large prime factors.
"""

from __future__ import annotations

from irkit import hlo, mlir
from irkit.core import Replacement, pattern, refuse
from irkit.kernels.fft import fft
from irkit.mlir import enum, ir, stablehlo

_PARTS = ("stablehlo.real", "stablehlo.imag")


@pattern("stablehlo.fft", targets=("cpu",))
def expand_fft(op: ir.OpView) -> Replacement:
    """Computes `fft` in O(n log n) for any length."""

    lengths, kind, result = mlir.integers(op, "fft_length"), enum(op, "fft_type"), op.result.type
    first = result.rank - len(lengths)
    if any(op.operand.type.is_dynamic_dim(axis) for axis in range(first, result.rank)):
        raise refuse(op, "has a symbolic length; only the batch may be symbolic")
    if 0 in lengths or 0 in op.operand.type.shape:
        return hlo.full([*hlo.shape(op.operand)[:first], *result.shape[first:]], 0, result.element_type)
    # The kernels read and write the parts apart wherever the program holds them so.
    joined = mlir.producer(op.operand, "stablehlo.complex")
    users = [use.owner.operation for use in op.result.uses]
    split = kind != "IRFFT" and all(user.name in _PARTS for user in users)
    values = fft(kind, list(joined.operands) if joined else [op.operand], lengths, split=split)
    if not split:
        return hlo.cast(values[0], result)
    for user in users:
        user.result.replace_all_uses_with(hlo.cast(values[_PARTS.index(user.name)], user.result.type))
    return hlo.cast(stablehlo.complex(*values), result)
