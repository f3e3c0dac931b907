"""The gradient of batch normalisation.

Form: `batch_norm_grad`.
IREE: rejects it.
Instead: the formula of the specification.
"""

from __future__ import annotations

from irkit import hlo
from irkit.core import Replacement, pattern
from irkit.hlo import Array
from irkit.mlir import ir


@pattern("stablehlo.batch_norm_grad")
def expand_batch_norm_grad(op: ir.OpView) -> Replacement:
    """Computes `batch_norm_grad` with sums and elementwise ops."""
    own, feature = hlo.dtype(op.operands[0]), op.feature_index.value
    wide = f"f{max(own.bits, 32)}"
    x, scale, mean, variance, gradient = (Array(operand).to(wide) for operand in op.operands)
    shape = hlo.shape(x)
    others = [axis for axis in range(len(shape)) if axis != feature]

    def spread(row: Array) -> Array:
        return hlo.spread(row, x, [feature])

    count = hlo.convert(hlo.size_value(hlo.product([shape[axis] for axis in others])), wide)
    inverse = (variance + op.epsilon.value).apply("rsqrt")
    normal = (x - spread(mean)) * spread(inverse)
    by_scale, by_offset = hlo.reduce(gradient * normal, others), hlo.reduce(gradient, others)
    correction = (spread(by_offset) + normal * spread(by_scale)) / count
    return [y.to(own.mlir) for y in (spread(scale * inverse) * (gradient - correction), by_scale, by_offset)]
