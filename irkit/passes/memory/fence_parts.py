"""Parts of a tensor that are computed before a host loop.

Form: a `concatenate` or an update after a loop or a branch, with a part from before it.
IREE: computes the part in its final place, for which it moves the loop above the values that the loop uses.
Instead: a barrier makes IREE copy the part.
"""

from __future__ import annotations

from dataclasses import dataclass

from irkit import hlo
from irkit.core import Pass, Survey
from irkit.mlir import ir

_CONTROL = ("stablehlo.while", "stablehlo.case", "stablehlo.if")
# Which operands are parts.
_JOINS = {
    "stablehlo.concatenate": slice(None),
    "stablehlo.dynamic_update_slice": slice(1, 2),
    "tensor.insert_slice": slice(1),
}


@dataclass(frozen=True)
class FenceParts(Pass):
    """Keeps IREE from moving a loop in order to compute part of a tensor in place."""

    name = "fence-parts"

    def needed(self, survey: Survey) -> bool:
        return survey.has(*_CONTROL) and survey.has(*_JOINS)

    def apply_surveyed(self, module: ir.Module, survey: Survey) -> bool:
        from irkit.iree_ops.tensors import opaque, signless

        changed = False
        with_loop: set[ir.Block] = set()
        for op in survey.ops(*_CONTROL, *_JOINS):
            if op.name in _CONTROL:
                with_loop.add(op.block)
            elif op.block in with_loop:
                for position, part in list(enumerate(op.operands))[_JOINS[op.name]]:
                    # A part that is made after the loop may be no more than a view of one from before it.
                    if isinstance(part, ir.OpResult) and part.owner.operation.name not in _CONTROL:
                        with ir.InsertionPoint(op), op.location:
                            op.operands[position] = hlo.bitcast(opaque(signless(part)), part.type.element_type)
                        changed = True
        return changed
