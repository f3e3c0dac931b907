"""Only element types that the targets compute with. The others remain in memory, at arguments, results and kernels."""

from irkit.analysis.traits import CONTRACTIONS, CORE, SOURCES, stablehlo_ops
from irkit.core import Rule, Stage
from irkit.dtypes import BY_MLIR, DType
from irkit.mlir import ir
from irkit.targets import capabilities

# What may still name a type that nothing computes with.
_STORING = SOURCES | stablehlo_ops("bitcast_convert complex convert imag real return")


def _dtypes(op: ir.Operation) -> list[DType]:
    elements = (str(getattr(value.type, "element_type", "")) for value in (*op.results, *op.operands))
    return [BY_MLIR[element] for element in elements if element in BY_MLIR]


def _is_real(op: ir.Operation) -> bool:
    return all(dtype.kind != "complex" for dtype in _dtypes(op))


def _is_wide(op: ir.Operation) -> bool:
    least = {"float": 16, "signed": 8, "unsigned": 8} if capabilities().has_short_types else {}
    return all(dtype.kind == "bool" or dtype.bits >= least.get(dtype.kind, 32) for dtype in _dtypes(op))


def _adds_numbers(op: ir.Operation) -> bool:
    return _dtypes(op)[0].kind != "bool"


def _accumulates_wide(op: ir.Operation) -> bool:
    return _dtypes(op)[0].mlir not in ("f16", "bf16")


STAGE = Stage(
    "types",
    (
        "fold-f64-constants",
        "split-complex",
        # Its kernels take the two parts as they are.
        "expand-fft",
        "empty-product",
        "trim-convolution",
        "add-bool",
        "accumulate-wide",
        # The conversions that later passes make are in range.
        "saturate-convert",
        "widen-types",
        "round-bf16",
        "expand-integer",
        "split-int64",
    ),
    (
        Rule("no op computes with complex numbers", "split-complex", CORE - _STORING, _is_real),
        Rule("Fourier transforms are in kernels", "expand-fft", stablehlo_ops("fft")),
        Rule("no op computes with a type too narrow for the targets", "widen-types", CORE - _STORING, _is_wide),
        Rule("no op adds predicates", "add-bool", CONTRACTIONS | stablehlo_ops("add"), _adds_numbers),
        Rule("dots and convolutions sum in 32 bits or more", "accumulate-wide", CONTRACTIONS, _accumulates_wide),
    ),
)
