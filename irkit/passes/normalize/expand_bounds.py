"""Bounded sizes.

Form: `set_dimension_size`.
IREE: drops the elements past the new size, which XLA keeps, so that a size which grows again shows garbage.
Instead: a slice where the size was fixed, which only shrinks. A size that is set again is refused.
"""

from __future__ import annotations

from irkit import hlo
from irkit.core import Replacement, Survey, module_pass, refuse, rewrite_each
from irkit.hlo.retype import defined_by
from irkit.mlir import ir


@module_pass("stablehlo.set_dimension_size")
def expand_bounds(module: ir.Module, survey: Survey) -> None:
    """Makes bounded sizes symbolic ones."""
    for op in survey.all_ops:
        for value in defined_by(op):
            value.set_type(_unbounded(value.type))
        if op.name == "func.func":
            old = op.attributes["function_type"].value
            sides = ([*map(_unbounded, side)] for side in (old.inputs, old.results))
            op.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(*sides))
    rewrite_each(survey.ops("stablehlo.set_dimension_size"), _slice)


def _unbounded(of: ir.Type) -> ir.Type:
    return ir.RankedTensorType.get(of.shape, of.element_type) if isinstance(of, ir.RankedTensorType) else of


def _slice(op: ir.OpView) -> Replacement:
    axis = op.dimension.value
    if op.operand.type.is_dynamic_dim(axis):
        raise refuse(op, "sets a size that is not fixed, and could uncover elements that are gone; slice instead")
    size = hlo.Array(op.size).maximum(0).minimum(op.operand.type.shape[axis])
    return hlo.cast(hlo.section(op.operand, axis, 0, size), op.result.type)
