"""What the repairs that replace an op with a kernel share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from irkit import hlo
from irkit.core import Pattern, Survey, refuse
from irkit.mlir import ir, stablehlo
from irkit.targets import targeting

_LARGEST_INDEX = 2**31 - 1
_MOST_TENSORS = 28
"""A dispatch has 32 bindings, and a kernel takes a few for itself."""


@dataclass(frozen=True)
class ToKernel(Pattern):
    """A pattern that builds kernels."""

    targets: tuple[str, ...] = ()
    """With none, the kernels suit every target."""

    def apply_surveyed(self, module: ir.Module, survey: Survey) -> bool:

        with targeting(self.targets):
            return super().apply_surveyed(module, survey)


def require_plain_tensors(op: ir.OpView) -> None:
    if len(op.results) > 1 and len(op.operands) + len(op.results) > _MOST_TENSORS:
        raise refuse(op, f"has more than {_MOST_TENSORS} operands and results, which IREE cannot bind; split it")
    for value in (*op.operands, *op.results):
        try:
            hlo.dtype(value)
        except (AttributeError, KeyError):
            raise refuse(op, f"has the type {value.type}, which no kernel can hold") from None


def as_results(op: ir.OpView, values: Sequence[ir.Value]) -> list[ir.Value]:
    """The values under the types of the op's results, which may know more or less of their shapes."""
    return [
        value
        if value.type == result.type
        else stablehlo.dynamic_reshape(result.type, value, hlo.shape_value(hlo.shape(value)))
        for value, result in zip(values, op.results, strict=True)
    ]


def as_i32(indices: ir.Value) -> ir.Value:
    """Indices of any type as i32. One that does not fit stays out of range, on the same side."""
    dtype = hlo.dtype(indices)
    if dtype.bits >= 32 and dtype.mlir != "i32":
        indices = stablehlo.minimum(indices, hlo.full_like(indices, _LARGEST_INDEX))
        if dtype.kind == "signed":
            indices = stablehlo.maximum(indices, hlo.full_like(indices, -1))
    return hlo.convert(indices, "i32")
