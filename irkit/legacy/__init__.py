"""Reads what older producers wrote."""

from __future__ import annotations

from irkit import mlir
from irkit.mlir import ir


def parse_text(text: str, name: str, context: ir.Context) -> ir.Module:
    return mlir.parse(text, name, context)


def upgrade(module: ir.Module) -> None:
    """Brings the ops of a module that has just been read to today's StableHLO."""
    if any(op.name.startswith("mhlo.") for op in mlir.walk(module)):
        mlir.run_passes(module, "hlo-legalize-to-stablehlo")
