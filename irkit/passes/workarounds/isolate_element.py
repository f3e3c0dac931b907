"""One element of a widened tensor.

Form: a slice of one element from the result of a conversion to a wider type.
IREE: repeats the conversion in the dispatch that uses the element, and then never finishes tiling that.
Instead: a fusion barrier keeps the element apart from its users.
"""

from __future__ import annotations

import math

from irkit import dtypes
from irkit.core import Replacement, pattern
from irkit.mlir import ir

_REACH = 64
"""How many ops before the slice are searched. IREE may have merged the conversion with its neighbours."""


@pattern("stablehlo.slice", "stablehlo.dynamic_slice")
def isolate_element(op: ir.OpView) -> Replacement:
    """Keeps IREE from fusing a widening conversion through a slice of one element."""
    if not op.result.type.has_static_shape or math.prod(op.result.type.shape) != 1 or not _is_widened(op.operands[0]):
        return None
    from irkit.iree_ops.tensors import unfused

    return unfused(op.operation.clone().operation.result)


def _bits(value: ir.Value) -> int:
    dtype = dtypes.BY_MLIR.get(str(getattr(value.type, "element_type", "")))
    return dtype.bits if dtype else 0


def _is_widened(value: ir.Value) -> bool:
    found = [value]
    for each in found:
        if not isinstance(each, ir.OpResult) or not (op := each.owner.operation).name.startswith("stablehlo."):
            continue
        if op.name == "stablehlo.convert" and _bits(op.operands[0]) < _bits(each):
            return True
        if len(found) < _REACH:
            found += (operand for operand in op.operands if operand not in found)
    return False
