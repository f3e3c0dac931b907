"""Arguments that are updated.

Form: an update in place, or a loop, that an argument may reach.
IREE: overwrites the caller's array.
Instead: each argument that is not donated stays in use to the end, so IREE copies it where it must.
"""

from __future__ import annotations

from dataclasses import dataclass

from irkit import mlir
from irkit.core import Pass, Survey
from irkit.mlir import ir
from irkit.passes.memory.donate_safely import donated

_IN_PLACE = ("stablehlo.dynamic_update_slice", "stablehlo.scatter", "stablehlo.while", "tensor.insert_slice")


@dataclass(frozen=True)
class ProtectArguments(Pass):
    """Keeps IREE from overwriting an argument that was not donated."""

    name = "protect-arguments"

    def needed(self, survey: Survey) -> bool:
        ties = (tie.value for op in survey.ops("flow.dispatch") for tie in op.attributes["tied_operands"])
        return survey.has(*_IN_PLACE) or any(tie >= 0 for tie in ties)

    def apply(self, module: ir.Module) -> None:
        from irkit.passes.memory._views import keep_alive

        for function in mlir.entry_points(module):
            block, given = function.regions[0].blocks[0], donated(function)
            with ir.InsertionPoint(mlir.terminator(block)), function.location:
                keep_alive(
                    [
                        a
                        for a in block.arguments
                        if a.arg_number not in given and isinstance(a.type, ir.RankedTensorType)
                    ]
                )
