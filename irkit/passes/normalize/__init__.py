"""One spelling for each computation: a flat function on one device, in the core ops of StableHLO."""

from irkit.analysis.traits import PLACEMENT, stablehlo_ops
from irkit.core import Rule, Stage
from irkit.mlir import ir


def _keeps_types(op: ir.Operation) -> bool:
    return all(x.type.element_type == y.type.element_type for x, y in zip(op.operands, op.results, strict=False))


STAGE = Stage(
    "normalize",
    (
        # Recursion would never let the passes after this one, or IREE, finish.
        "check-program",
        # The other platforms' branches go before their calls can be refused.
        "fix-platform",
        "remove-sharding",
        "inline-calls",
        "shape-assertion",
        "flatten-tuples",
        "expand-quantized",
        # On request. IREE's own demotion does not reach into kernels, so they must be built for f32.
        "demote-f64",
        # It knows JAX's loop over pivots, which must not be unrolled yet.
        "custom-call-lower",
        "unroll-loops",
        "hoist-invariants",
        "expand-chlo",
        "expand-rng",
        "expand-batch-norm-grad",
        "promote-reduce",
    ),
    (
        Rule("no op is about devices", "remove-sharding", PLACEMENT - stablehlo_ops("cross-replica-sum")),
        Rule("no composite remains", "inline-calls", stablehlo_ops("composite")),
        Rule("no op is quantized", "expand-quantized", stablehlo_ops("uniform_dequantize uniform_quantize")),
        Rule("linear algebra is in kernels", "custom-call-lower", stablehlo_ops("cholesky triangular_solve")),
        Rule("random numbers come from kernels", "expand-rng", stablehlo_ops("rng rng_bit_generator")),
        Rule("a reduce has the types of its operands", "promote-reduce", stablehlo_ops("reduce"), _keeps_types),
    ),
)
