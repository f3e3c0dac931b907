"""Updates of a slice.

Form: any `dynamic_update_slice`.
IREE: decides by itself when to write in place, and overwrites an argument; copies the whole tensor in each iteration of
a loop; rejects a symbolic size.
Instead: a kernel that writes the slice in place, so that every write is one that `--own-buffers` sees.
"""

from __future__ import annotations

from irkit.core import Replacement, pattern
from irkit.kernels.update import update_slice
from irkit.mlir import ir
from irkit.passes._kernel import as_i32, as_results, require_plain_tensors


@pattern("stablehlo.dynamic_update_slice", targets=())
def lower_update(op: ir.OpView) -> Replacement:
    """Lowers `dynamic_update_slice` to a kernel."""
    require_plain_tensors(op)
    if 0 in op.update.type.shape:
        return as_results(op, [op.operand])
    if op.operand.type.has_static_shape and op.operand.type == op.update.type:
        return op.update
    return as_results(op, [update_slice(op.operand, op.update, [as_i32(start) for start in op.start_indices])])
