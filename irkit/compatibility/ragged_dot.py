"""Expands `chlo.ragged_dot` to one masked `dot_general`.

Upstream's expansion guesses the kind of the ragged dimension from ranks, and unrolls the groups.
"""

from __future__ import annotations

import re

from irkit import hlo
from irkit.core import Replacement, refuse
from irkit.mlir import ir, stablehlo


def expand_ragged_dot(op: ir.OpView) -> Replacement:
    lhs, rhs, sizes = op.operands
    if not all(value.type.has_static_shape for value in op.operands):
        raise refuse(op, "has a dynamic shape, and its expansion for an old consumer needs static ones")
    fields = dict(re.findall(r"(\w+)_dimensions = \[(.*?)\]", str(op.attributes["ragged_dot_dimension_numbers"])))

    def axes(field: str) -> list[int]:
        return [int(axis) for axis in re.findall(r"\d+", fields.get(field, ""))]

    (ragged,), lhs_batch, lhs_contracting = axes("lhs_ragged"), axes("lhs_batching"), axes("lhs_contracting")
    rhs_contracting = axes("rhs_contracting")
    result = op.result.type
    if ragged not in lhs_batch:  # Groups of a batch dimension change nothing.
        free = [axis for axis in range(lhs.type.rank) if axis not in lhs_batch + lhs_contracting]
        peers = lhs_contracting if ragged in lhs_contracting else free
        lhs = _by_group(lhs, sizes, ragged, lhs_batch + peers[: peers.index(ragged)])
        lhs_batch, lhs_contracting = [a + 1 for a in lhs_batch], [a + 1 for a in lhs_contracting]
        if peers is free:
            lhs_contracting, rhs_contracting = [0, *lhs_contracting], axes("rhs_group") + rhs_contracting
    # With a ragged contraction each group has a result. `dot_general` puts that axis after the batch's.
    order = list(range(result.rank))
    if ragged in axes("lhs_contracting"):
        order.insert(len(lhs_batch), order.pop(0))
    numbers = stablehlo.DotDimensionNumbers.get(lhs_batch, axes("rhs_batching"), lhs_contracting, rhs_contracting)
    precision = None
    if "precision_config" in op.attributes:
        names = re.findall(r"precision (\w+)", str(op.attributes["precision_config"]))
        precision = ir.ArrayAttr.get([stablehlo.PrecisionAttr.get(name) for name in names])
    product_type = hlo.tensor_type([result.shape[axis] for axis in order], result.element_type)
    product = stablehlo.dot_general(product_type, lhs, rhs, numbers, precision_config=precision)
    return hlo.transpose(product, [order.index(axis) for axis in range(result.rank)])


def _by_group(lhs: ir.Value, sizes: ir.Value, ragged: int, leading: list[int]) -> ir.Value:
    """A copy of `lhs` for each group along a new first axis, zero outside that group.

    `leading` are the axes of `lhs` along which the sizes may differ.
    """
    sizes = hlo.convert(sizes, "i32")
    last, groups = sizes.type.rank - 1, sizes.type.shape[-1]
    up_to = hlo.convert(hlo.compare("LE", hlo.iota([groups] * 2, 0), hlo.iota([groups] * 2, 1)), "i32")
    ends = stablehlo.dot_general(sizes.type, sizes, up_to, stablehlo.DotDimensionNumbers.get([], [], [last], [0]))
    shape = [groups, *lhs.type.shape]
    placed = [axis + 1 for axis in leading[:last]] + [0]

    def spread(bounds: ir.Value) -> ir.Value:
        return hlo.broadcast(
            hlo.transpose(bounds, sorted(range(last + 1), key=placed.__getitem__)), shape, sorted(placed)
        )

    position = hlo.Array(hlo.iota(shape, ragged + 1))
    inside = (position >= spread(hlo.Array(ends) - sizes)) & (position < spread(ends))
    return hlo.where(inside, hlo.broadcast(lhs, shape, range(1, len(shape))), 0)
