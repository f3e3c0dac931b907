"""Dots with a constant operand in a shader.

Form: a dot or a convolution with an operand that may fold to one repeated number, on SPIR-V.
IREE: for RDNA3 at least, fills that operand in shared memory, and reads it before every thread has written.
Instead: a fusion barrier, so that the operand is filled before the dot starts.
"""

from __future__ import annotations

from irkit import mlir
from irkit.analysis.traits import CONTRACTIONS
from irkit.core import Replacement, Survey, module_pass, rewrite_each
from irkit.mlir import ir


@module_pass(*CONTRACTIONS, targets=("vulkan",), when=lambda able: able.uses_spirv)
def isolate_constant_factor(module: ir.Module, survey: Survey) -> bool:
    """Keeps the making of a constant operand out of a dot's shader."""
    from irkit.iree_ops.tensors import unfused

    # Any other argument may turn out to be a constant, once IREE has simplified a loop.
    varying = {value for function in mlir.entry_points(module) for value in function.regions[0].blocks[0].arguments}
    for op in survey.all_ops:
        if op.name not in ("func.call", "stablehlo.while") and not varying.isdisjoint(op.operands):
            varying.update(op.results)

    def isolate(op: ir.OpView) -> Replacement:
        positions = [position for position in (0, 1) if op.operands[position] not in varying]
        for position in positions:
            op.operands[position] = unfused(op.operands[position])
        return op.results if positions else None

    return rewrite_each(survey.ops(*CONTRACTIONS), isolate)
