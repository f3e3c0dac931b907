"""IREE's flags for the work that irkit's kernels leave to it on a CPU. `irkit-compile --print-flags` shows them."""

from __future__ import annotations

import math

from irkit import flags
from irkit.analysis.traits import stablehlo_ops
from irkit.core import Survey, module_pass
from irkit.mlir import ir
from irkit.targets import capabilities

_GUESSED_SIZE = 128
_MIN_ELEMENTS = 1 << 14
"""In the largest operand of a dot. Below this, packing costs more than it saves."""
_MOVING = stablehlo_ops("constant reshape bitcast_convert return")


@module_pass(targets=("cpu",), when=lambda able: able.is_cpu)
def choose_flags(module: ir.Module, survey: Survey) -> bool:
    """Chooses data tiling, im2col and the optimization level by the program's ops, shapes and types."""
    if chosen := _choose(survey):
        texts = {name: ir.ArrayAttr.get([*map(ir.StringAttr.get, pair)]) for name, pair in chosen.items()}
        module.operation.attributes[flags.PROGRAM_ATTRIBUTE] = ir.DictAttr.get(texts)
    # No op has changed.
    return False


def _choose(survey: Survey) -> dict[str, tuple[str, str]]:
    if not any(name.startswith(("stablehlo.", "linalg.")) for name in survey.names - _MOVING):
        return {"iree-opt-level": ("O1", "irkit's kernels do all the work, so IREE has nothing to fuse")}
    sums = [op for op in survey.ops("linalg.generic") if "reduction" in str(op.attributes["iterator_types"])]
    dots = [op for op in survey.ops("stablehlo.dot_general") + sums if len(op.operands) > 1 and _is_large(op)]
    convolutions = [op for op in survey.ops("stablehlo.convolution") if _is_large(op)]
    elements = {str(value.type.element_type) for op in dots + convolutions for value in op.operands}
    # Tiled bf16 is 36 times slower on a CPU with no instruction for it.
    if elements != {"f32"} or not capabilities().has_data_tiling:
        return {}
    chosen = {"iree-opt-data-tiling": ("true", "large matmuls of f32 are left to IREE")}
    # IREE's im2col fails on a symbolic size, which is what a convolution that is a `linalg.generic` has.
    if convolutions and not sums:
        chosen["iree-global-opt-use-im2col-for-convs"] = ("true", "large convolutions are left to IREE")
    # The evaluator fails on other types.
    if survey.element_types <= {"f32", "i32", "i1"} and not survey.has("flow.dispatch"):
        chosen["iree-opt-const-eval"] = ("true", "constant weights are packed when compiling")
    return chosen


ChooseFlags = choose_flags


def _is_large(op: ir.Operation) -> bool:
    shapes = (value.type.shape for value in op.operands)
    return any(math.prod(n if n >= 0 else _GUESSED_SIZE for n in shape) >= _MIN_ELEMENTS for shape in shapes)
