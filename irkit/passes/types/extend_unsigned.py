"""Products of unsigned integers in a wider type.

Form: a matrix product or a convolution of unsigned integers or truth values, widened before it or by it.
IREE: moves the conversion into the product, and there extends the sign: 200 becomes -56.
Instead: the conversion stays outside, behind a bitcast that changes nothing.
"""

from __future__ import annotations

from irkit import hlo
from irkit.core import Replacement, pattern
from irkit.mlir import ir, stablehlo

# IREE may fold these away, and then sees what is behind them.
_TRANSPARENT = frozenset(f"stablehlo.{name}" for name in ("convert", "reshape", "transpose", "broadcast_in_dim"))


def _is_narrow_unsigned(value: ir.Value, bits: int) -> bool:
    while True:
        element = value.type.element_type
        if isinstance(element, ir.IntegerType) and element.width < bits and (element.is_unsigned or element.width == 1):
            return True
        if not isinstance(value, ir.OpResult) or value.owner.operation.name not in _TRANSPARENT:
            return False
        value = value.owner.operands[0]


@pattern("stablehlo.dot", "stablehlo.dot_general", "stablehlo.convolution")
def extend_unsigned(op: ir.OpView) -> Replacement:
    """Keeps the widening of unsigned operands out of products."""
    result = op.result.type.element_type
    if not isinstance(result, ir.IntegerType | ir.FloatType):
        return None
    if not any(_is_narrow_unsigned(operand, result.width) for operand in op.operands):
        return None
    for position, operand in enumerate(list(op.operands)):
        wide = hlo.convert(operand, result)
        op.operands[position] = stablehlo.bitcast_convert(wide.type, wide)
    return op.results
