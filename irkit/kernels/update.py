"""`dynamic_update_slice` in the memory of its operand."""

from __future__ import annotations

from collections.abc import Sequence

from irkit.kernels.builder import INDEX, Kernel, dims, maximum, minimum
from irkit.mlir import ir
from irkit.targets import capabilities


def update_slice(operand: ir.Value, update: ir.Value, starts: Sequence[ir.Value]) -> ir.Value:
    """`starts` are i32, and are clamped so that the update fits."""
    shape, sizes = dims(operand), dims(update)
    with Kernel("update_slice", grid=sizes[:-1] if capabilities().is_cpu else sizes) as k:
        result, source = k.in_place(operand), k.input(update)
        spans = zip(starts, shape, sizes, strict=True)
        corner = [minimum(maximum(k.input(start)[()].astype(INDEX), 0), whole - part) for start, whole, part in spans]
        target = result[tuple(slice(start, None) for start in corner)]
        mine = (slice(None), *k.ids)
        given, window = source.unsqueeze()[mine], target.unsqueeze()[mine]
        for at in k.each(given, window):
            window[at] = given[at]
    return result.tensor
