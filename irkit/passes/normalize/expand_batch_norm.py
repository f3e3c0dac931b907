"""Batch normalisation.

Form: `batch_norm_training`, `batch_norm_inference` and `batch_norm_grad`.
IREE: rejects the gradient, and expands the others after the repairs have run, into sums that lose digits.
Instead: the formulas of the specification, in at least 32 bits.
"""

from __future__ import annotations

from irkit import hlo
from irkit.analysis.traits import BATCH_NORMS
from irkit.core import Replacement, pattern
from irkit.hlo import Array
from irkit.mlir import ir


@pattern(*BATCH_NORMS)
def expand_batch_norm(op: ir.OpView) -> Replacement:
    """Computes batch normalisation and its gradient with sums and elementwise ops."""
    own, feature, kind = hlo.dtype(op.operands[0]), op.feature_index.value, op.operation.name.rpartition("_")[2]
    x, scale, *rest = (Array(operand).to(f"f{max(own.bits, 32)}") for operand in op.operands)
    others = [axis for axis in range(x.type.rank) if axis != feature]

    def spread(row: Array) -> Array:
        return hlo.spread(row, x, [feature])

    def average(total: Array) -> Array:
        return total / hlo.convert(hlo.size_value(hlo.product([hlo.size(x, axis) for axis in others])), x.dtype.mlir)

    mean = average(hlo.reduce(x, others)) if kind == "training" else rest[kind == "inference"]
    centred = x - spread(mean)
    variance = average(hlo.reduce(centred * centred, others)) if kind == "training" else rest[1 + (kind == "inference")]
    inverse = (variance + op.epsilon.value).apply("rsqrt")
    normal = centred * spread(inverse)
    if kind == "grad":
        by_scale, by_offset = hlo.reduce(rest[2] * normal, others), hlo.reduce(rest[2], others)
        correction = spread(average(by_offset)) + normal * spread(average(by_scale))
        results = [spread(scale * inverse) * (rest[2] - correction), by_scale, by_offset]
    else:
        results = [normal * spread(scale) + spread(rest[0]), mean, variance]
    return [hlo.cast(y.to(own.mlir), of) for y, of in zip(results, op.results.types, strict=False)]
