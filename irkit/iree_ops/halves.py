"""Takes the elements of a tensor apart in halves, and joins them."""

from __future__ import annotations

from collections.abc import Sequence

from irkit import hlo
from irkit.iree_ops import tensors
from irkit.iree_ops.scalars import Scalar, select
from irkit.iree_ops.tensors import reinterpret
from irkit.mlir import ir


def half(value: ir.Value, which: int, element: ir.Type) -> ir.Value:
    """The first or the second half of each element."""
    shape, (plane,) = tensors.dims(value), tensors.plane_types(element)
    if 0 in value.type.shape:
        return hlo.bitcast(tensors.empty(shape, plane), element)
    pairs = reinterpret(value, [*shape, 2], plane)
    (part,) = tensors.generate(shape, [plane], lambda at: [tensors.extract(pairs, [*at, which])])
    return hlo.bitcast(part, element)


def join_halves(halves: Sequence[ir.Value], result: ir.RankedTensorType) -> ir.Value:
    planes = [tensors.signless(value) for value in halves]
    shape = tensors.fixed_by(result, tensors.dims(planes[0]))
    if 0 in result.shape and result.has_static_shape:
        return hlo.full(result.shape, 0, result.element_type)

    def either(given: list[ir.Value], _: list[ir.Value]) -> list[ir.Value]:
        return [select(tensors.loop_index(result.rank) == 0, *map(Scalar, given)).value]

    inputs = [(plane, tensors.loop_axes(result.rank)) for plane in planes]
    (pairs,) = tensors.structured(inputs, [tensors.empty([*shape, 2], planes[0].type.element_type)], either)
    return reinterpret(pairs, shape, result.element_type)
