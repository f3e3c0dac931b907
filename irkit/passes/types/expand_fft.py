"""Fourier transforms.

Form: `fft` of any kind, length and rank.
IREE: takes only one axis of f32, rejects most kinds, and is quadratic unless the length is a power of two.
Instead: a kernel for each axis, by Stockham's algorithm, and Bluestein's for large prime factors.
"""

from __future__ import annotations

from dataclasses import dataclass

from irkit import hlo, mlir
from irkit.core import Pattern, Replacement, refuse
from irkit.hlo.scalar_map import as_type
from irkit.mlir import enum, ir, stablehlo
from irkit.targets import targeting

_PARTS = ("stablehlo.real", "stablehlo.imag")


@dataclass(frozen=True)
class ExpandFft(Pattern):
    """Computes `fft` in O(n log n) for any length."""

    name = "expand-fft"
    ops = ("stablehlo.fft",)

    targets: tuple[str, ...] = ("cpu",)

    def rewrite(self, op: ir.OpView) -> Replacement:
        from irkit.kernels.fft import fft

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
        with targeting(self.targets):
            values = fft(kind, list(joined.operands) if joined else [op.operand], lengths, split=split)
        if not split:
            return as_type(values[0], result)
        for user in users:
            user.result.replace_all_uses_with(as_type(values[_PARTS.index(user.name)], user.result.type))
        return as_type(stablehlo.complex(*values), result)
