"""Barriers on a symbolic size.

Form: `optimization_barrier`, which `jax.checkpoint` writes, on a tensor with a symbolic size.
IREE: forgets the size, and fails.
Instead: its own barrier, after which the size is stated again.
"""

from __future__ import annotations

from irkit.core import Replacement, pattern
from irkit.hlo.sizes import has_dynamic_shapes
from irkit.mlir import ir


@pattern("stablehlo.optimization_barrier")
def dynamic_barrier(op: ir.OpView) -> Replacement:
    """Lowers an `optimization_barrier` with a symbolic size."""
    if not has_dynamic_shapes(op):
        return None
    from irkit.iree_ops import tensors

    def hidden(value: ir.Value) -> ir.Value:
        if not isinstance(value.type, ir.RankedTensorType):
            return value
        return tensors.from_planes([*map(tensors.opaque, tensors.planes(value))], [value.type])[0]

    return [hidden(value) for value in op.operands]
