"""Work in a loop that is the same in every iteration, such as the conversion or the transpose of a weight."""

from __future__ import annotations

from irkit import mlir
from irkit.core import Replacement, pattern
from irkit.mlir import ir

_EFFECTS = frozenset(
    f"stablehlo.{name}"
    for name in ("custom_call", "rng", "infeed", "outfeed", "send", "recv", "optimization_barrier", "return")
)
# A loop that runs no step must not wait for one of these, nor for ever.
_CONTROL = frozenset({"stablehlo.while", "stablehlo.case", "stablehlo.if"})


@pattern("stablehlo.while")
def hoist_invariants(op: ir.OpView) -> Replacement:
    """Moves the ops of a loop that depend on nothing that it changes to before it."""
    blocks = [region.blocks[0] for region in op.regions]
    yielded, changed = list(mlir.terminator(blocks[1]).operands), False
    for slot, initial in enumerate(op.operands):
        if yielded[slot] == blocks[1].arguments[slot] and initial.type == yielded[slot].type:
            for block in blocks:
                changed |= any(use.owner.operation.name != "stablehlo.return" for use in block.arguments[slot].uses)
                block.arguments[slot].replace_all_uses_with(initial)
            mlir.terminator(blocks[1]).operands[slot] = blocks[1].arguments[slot]
    for block in blocks:
        varying = set(block.arguments)
        for inner in [inner.operation for inner in block.operations]:
            is_pure = inner.name.startswith(("stablehlo.", "chlo.")) and inner.name not in _EFFECTS | _CONTROL
            if is_pure and varying.isdisjoint(value for each in mlir.walk(inner) for value in each.operands):
                inner.move_before(op.operation)
                changed = True
            else:
                varying.update(inner.results)
    return op.results if changed else None
