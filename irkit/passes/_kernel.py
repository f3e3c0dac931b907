"""What the repairs that replace an op with a kernel share."""

from __future__ import annotations

from collections.abc import Sequence

from irkit import hlo
from irkit.core import refuse
from irkit.mlir import ir

MAX_INDEX = 2**31 - 1


def require_plain_tensors(op: ir.OpView) -> None:
    for value in (*op.operands, *op.results):
        try:
            hlo.dtype(value)
        except (AttributeError, KeyError):
            raise refuse(op, f"has the type {value.type}, which no kernel can hold") from None


def as_results(op: ir.OpView, values: Sequence[ir.Value]) -> list[ir.Value]:
    """The values under the types of the op's results, which may know more or less of their shapes."""
    return list(map(hlo.cast, values, op.results.types))


def as_i32(indices: ir.Value) -> hlo.Array:
    """Indices of any type as i32. One that does not fit stays out of range, on the same side."""
    x = hlo.Array(indices)
    if x.dtype.bits >= 32 and x.dtype.mlir != "i32":
        x = x.minimum(MAX_INDEX).maximum(-1) if x.dtype.kind == "signed" else x.minimum(MAX_INDEX)
    return x.to("i32")
