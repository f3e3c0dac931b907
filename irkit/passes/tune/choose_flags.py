"""IREE's flags for the work that irkit's kernels leave to it on a CPU. `irkit-compile --print-flags` shows them."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass

from irkit import flags
from irkit.core import Pass, Survey
from irkit.mlir import ir
from irkit.targets import capabilities_of

_GUESSED_SIZE = 128
_FEWEST_ELEMENTS = 1 << 14
"""In the largest operand of a product. Below this, packing costs more than it saves."""
# IREE has no tiled code for these, and falls back to scalar loops on packed data.
_WITHOUT_TILES = re.compile(r"x86[-_]64(-v2)?|nehalem|westmere|riscv64|sifive-.*|spacemit-.*")
_MOVING = frozenset(f"stablehlo.{name}" for name in ("constant", "reshape", "bitcast_convert", "return"))


@dataclass(frozen=True)
class ChooseFlags(Pass):
    """Chooses data tiling, im2col and the optimization level by the program's ops, shapes and types."""

    name = "choose-flags"

    targets: tuple[str, ...] = ("cpu",)

    def needed(self, survey: Survey) -> bool:
        return capabilities_of(self.targets).is_cpu

    def apply_surveyed(self, module: ir.Module, survey: Survey) -> bool:
        if chosen := self._choose(survey):
            texts = {name: ir.ArrayAttr.get([*map(ir.StringAttr.get, pair)]) for name, pair in chosen.items()}
            module.operation.attributes[flags.PROGRAM_ATTRIBUTE] = ir.DictAttr.get(texts)
        # No op has changed.
        return False

    def _choose(self, survey: Survey) -> dict[str, tuple[str, str]]:
        if not any(name.startswith(("stablehlo.", "linalg.")) for name in survey.names - _MOVING):
            return {"iree-opt-level": ("O1", "irkit's kernels do all the work, so IREE has nothing to fuse")}
        sums = [op for op in survey.ops("linalg.generic") if "reduction" in str(op.attributes["iterator_types"])]
        products = [op for op in survey.ops("stablehlo.dot_general") + sums if len(op.operands) > 1 and _is_large(op)]
        convolutions = [op for op in survey.ops("stablehlo.convolution") if _is_large(op)]
        elements = {str(value.type.element_type) for op in products + convolutions for value in op.operands}
        # Tiled bf16 is 36 times slower on a CPU with no instruction for it.
        if elements != {"f32"} or any(_WITHOUT_TILES.fullmatch(name.partition(":")[2]) for name in self.targets):
            return {}
        chosen = {"iree-opt-data-tiling": ("true", "large products of f32 are left to IREE")}
        # IREE's im2col fails on a symbolic size, which is what a convolution that is a `linalg.generic` has.
        if convolutions and not sums:
            chosen["iree-global-opt-use-im2col-for-convs"] = ("true", "large convolutions are left to IREE")
        # The evaluator fails on other types.
        if survey.element_types <= {"f32", "i32", "i1"} and not survey.has("flow.dispatch"):
            chosen["iree-opt-const-eval"] = ("true", "constant weights are packed when compiling")
        return chosen


def _is_large(op: ir.Operation) -> bool:
    shapes = (value.type.shape for value in op.operands)
    return any(math.prod(n if n >= 0 else _GUESSED_SIZE for n in shape) >= _FEWEST_ELEMENTS for shape in shapes)
