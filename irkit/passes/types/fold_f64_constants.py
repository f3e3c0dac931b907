"""Constants of f64 on a target without that type.

Form: an f64 constant that is converted at once, as JAX writes a Python number when 64-bit types are enabled.
IREE: rejects the type, although no f64 is needed when the program runs.
Instead: a constant of the other type.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from irkit import hlo, mlir
from irkit.core import Pass, Replacement, Survey, rewrite_each
from irkit.hlo.scalar_map import element
from irkit.mlir import ir, stablehlo
from irkit.passes.types._splitting import erase_unused
from irkit.targets import capabilities_of

_COPIES = ("stablehlo.convert", "stablehlo.broadcast_in_dim", "stablehlo.reshape")


@dataclass(frozen=True)
class FoldF64Constants(Pass):
    """Converts f64 constants while compiling, for targets that lack f64."""

    name = "fold-f64-constants"

    targets: tuple[str, ...] = ("vulkan",)

    def needed(self, survey: Survey) -> bool:
        return not capabilities_of(self.targets).has_f64 and "f64" in survey.element_types

    def apply(self, module: ir.Module) -> None:
        rewrite_each(mlir.walk(module, "stablehlo.convert"), _fold)
        erase_unused(module, "stablehlo.constant", *_COPIES)


def _fold(op: ir.OpView) -> Replacement:
    source, result = op.operand, op.result.type
    if element(source) != "f64" or not isinstance(result.element_type, ir.FloatType) or not result.has_static_shape:
        return None
    while isinstance(source, ir.OpResult) and source.owner.operation.name in _COPIES:
        source = source.owner.operands[0]
        if element(source) != "f64":
            return None
    values = hlo.constant_value(source)
    if values is None or not values.size or (source != op.operand and any(values.strides)):
        return None
    with np.errstate(over="ignore"):
        given = values if any(values.strides) else values.flat[0]
        return stablehlo.constant(hlo.dense(given, result.element_type, result.shape))
