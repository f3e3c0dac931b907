"""A slice that may start between two vectors.

Form: a slice, of any kind, whose rows need not start at a whole vector, on SPIR-V.
IREE: reads it in vectors, and rounds the start down to a whole one.
Instead: a `linalg.generic` that reads each element.
"""

from __future__ import annotations

import math

from irkit import hlo, mlir
from irkit.core import Replacement, pattern
from irkit.iree_ops import tensors
from irkit.iree_ops.scalars import Index, Scalar
from irkit.mlir import ir

_VECTOR_BITS, _MIN_LANES = 128, 4


@pattern(
    "stablehlo.slice",
    "stablehlo.dynamic_slice",
    "tensor.extract_slice",
    targets=("vulkan",),
    when=lambda able: able.uses_spirv,
)
def gather_unaligned(op: ir.OpView) -> Replacement:
    """Reads a slice by elements if its start is not aligned."""
    operand, *given = op.operands
    whole, part = operand.type.shape, op.result.type.shape
    if 0 in part or all(size == 1 for size in part) or len(part) != len(whole):
        return None
    name = op.operation.name
    # A negative start is one that only the running program knows.
    if name == "stablehlo.dynamic_slice":
        known = [0 if size == bound else -1 for size, bound in zip(part, whole, strict=True)]
    else:
        known = mlir.integers(op, "start_indices" if name == "stablehlo.slice" else "static_offsets")
    lanes = max(_VECTOR_BITS // hlo.dtype(operand).bits, _MIN_LANES)
    factors = ([start, *whole[axis + 1 :]] for axis, start in enumerate(known))
    if all(math.prod(n for n in each if n >= 0) % lanes == 0 for each in factors):
        return None

    starts: list[Index] = [*known]
    sizes: list[Index] = [*part]
    steps: list[Index] = [1] * len(part)
    if name == "stablehlo.slice":
        steps = [*mlir.integers(op, "strides")]
    elif name == "stablehlo.dynamic_slice":
        starts = [tensors.start(start, bound - n) for start, bound, n in zip(given, whole, part, strict=True)]
    else:
        computed = map(Scalar, given)
        lists = (mlir.integers(op, f"static_{key}") for key in ("offsets", "sizes", "strides"))
        starts, sizes, steps = ([next(computed) if n < 0 else n for n in each] for each in lists)
    planes = [tensors.gather_slice(plane, starts, sizes, steps) for plane in tensors.planes(operand)]
    return tensors.from_planes(planes, [op.result.type])
