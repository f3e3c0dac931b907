"""Broadcast of a symbolic size.

Form: `dynamic_broadcast_in_dim` from or to a symbolic size.
IREE: tests on the device whether that size is 1, and gives the test and the broadcast dispatches of their own.
Instead: a `linalg.generic`. In JAX's programs a symbolic size never expands; in others the test is made at run
time.
"""

from __future__ import annotations

from irkit.core import Replacement, pattern
from irkit.hlo.sizes import elements, has_dynamic_shapes
from irkit.iree_ops import tensors
from irkit.kernels.builder import minimum
from irkit.mlir import enclosing_module, integers, ir


@pattern("stablehlo.dynamic_broadcast_in_dim")
def dynamic_broadcast(op: ir.OpView) -> Replacement:
    """Lowers a broadcast from or to a symbolic size."""
    source, result = op.operand.type, op.result.type
    if not source.rank or not has_dynamic_shapes(op):
        return None

    axes = integers(op, "broadcast_dimensions")
    shape = tensors.fixed_by(result, [tensors.extent(n) for n in elements(op.output_dimensions)])
    expanding = {*integers(op, "known_expanding_dimensions"), *(i for i, n in enumerate(source.shape) if n == 1)}
    decided = expanding | {*integers(op, "known_nonexpanding_dimensions")}
    undecided = not _from_jax(op) and any(source.is_dynamic_dim(i) and i not in decided for i in range(source.rank))

    def broadcast(plane: ir.Value) -> ir.Value:
        element = plane.type.element_type
        if undecided:
            last = [n - 1 for n in tensors.dims(plane)]
            return tensors.generate(
                shape,
                [element],
                lambda at: [tensors.extract(plane, [minimum(at[a], n) for a, n in zip(axes, last, strict=True)])],
            )[0]
        loops, first = tensors.loop_axes(len(shape)), ir.AffineConstantExpr.get(0)
        position = [first if i in expanding else loops[axis] for i, axis in enumerate(axes)]
        return tensors.structured([(plane, position)], [tensors.empty(shape, element)], lambda given, _: given)[0]

    return tensors.from_planes([broadcast(plane) for plane in tensors.planes(op.operand)], [result])


def _from_jax(op: ir.OpView) -> bool:
    return "jax.uses_shape_polymorphism" in enclosing_module(op.operation).attributes
