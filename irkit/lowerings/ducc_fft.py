"""The calls by which jaxlib ran an FFT on the CPU until XLA had its own. Their first operand is a FlatBuffer."""

from __future__ import annotations

import struct
from typing import Any, NamedTuple

from irkit import hlo
from irkit.lowerings.site import Site
from irkit.mlir import ir, stablehlo


class _Schema(NamedTuple):
    """The number of operands, and the position of each field in the descriptor's table."""

    operands: int
    kind: int
    axes: int
    forward: int


_STATIC = _Schema(operands=2, kind=1, axes=5, forward=6)
TARGETS = {
    "pocketfft": _STATIC,
    "ducc_fft": _STATIC,
    "dynamic_ducc_fft": _Schema(operands=6, kind=2, axes=3, forward=4),
}

# By the descriptor's kind (complex to complex, complex to real, real to complex) and its direction.
_TYPES = {(0, True): "FFT", (0, False): "IFFT", (1, False): "IRFFT", (2, True): "RFFT"}


def _describe(raw: bytes, schema: _Schema) -> tuple[str, list[int]]:
    def read(code: str, at: int) -> Any:
        return struct.unpack_from(f"<{code}", raw, at)[0]

    table = read("I", 0)
    offsets = table - read("i", table)

    def place(field: int) -> int:
        """Zero for a field that has its default, which is zero too."""
        entry = 4 + 2 * field
        offset = read("H", offsets + entry) if entry < read("H", offsets) else 0
        return offset and table + offset

    kind, forward = (place(field) and read("B", place(field)) for field in (schema.kind, schema.forward))
    vector = place(schema.axes) + read("I", place(schema.axes))
    return _TYPES[kind, bool(forward)], list(struct.unpack_from(f"<{read('I', vector)}I", raw, vector + 4))


def lower(site: Site) -> list[ir.Value]:
    """The strides and the scale are not read: jaxlib wrote only row-major ones, and 1 / n for an inverse."""
    schema = TARGETS[site.call.target]
    site.expect(schema.operands, 1)
    descriptor, operand, result = (
        hlo.constant_value(site.call.operands[0]),
        site.call.operands[1],
        site.call.result_types[0],
    )
    if descriptor is None:
        raise site.refuse("computes its descriptor, which must be a constant")
    try:
        kind, axes = _describe(descriptor.tobytes(), schema)
    except (struct.error, KeyError):
        raise site.refuse("has a first operand that is not the descriptor of an FFT") from None
    rank = operand.type.rank
    if not 1 <= len(axes) <= 3 or axes != list(range(rank - len(axes), rank)) or result.rank != rank:
        raise site.refuse(f"transforms the axes {axes} of {operand.type}, not its last one, two or three")
    signal = result if kind == "IRFFT" else operand.type
    if any(map(signal.is_dynamic_dim, axes)):
        raise site.refuse("transforms an axis of symbolic length")
    lengths = [signal.shape[axis] for axis in axes]
    spectrum = [*signal.shape[:-1], lengths[-1] // 2 + 1] if "RFFT" in kind else signal.shape
    is_real = isinstance(signal.element_type, ir.FloatType)
    element = ir.ComplexType.get(signal.element_type) if is_real else signal.element_type
    other = operand.type if kind == "IRFFT" else result
    if is_real != ("RFFT" in kind) or not hlo.compatible(other, ir.RankedTensorType.get(spectrum, element)):
        raise site.refuse(f"is an {kind}, which cannot map {operand.type} to {result}")
    return site.replacement([stablehlo.fft(operand, stablehlo.FftTypeAttr.get(kind), lengths)])
