"""A released function that irkit no longer uses: its own passes ask `irkit.analysis.aliases`."""

from __future__ import annotations

import math

from irkit.hlo.types import dtype
from irkit.mlir import ir

_VIEWS = frozenset({
    "stablehlo.slice", "stablehlo.dynamic_slice", "stablehlo.reshape", "stablehlo.broadcast_in_dim",
    "stablehlo.bitcast_convert", "tensor.extract_slice", "tensor.cast", "flow.tensor.reshape",
})  # fmt: skip


def may_share_memory(first: ir.Value, second: ir.Value) -> bool:
    """Whether the two may be views of one tensor. Any two of one size may be, once equal ops have been merged."""

    def sizes(value: ir.Value) -> set[int | None]:
        """In bits, of the value and of each that it is a view of; None for a symbolic one."""
        of = value.type
        if not isinstance(of, ir.RankedTensorType):
            return set()
        found = {math.prod(of.shape) * dtype(value).bits if of.has_static_shape else None}
        is_view = isinstance(value, ir.OpResult) and value.owner.operation.name in _VIEWS
        # A number that is broadcast takes new memory.
        if is_view and not (value.owner.operation.name.endswith("in_dim") and not value.owner.operands[0].type.rank):
            found |= sizes(value.owner.operands[0])
        return found

    ours, theirs = sizes(first), sizes(second)
    return bool(ours & theirs) or (bool(theirs) and None in ours | theirs and second.type.rank > 0)
