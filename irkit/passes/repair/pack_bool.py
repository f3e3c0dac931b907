"""Truth values at the interface of a shader.

Form: an argument or result of `i1`, on SPIR-V.
IREE: accesses bytes through whole words, and so loses those of a last, partial word.
Instead: whole words, in a padded copy where the size needs one.
"""

from __future__ import annotations

from dataclasses import dataclass

from irkit import hlo, mlir
from irkit.core import Pass, Survey
from irkit.mlir import ir
from irkit.passes.repair._scalar import element
from irkit.passes.repair._traits import SPIRV, any_of


@dataclass(frozen=True)
class PackBool(Pass):
    """Reads and writes boolean arguments and results in whole words."""

    name = "pack-bool"

    targets: tuple[str, ...] = ("vulkan",)

    def needed(self, survey: Survey) -> bool:
        return any_of(self.targets, *SPIRV) and "i1" in survey.element_types

    def apply(self, module: ir.Module) -> None:
        from irkit.passes.repair._packing import pack, unpack

        for function in mlir.entry_points(module):
            block = function.regions[0].blocks[0]
            end = mlir.terminator(block)
            for position, result in enumerate(end.operands):
                if element(result) == "i1":
                    with end.location, ir.InsertionPoint(end):
                        end.operands[position] = pack(hlo.convert(result, "i32"), result.type.element_type, 32)
            for argument in block.arguments:
                uses = [(use.owner, use.operand_number) for use in argument.uses]
                if element(argument) == "i1" and uses:
                    with function.location, ir.InsertionPoint.at_block_begin(block):
                        value = hlo.compare("NE", unpack(argument, 32), 0)
                    for user, position in uses:
                        user.operands[position] = value
