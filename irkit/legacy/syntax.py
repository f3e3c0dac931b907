"""What the reader and the printer of old text share: the attributes that changed form, and a little lexing."""

from __future__ import annotations

import re

_CONVOLUTION = ("window_strides", "lhs_dilation", "rhs_dilation", "window_reversal")

# StableHLO moved its lists of sizes from `dense<…> : tensor<Nxi64>` to `array<i64: …>` in two waves.
FIRST_WAVE = {
    "stablehlo.broadcast": ("broadcast_sizes",),
    "stablehlo.dynamic_slice": ("slice_sizes",),
    "stablehlo.fft": ("fft_length",),
    "stablehlo.pad": ("edge_padding_low", "edge_padding_high", "interior_padding"),
    "stablehlo.reverse": ("dimensions",),
    "stablehlo.slice": ("start_indices", "limit_indices", "strides"),
    "stablehlo.transpose": ("permutation",),
}
SECOND_WAVE = {
    "stablehlo.broadcast_in_dim": ("broadcast_dimensions",),
    "stablehlo.convolution": _CONVOLUTION,
    "stablehlo.dynamic_broadcast_in_dim": (
        "broadcast_dimensions",
        "known_expanding_dimensions",
        "known_nonexpanding_dimensions",
    ),
    "stablehlo.dynamic_conv": _CONVOLUTION,
    "stablehlo.gather": ("slice_sizes",),
    "stablehlo.map": ("dimensions",),
    "stablehlo.reduce": ("dimensions",),
    "stablehlo.reduce_window": ("window_dimensions", "window_strides", "base_dilations", "window_dilations"),
    "stablehlo.select_and_scatter": ("window_dimensions", "window_strides"),
}
BOTH_WAVES = FIRST_WAVE | SECOND_WAVE

STRING = r'"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"'
COMMENT = r"//[^\n]*+"

_PUNCTUATION = re.compile(rf"{STRING}|->|[(\[{{<>}}\]),]")


def split_list(text: str, opening: int) -> tuple[list[str], int]:
    """The items in the printed brackets that open at `opening`, and the offset after the closing one."""
    items, start, depth = [], opening + 1, 0
    for token in _PUNCTUATION.finditer(text, opening):
        mark = token[0]
        depth += (mark in "([{<") - (mark in ")]}>")
        if depth == 0 or (depth == 1 and mark == ","):
            items.append(text[start : token.start()].strip())
            start = token.end()
        if depth == 0:
            return [item for item in items if item], start
    raise ValueError(f"MLIR printed unbalanced brackets: {text[:200]}")
