"""Reads a tensor's memory as another type, with no dispatch, and as pairs."""

from __future__ import annotations

from collections.abc import Sequence

from irkit import hlo
from irkit.iree_ops import tensors
from irkit.iree_ops.scalars import Index, Scalar, select
from irkit.mlir import ir, stablehlo


def reinterpret(value: ir.Value, shape: Sequence[Index], element: hlo.Element) -> ir.Value:
    """The two must fill the same number of bytes."""
    wanted = hlo.element_type(element)
    stored = ir.IntegerType.get_signless(wanted.width) if isinstance(wanted, ir.IntegerType) else wanted
    source = tensors.signless(value)
    sizes, new_sizes = tensors.dynamic(tensors.extents(source)), tensors.dynamic(shape)
    op = ir.Operation.create(
        "flow.tensor.bitcast",
        [tensors.tensor_type(shape, stored)],
        [source, *sizes, *new_sizes],
        tensors.segments(1, len(sizes), len(new_sizes)),
    )
    return hlo.bitcast(op.result, wanted)


def half(value: ir.Value, which: int, element: ir.Type) -> ir.Value:
    """The first or the second half of each element."""
    shape, (plane,) = tensors.extents(value), tensors.plane_types(element)
    if 0 in value.type.shape:
        return hlo.bitcast(tensors.empty(shape, plane), element)
    pairs = reinterpret(value, [*shape, 2], plane)
    (part,) = tensors.generate(shape, [plane], lambda at: [tensors.extract(pairs, [*at, which])])
    return hlo.bitcast(part, element)


def join_halves(halves: Sequence[ir.Value], result: ir.RankedTensorType) -> ir.Value:
    planes = [tensors.signless(value) for value in halves]
    shape = tensors.fixed_by(result, tensors.extents(planes[0]))
    if 0 in result.shape and result.has_static_shape:
        return stablehlo.constant(ir.Attribute.parse(f"dense<> : {result}"))

    def either(given: list[ir.Value], _: list[ir.Value]) -> list[ir.Value]:
        axis = {"dim": ir.IntegerAttr.get(ir.IntegerType.get_signless(64), result.rank)}
        last = Scalar(ir.Operation.create("linalg.index", [ir.IndexType.get()], attributes=axis).result)
        return [select(last == 0, *map(Scalar, given)).value]

    inputs = [(plane, tensors.loop_axes(result.rank)) for plane in planes]
    (pairs,) = tensors.structured(inputs, [tensors.empty([*shape, 2], planes[0].type.element_type)], either)
    return reinterpret(pairs, shape, result.element_type)
