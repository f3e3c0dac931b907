"""Concatenation with a symbolic size.

Form: `concatenate` with a symbolic size.
IREE: tests each element's source in turn, or fails to compile.
Instead: the operands are inserted one after another in an empty tensor, as IREE does where the sizes are fixed.
"""

from __future__ import annotations

from irkit.core import Replacement, pattern
from irkit.hlo.sizes import has_dynamic_shapes
from irkit.iree_ops import tensors
from irkit.kernels.builder import Index
from irkit.mlir import ir


@pattern("stablehlo.concatenate")
def dynamic_concatenate(op: ir.OpView) -> Replacement:
    """Lowers a concatenation with a symbolic size."""
    if not has_dynamic_shapes(op):
        return None

    axis = op.dimension.value
    operands = [value for value in op.operands if value.type.shape[axis]] or [op.operands[0]]
    starts: list[Index] = [0]
    for value in operands:
        starts.append(starts[-1] + tensors.dims(value)[axis])
    shape = tensors.dims(operands[0])
    shape[axis] = starts.pop()
    shape = tensors.fixed_by(op.result.type, shape)
    joined = []
    for parts in zip(*map(tensors.planes, operands), strict=True):
        whole = tensors.empty(shape, parts[0].type.element_type)
        for part, start in zip(parts, starts, strict=True):
            whole = tensors.insert_slice(part, whole, [start if i == axis else 0 for i in range(len(shape))])
        joined.append(whole)
    return tensors.from_planes(joined, [op.result.type])
