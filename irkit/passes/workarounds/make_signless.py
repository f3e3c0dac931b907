"""Unsigned integers, whose sign IREE drops before it has converted every op.

Form: `reverse`, `dynamic_iota` and `get_dimension_size` on an unsigned type; a dot or a convolution of
unsigned integers or predicates that are widened before it or by it.
IREE: rejects the first three; moves the widening into the dot, and there extends the sign: 200 becomes -56.
Instead: the same op on signless integers, between bitcasts. The widening stays outside, behind one.

Upstream's `stablehlo-convert-to-signless` is no help: it retypes every op, and so makes an unsigned division signed.
"""

from __future__ import annotations

from irkit import hlo
from irkit.analysis.traits import CONTRACTIONS, stablehlo_ops
from irkit.core import Replacement, pattern
from irkit.hlo.retype import rebuilt
from irkit.iree_ops.tensors import plane_types, signless
from irkit.mlir import defining_op, ir, stablehlo

# IREE may fold these away, and then sees what is behind them.
_TRANSPARENT = stablehlo_ops("broadcast_in_dim convert reshape transpose")


@pattern(*CONTRACTIONS, *stablehlo_ops("dot dynamic_iota get_dimension_size reverse"))
def make_signless(op: ir.OpView) -> Replacement:
    """Gives signless integers to the ops that IREE gets wrong on unsigned ones."""
    name, result = op.operation.name, op.result.type
    if name in CONTRACTIONS or name == "stablehlo.dot":
        return _widen_outside(op)
    if name == "stablehlo.reverse" and not len(op.dimensions):
        return op.operand
    if not any(hlo.element(value).startswith("ui") for value in (op.result, *op.operands)):
        return None
    own = hlo.tensor_type(result.shape, *plane_types(result.element_type))
    return hlo.bitcast(rebuilt(op, list(map(signless, op.operands)), [own]).result, result.element_type)


def _widen_outside(op: ir.OpView) -> Replacement:
    result, operands = op.result.type.element_type, list(op.operands)[:2]
    if not any(_is_narrow_unsigned(x, getattr(result, "width", 0)) for x in operands):
        return None
    for position, operand in enumerate(operands):
        wide = hlo.convert(operand, result)
        op.operands[position] = stablehlo.bitcast_convert(wide.type, wide)
    return op.results


def _is_narrow_unsigned(value: ir.Value, bits: int) -> bool:
    element, op = value.type.element_type, defining_op(value)
    if isinstance(element, ir.IntegerType) and element.width < bits and (element.is_unsigned or element.width == 1):
        return True
    return op is not None and op.operation.name in _TRANSPARENT and _is_narrow_unsigned(op.operands[0], bits)
