"""No access outside a tensor, and no op for which IREE takes quadratic time."""

from irkit.analysis.traits import stablehlo_ops
from irkit.core import Rule, Stage
from irkit.mlir import ir
from irkit.targets import capabilities


def _has_i32_starts(op: ir.Operation) -> bool:
    return op.result.type.rank > 0 and str(op.operands[-1].type.element_type) == "i32"


STAGE = Stage(
    "indexing",
    (
        "clamp-indices",
        "lower-scatter",
        "lower-sort",
        "lower-reduce-window",
        "lower-select-and-scatter",
    ),
    (
        Rule(
            "start indices are i32",
            "clamp-indices",
            stablehlo_ops("dynamic_slice dynamic_update_slice"),
            _has_i32_starts,
        ),
        Rule("scatters are in kernels", "lower-scatter", stablehlo_ops("scatter")),
        Rule("sorts are in kernels", "lower-sort", stablehlo_ops("sort") | {"chlo.top_k"}),
        Rule(
            "windows are in kernels, but for pooling on a GPU",
            "lower-reduce-window",
            stablehlo_ops("reduce_window"),
            lambda _: capabilities().is_gpu,
        ),
        Rule("the gradient of pooling is in a kernel", "lower-select-and-scatter", stablehlo_ops("select_and_scatter")),
    ),
)
