"""Lowers custom calls."""

from __future__ import annotations

from dataclasses import dataclass

from irkit.core import Pattern, Replacement, refuse
from irkit.mlir import ir


@dataclass(frozen=True)
class CustomCallLower(Pattern):
    """Lowers custom calls to code that runs on every target."""

    name = "custom-call-lower"
    ops = ("stablehlo.custom_call",)

    targets: tuple[str, ...] = ()

    def rewrite(self, op: ir.OpView) -> Replacement:
        raise refuse(op, "has no lowering")
