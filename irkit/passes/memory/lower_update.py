"""Updates of a slice in a loop, from the same tensor, or with a symbolic size.

Form: `dynamic_update_slice` of what a host loop carries, with a slice of its own operand, or with a symbolic size.
IREE: copies the whole tensor in each iteration, so that a scan takes quadratic time; reads that slice in the dispatch
that overwrites it; rejects a symbolic size.
Instead: a kernel that writes the slice in place.
"""

from __future__ import annotations

from irkit import hlo
from irkit.core import Replacement, pattern
from irkit.kernels.update import update_slice
from irkit.mlir import ir
from irkit.passes._kernel import as_i32, as_results, require_plain_tensors


@pattern("stablehlo.dynamic_update_slice", targets=())
def lower_update(op: ir.OpView) -> Replacement:
    """Lowers `dynamic_update_slice` to a kernel where IREE would copy or refuse."""

    require_plain_tensors(op)
    if op.operand.type.has_static_shape and op.update.type.has_static_shape:
        if op.operand.type == op.update.type or 0 in op.update.type.shape:
            return op.operand if 0 in op.update.type.shape else op.update
        if op.operation.parent.name != "stablehlo.while" and not hlo.may_share_memory(op.operand, op.update):
            return None
    return as_results(op, [update_slice(op.operand, op.update, [as_i32(start) for start in op.start_indices])])
