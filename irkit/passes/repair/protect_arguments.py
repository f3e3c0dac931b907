"""Arguments that are updated, and donation.

Form: an in-place op or a loop that an argument may reach; JAX's `tf.aliasing_output`.
IREE: overwrites the caller's array; writes a donated result while the argument is still being read.
Instead: each argument that is not donated stays in use to the end, so IREE copies it where it must. The marks of donation go.
"""

from __future__ import annotations

from dataclasses import dataclass

from irkit import mlir
from irkit.core import Pass, Survey
from irkit.mlir import ir
from irkit.passes.repair._memory import keep_alive

_DONATION = ("tf.aliasing_output", "jax.buffer_donor")
# Each may become an update of its operand's memory.
_IN_PLACE = (
    "stablehlo.dynamic_update_slice", "stablehlo.scatter", "stablehlo.sort", "stablehlo.while", "scf.while", "flow.dispatch",
    "tensor.insert_slice",
)  # fmt: skip


@dataclass(frozen=True)
class ProtectArguments(Pass):
    """Keeps IREE from overwriting an argument that was not donated, or a donated one too early."""

    name = "protect-arguments"

    def apply(self, module: ir.Module) -> bool:
        return self.apply_surveyed(module, Survey(module))

    def apply_surveyed(self, module: ir.Module, survey: Survey) -> bool:
        changed = False
        for function in mlir.entry_points(module):
            block = function.regions[0].blocks[0]
            donated = _take_donations(function)
            kept = [
                a for a in block.arguments if a.arg_number not in donated and isinstance(a.type, ir.RankedTensorType)
            ]
            changed |= bool(donated)
            if kept and survey.has(*_IN_PLACE):
                with ir.InsertionPoint(mlir.terminator(block)), function.location:
                    keep_alive(kept)
                changed = True
        return changed


def _take_donations(function: ir.OpView) -> set[int]:
    if "arg_attrs" not in function.attributes:
        return set()
    marks = [{entry.name: entry.attr for entry in each} for each in function.attributes["arg_attrs"]]
    donated = {number for number, each in enumerate(marks) if not each.keys().isdisjoint(_DONATION)}
    for each in marks:
        for name in _DONATION:
            each.pop(name, None)
    function.attributes["arg_attrs"] = ir.ArrayAttr.get([ir.DictAttr.get(each) for each in marks])
    return donated
