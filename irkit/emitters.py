"""Builds the GPU vendors' calls for threefry and for an LSTM, as jaxlib's handlers expect them."""

from __future__ import annotations

import importlib
import struct
from collections.abc import Sequence
from typing import NamedTuple

from irkit import hlo
from irkit.custom_call import custom_call
from irkit.errors import UsageError
from irkit.mlir import ir

GPU_PREFIXES = {"cuda": "cu", "rocm": "hip"}
LSTM_ELEMENTS = ("f32", "f64", "complex<f32>", "complex<f64>")

# The packages in which each platform's plugin has its `_rnn` extension.
_PLUGINS = {
    "cuda": ("jax_cuda13_plugin", "jax_cuda12_plugin", "jaxlib.cuda"),
    "rocm": ("jax_rocm7_plugin", "jax_rocm60_plugin", "jaxlib.rocm"),
}


def _prefix(platform: str) -> str:
    if platform not in GPU_PREFIXES:
        raise UsageError(f"the platform is {platform!r}, not 'cuda' or 'rocm'")
    return GPU_PREFIXES[platform]


def threefry2x32(
    platform: str, keys: Sequence[ir.Value], data: Sequence[ir.Value], *, output_shape: ir.Value | None = None
) -> list[ir.Value]:
    """Builds the call that hashes two words of `data` under two words of `keys`, and returns its two results.

    All four have one ui32 type. If that is dynamic, `output_shape` is its shape; by default, that of the data.
    """
    target, operands = f"{_prefix(platform)}_threefry2x32_ffi", [*keys, *data]
    if (len(keys), len(data)) != (2, 2):
        raise UsageError(f"{target} takes two keys and two data operands, not {len(keys)} and {len(data)}")
    types = [value.type for value in operands]
    if len(set(types)) != 1 or str(getattr(types[0], "element_type", "")) != "ui32":
        raise UsageError(f"{target} takes operands of one ui32 type, not {', '.join(map(str, types))}")
    shapes = None if types[0].has_static_shape else [output_shape or hlo.shape_value(hlo.shape(data[0]))] * 2
    return list(custom_call(target, operands=operands, result_types=types[:2], result_shapes=shapes).results)


class RnnDescriptor(NamedTuple):
    """jaxlib's struct of that name. The two sizes count f32 elements."""

    input_size: int
    hidden_size: int
    num_layers: int
    batch_size: int
    max_seq_length: int
    dropout: float
    bidirectional: bool
    allow_tf32: bool
    workspace_size: int = 0
    reserve_space_size: int = 0

    def pack(self) -> bytes:
        return struct.pack("<5if2i2Q", *self)

    @classmethod
    def unpack(cls, raw: bytes) -> RnnDescriptor:
        # The two sizes, which come last, were `int` before they were `size_t`.
        return cls(*struct.unpack("<5if4i" if len(raw) == 40 else "<5if2i2Q", raw))

    @property
    def directions(self) -> int:
        return 2 if self.bidirectional else 1

    def input_width(self, layer: int) -> int:
        return self.directions * self.hidden_size if layer else self.input_size

    def shapes(self) -> dict[str, list[int]]:
        """The shape of each operand."""
        sequences, hidden = [self.batch_size, self.max_seq_length], self.hidden_size
        state = [self.num_layers * self.directions, self.batch_size, hidden]
        columns = sum(self.input_width(layer) + hidden + 2 for layer in range(self.num_layers))
        return {
            "x": [*sequences, self.input_size],
            "lengths": [self.batch_size],
            **{name: [*sequences, self.directions * hidden] for name in ("y", "dy")},
            **dict.fromkeys(("h0", "c0", "dhn", "dcn"), state),
            **{name: [4 * hidden * self.directions * columns] for name in ("weights", "dw")},
        }

    def check(self, operands: dict[str, ir.Value]) -> None:
        """Raises ValueError unless the operands are those of this LSTM."""
        element = str(operands["x"].type.element_type)
        if element not in LSTM_ELEMENTS:
            raise ValueError(f"has elements of type {element}, but takes {', '.join(LSTM_ELEMENTS)}")
        if min(self[:3]) < 1 or min(self[3:5]) < 0:
            raise ValueError("has a size that is not positive")
        for name, shape in self.shapes().items():
            wanted = hlo.tensor_type(shape, "i32" if name == "lengths" else element)
            if name in operands and operands[name].type != wanted:
                raise ValueError(f"has {operands[name].type} as '{name}', where {wanted} is needed")


def describe_lstm(
    operands: dict[str, ir.Value], dropout: float, bidirectional: bool, allow_tf32: bool
) -> RnnDescriptor:
    """The descriptor that the operands' shapes imply, without scratch sizes. Raises ValueError if there is none."""
    for name in ("x", "h0"):
        of = operands[name].type
        if not isinstance(of, ir.RankedTensorType) or of.rank != 3 or not of.has_static_shape:
            raise ValueError(f"has {of} as '{name}', which needs three static axes")
    (batch, length, width), (states, _, hidden) = operands["x"].type.shape, operands["h0"].type.shape
    layers = states // (2 if bidirectional else 1)
    descriptor = RnnDescriptor(width, hidden, layers, batch, length, dropout, bool(bidirectional), bool(allow_tf32))
    descriptor.check(operands)
    return descriptor


