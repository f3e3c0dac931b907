"""Lowers custom calls, and the two ops of linear algebra that IREE lacks, for IREE or for a platform of XLA."""

from __future__ import annotations

from dataclasses import dataclass

from irkit.core import Pattern, Replacement
from irkit.errors import UsageError
from irkit.mlir import ir
from irkit.targets import resolve_all

_DESTINATIONS = ("iree", "cpu", "cuda", "rocm")


@dataclass(frozen=True)
class CustomCallLower(Pattern):
    """Lowers custom calls to code that runs on every target, or to the calls of one platform."""

    name = "custom-call-lower"
    ops = ("stablehlo.custom_call", "stablehlo.cholesky", "stablehlo.triangular_solve")

    to: str = "iree"
    """`iree` for kernels; `cpu`, `cuda` or `rocm` for the calls that JAX writes for that platform."""
    targets: tuple[str, ...] = ()
    """IREE's targets that the kernels are tuned for. With none, they compile for all."""

    def __post_init__(self) -> None:
        if self.to not in _DESTINATIONS:
            raise UsageError(f"--{self.name} lowers to one of {', '.join(_DESTINATIONS)}, not to '{self.to}'")
        if self.targets:
            resolve_all(self.targets)

    def rewrite(self, op: ir.OpView) -> Replacement:
        from irkit import lowerings
        from irkit.kernels.builder import tuned_for

        with tuned_for(self.targets):
            return lowerings.lower(op, self.to)
