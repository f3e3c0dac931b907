"""The calls that tell XLA about memory, scheduling or fusion, and compute nothing of their own."""

from __future__ import annotations

from irkit.lowerings.site import Site, target_of
from irkit.mlir import ir


def allocate(site: Site) -> list[ir.Value]:
    site.expect(0, 1)
    return site.replacement([site.zeros(0)])


def drop(site: Site) -> list[ir.Value]:
    if site.call.result_types:
        raise site.refuse("has results, but this target has none")
    return []


def pin(site: Site) -> list[ir.Value]:
    """A buffer that is only unpinned again can stay a tensor."""
    if (len(site.call.operands), len(site.op.results)) != (1, 1):
        raise site.refuse("must have one operand and one result")
    (operand,), result = site.call.operands, site.op.results[0]
    if site.call.target == "Unpin":
        return site.replacement([operand])
    if any(target_of(use.owner) != "Unpin" for use in result.uses):
        raise site.refuse("makes a buffer that something other than 'Unpin' uses")
    return [operand]


def fused(site: Site) -> list[ir.Value]:
    operands = site.call.operands
    return site.replacement(site.computation([value.type for value in operands], site.call.result_types)(*operands))
