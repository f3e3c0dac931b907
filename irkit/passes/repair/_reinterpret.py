"""Reads a tensor's memory as another type, with no dispatch."""

from __future__ import annotations

from collections.abc import Sequence

from irkit import hlo
from irkit.kernels import tensors
from irkit.kernels.builder import Index
from irkit.mlir import ir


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
