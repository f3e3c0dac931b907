"""Sums of truth values.

Form: `add`, a matrix product or a convolution on `i1`.
IREE: adds modulo two, so that true plus true is false; rejects the products on VMVX.
Instead: `or`, as specified, and for a product whether the count of true terms is above zero.
"""

from __future__ import annotations

from dataclasses import dataclass

from irkit import hlo
from irkit.core import Replacement
from irkit.hlo.retype import rebuilt, retyped
from irkit.hlo.scalar_map import Expansion, Library
from irkit.mlir import ir, stablehlo


@dataclass(frozen=True)
class AddBool(Expansion):
    """Adds truth values with `or`."""

    name = "add-bool"
    ops = tuple(f"stablehlo.{name}" for name in ("add", "dot", "dot_general", "convolution"))
    elements = ("i1",)

    def expand(self, op: ir.OpView, library: Library) -> Replacement:
        if op.operation.name == "stablehlo.add":
            return stablehlo.or_(*op.operands)
        operands = [hlo.convert(operand, "f32") for operand in op.operands]
        return hlo.compare("NE", rebuilt(op, operands, [retyped(op.result.type, {"i1": "f32"})]).result, 0)