def _descriptor(
    platform: str, operands: dict[str, ir.Value], flags: tuple[float, bool, bool], sizes: Sequence[int | None]
) -> RnnDescriptor:
    try:
        descriptor = describe_lstm(operands, *flags)
    except ValueError as error:
        raise UsageError(f"the LSTM {error}") from None
    if None in sizes:
        asked = _ask_plugin(platform, descriptor)
        sizes = [asked[i] if size is None else size for i, size in enumerate(sizes)]
    workspace, reserve = sizes
    if workspace is None or reserve is None or min(workspace, reserve) < 0:
        raise UsageError(f"the LSTM's scratch sizes are {workspace} and {reserve}; neither may be negative")
    return descriptor._replace(workspace_size=workspace, reserve_space_size=reserve)


def _ask_plugin(platform: str, descriptor: RnnDescriptor) -> Sequence[int]:
    for package in _PLUGINS[platform]:
        try:
            plugin = importlib.import_module(f"{package}._rnn")
        except ImportError:
            continue
        try:
            return tuple(plugin.compute_rnn_workspace_reserve_space_sizes(*descriptor[:8]))
        except RuntimeError as error:
            raise UsageError(f"{package} cannot tell the LSTM's scratch sizes ({error}); pass them") from None
    raise UsageError(
        f"only the GPU library knows the LSTM's scratch sizes: pass workspace_size and reserve_space_size, "
        f"or install JAX's {platform} plugin"
    )


def lstm(
    platform: str,
    x: ir.Value,
    h0: ir.Value,
    c0: ir.Value,
    weights: ir.Value,
    lengths: ir.Value,
    *,
    bidirectional: bool = False,
    dropout: float = 0.0,
    allow_tf32: bool = True,
    workspace_size: int | None = None,
    reserve_space_size: int | None = None,
) -> list[ir.Value]:
    """Builds the forward call of an LSTM, and returns `y`, `hn`, `cn` and the reserve for `lstm_backward`.

    The operands are those of `jax.experimental.rnn.lstm`, and their shapes give its sizes. A scratch size
    (in f32 elements) that is left out is asked of the installed GPU plugin.
    """
    target = f"{_prefix(platform)}dnn_rnn_ffi"
    operands = {"x": x, "h0": h0, "c0": c0, "weights": weights, "lengths": lengths}
    descriptor = _descriptor(
        platform, operands, (dropout, bidirectional, allow_tf32), (workspace_size, reserve_space_size)
    )
    output = hlo.tensor_type(descriptor.shapes()["y"], x.type.element_type)
    y, hn, cn, _, reserve = custom_call(
        target,
        operands=list(operands.values()),
        result_types=[output, h0.type, c0.type, *(hlo.tensor_type([size], "f32") for size in descriptor[8:])],
        backend_config={"opaque": descriptor.pack()},
    ).results
    return [y, hn, cn, reserve]


def lstm_backward(
    platform: str,
    dy: ir.Value,
    dhn: ir.Value,
    dcn: ir.Value,
    x: ir.Value,
    h0: ir.Value,
    c0: ir.Value,
    weights: ir.Value,
    y: ir.Value,
    reserve: ir.Value,
    lengths: ir.Value,
    *,
    bidirectional: bool = False,
    dropout: float = 0.0,
    allow_tf32: bool = True,
    workspace_size: int | None = None,
) -> list[ir.Value]:
    """Builds the backward call of an LSTM, and returns the gradients of `x`, `h0`, `c0` and `weights`."""
    target = f"{_prefix(platform)}dnn_rnn_bwd_ffi"
    if not isinstance(reserve.type, ir.RankedTensorType) or reserve.type.rank != 1 or not reserve.type.has_static_shape:
        raise UsageError(f"the LSTM has {reserve.type} as its reserve, which is not what the forward call gives")
    operands = {"dy": dy, "dhn": dhn, "dcn": dcn, "x": x, "h0": h0, "c0": c0, "weights": weights, "y": y}
    flags, sizes = (dropout, bidirectional, allow_tf32), (workspace_size, reserve.type.shape[0])
    descriptor = _descriptor(platform, operands | {"lengths": lengths}, flags, sizes)
    call = custom_call(
        target,
        operands=[*operands.values(), reserve, hlo.full_like(weights, 0), lengths],
        result_types=[x.type, h0.type, c0.type, weights.type, hlo.tensor_type([descriptor.workspace_size], "f32")],
        backend_config={"opaque": descriptor.pack()},
        operand_output_aliases={9: 3},
    )
    return list(call.results)[:4]
