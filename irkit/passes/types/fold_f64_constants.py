"""Constants of f64 on a target without that type.

Form: an f64 constant that is converted at once, as JAX writes a Python number when 64-bit types are enabled.
IREE: rejects the type, although no f64 is needed when the program runs.
Instead: a constant of the other type.
"""

from __future__ import annotations

import numpy as np

from irkit import hlo
from irkit.core import Replacement, Survey, erase_unused, module_pass, rewrite_each
from irkit.mlir import ir, stablehlo

_COPIES = ("stablehlo.convert", "stablehlo.broadcast_in_dim", "stablehlo.reshape")


@module_pass(elements=["f64"], targets=("vulkan",), when=lambda able: not able.has_f64)
def fold_f64_constants(module: ir.Module, survey: Survey) -> None:
    """Converts f64 constants while compiling, for targets that lack f64."""
    rewrite_each(survey.ops("stablehlo.convert"), _fold)
    erase_unused(module, ["stablehlo.constant", *_COPIES])


def _fold(op: ir.OpView) -> Replacement:
    source, result = op.operand, op.result.type
    if hlo.element(source) != "f64" or not isinstance(result.element_type, ir.FloatType) or not result.has_static_shape:
        return None
    while isinstance(source, ir.OpResult) and source.owner.operation.name in _COPIES:
        source = source.owner.operands[0]
        if hlo.element(source) != "f64":
            return None
    values = hlo.constant_value(source)
    if values is None or not values.size or (source != op.operand and any(values.strides)):
        return None
    with np.errstate(over="ignore"):
        return stablehlo.constant(hlo.dense(values, result.element_type, result.shape))
