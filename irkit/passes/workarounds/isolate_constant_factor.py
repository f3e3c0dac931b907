"""Products with a constant factor in a shader.

Form: a matrix product or a convolution with an operand that may fold to one repeated number, on SPIR-V.
IREE: fills that operand in shared memory, and reads it before every thread has written.
Instead: a barrier, so that the operand is filled before the product starts.
"""

from __future__ import annotations

from dataclasses import dataclass

from irkit import mlir
from irkit.core import Pass, Replacement, Survey, rewrite_each
from irkit.mlir import ir, stablehlo
from irkit.passes.types._splitting import DOTS
from irkit.targets import capabilities_of


@dataclass(frozen=True)
class IsolateConstantFactor(Pass):
    """Keeps the making of a constant operand out of a product's shader."""

    name = "isolate-constant-factor"

    targets: tuple[str, ...] = ("vulkan",)

    def needed(self, survey: Survey) -> bool:
        return capabilities_of(self.targets).uses_spirv and survey.has(*DOTS)

    def apply_surveyed(self, module: ir.Module, survey: Survey) -> bool:
        # Any other argument may turn out to be a constant, once IREE has simplified a loop.
        varying = {value for function in mlir.entry_points(module) for value in function.regions[0].blocks[0].arguments}
        for op in survey.all_ops:
            if op.name not in ("func.call", "stablehlo.while") and not varying.isdisjoint(op.operands):
                varying.update(op.results)

        def isolate(op: ir.OpView) -> Replacement:
            positions = [position for position in (0, 1) if op.operands[position] not in varying]
            for position in positions:
                op.operands[position] = stablehlo.OptimizationBarrierOp([op.operands[position]]).results[0]
            return op.results if positions else None

        return rewrite_each(survey.ops(*DOTS), isolate)
