"""Reads what older producers wrote, and prints what older consumers read."""

from __future__ import annotations

from irkit import mlir
from irkit.legacy.calls import upgrade_calls
from irkit.legacy.reader import modernize
from irkit.mlir import ir


def parse_text(text: str, name: str, context: ir.Context) -> ir.Module:
    return mlir.parse(modernize(text, name), name, context)


def upgrade(module: ir.Module) -> None:
    """Brings the ops of a module that has just been read to today's StableHLO."""
    ops = mlir.walk(module)
    if any(op.name.startswith("mhlo.") for op in ops):
        from irkit.legacy.mhlo import to_stablehlo

        to_stablehlo(module)
        ops = mlir.walk(module)
    upgrade_calls([op for op in ops if op.name == "stablehlo.custom_call"])
