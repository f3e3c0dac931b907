"""The LSTM of cuDNN and MIOpen, forward and backward, as loops over time.

What the libraries keep in the reserve is their secret, so here it is zeros, and the backward call runs forward again.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from irkit import hlo
from irkit.emitters import RnnDescriptor, describe_lstm
from irkit.hlo import Array, where
from irkit.lowerings.site import Site
from irkit.mlir import ir

# The order of the input, forget, cell and output gates in the weights.
_GATES = {"cu": "ifgo", "hip": "ifog"}
_FORWARD = ("x", "h0", "c0", "weights", "lengths")
_BACKWARD = ("dy", "dhn", "dcn", "x", "h0", "c0", "weights", "y", "reserve", "dw", "lengths")


def targets(name: str) -> list[str]:
    return [f"{prefix}dnn_{name}{suffix}" for prefix in _GATES for suffix in ("", "_ffi", "_ffi_v2")]


class _Weights(NamedTuple):
    """Those of one direction of one layer."""

    input: Array
    hidden: Array
    input_bias: Array
    hidden_bias: Array


class _Pass(NamedTuple):
    """One direction of one layer, once it has run. Sequences have time as their first axis."""

    x: Array
    hn: Array
    cn: Array
    y: Array
    history: Sequence[Array]
    """For each step its activated gates, and the h and c that it started from. Only the gradient needs them."""


def _where(active: Array, value: Array, otherwise: Array | float = 0) -> Array:
    return where(hlo.spread(active, value), value, otherwise)


def _swap_batch_and_time(sequence: Array) -> Array:
    return Array(hlo.transpose(sequence, [1, 0, 2]))


class _Network:
    def __init__(self, site: Site, roles: Sequence[str], results: int) -> None:
        # The calls before `_v2` have a workspace among their results.
        site.expect(len(roles), results + (not site.call.target.endswith("_v2")))
        site.expect_row_major()
        self.operands = dict(zip(roles, map(Array, site.call.operands), strict=True))
        self.sizes = _descriptor(site, {**self.operands})
        self.order = _GATES[site.call.target.partition("dnn")[0]]
        self.weights = self._unpack(self.operands["weights"])
        steps = hlo.iota([self.sizes.max_seq_length, self.sizes.batch_size], 0)
        self.active = hlo.spread(self.operands["lengths"], steps, [1]) > steps

    def _unpack(self, flat: Array) -> list[_Weights]:
        """All the matrices come first, then all the biases."""
        sizes, start = self.sizes, 0
        rows, count = 4 * sizes.hidden_size, sizes.num_layers * sizes.directions

        def take(*shape: int) -> Array:
            nonlocal start
            start += math.prod(shape)
            return Array(hlo.reshape(hlo.section(flat, 0, start - math.prod(shape), math.prod(shape)), shape))

        widths = [sizes.input_width(index // sizes.directions) for index in range(count)]
        matrices = [(take(rows, width), take(rows, sizes.hidden_size)) for width in widths]
        return [_Weights(*pair, take(rows), take(rows)) for pair in matrices]

    def _split(self, gates: Array) -> Iterator[Array]:
        hidden = self.sizes.hidden_size
        return (hlo.section(gates, 1, self.order.index(name) * hidden, hidden) for name in "ifgo")

    def _join(self, *gates: Array) -> Array:
        return hlo.concatenate([gates["ifgo".index(name)] for name in self.order], 1)

    def _sequence(self, width: int) -> Array:
        return Array(hlo.full([*self.active.type.shape, width], 0, self.operands["x"].type.element_type))

    def _time(self, step: Array, backwards: bool) -> Array:
        return self.sizes.max_seq_length - 1 - step if backwards else step

    def _run(self, index: int, x: Array, remember: bool) -> _Pass:
        """Past the end of a sequence the state stands still, so the reverse direction starts at its last element."""
        w, hidden = self.weights[index], self.sizes.hidden_size
        driven = x.contract([2], w.input, [1])
        driven += hlo.spread(w.input_bias + w.hidden_bias, driven, [2])

        def advance(step: Array, h: Array, c: Array, y: Array, *history: Array) -> list[Array]:
            t = self._time(step, backwards=index % self.sizes.directions == 1)
            active = hlo.take(self.active, 0, t)
            i, f, g, o = self._split(hlo.take(driven, 0, t) + h.contract([1], w.hidden, [1]))
            i, f, g, o = i.apply("logistic"), f.apply("logistic"), g.apply("tanh"), o.apply("logistic")
            next_c = f * c + i * g
            next_h = o * next_c.apply("tanh")
            seen = zip(history, (self._join(i, f, g, o), h, c) if remember else (), strict=True)
            state = [_where(active, next_h, h), _where(active, next_c, c), hlo.put(y, t, _where(active, next_h))]
            return state + [hlo.put(sequence, t, value) for sequence, value in seen]

        state = [hlo.take(self.operands[name], 0, index) for name in ("h0", "c0")]
        state += map(self._sequence, [hidden, 4 * hidden, hidden, hidden] if remember else [hidden])
        hn, cn, y, *history = hlo.loop(self.sizes.max_seq_length, state, advance)
        return _Pass(x, hn, cn, y, history)

    def forward(self, *, remember: bool) -> tuple[Array, list[_Pass]]:
        x, directions = _where(self.active, _swap_batch_and_time(self.operands["x"])), self.sizes.directions
        passes: list[_Pass] = []
        for layer in range(self.sizes.num_layers):
            passes += [self._run(layer * directions + direction, x, remember) for direction in range(directions)]
            x = hlo.concatenate([done.y for done in passes[-directions:]], 2)
        return _swap_batch_and_time(x), passes

    def gradient(self, index: int, done: _Pass, dy: Array) -> tuple[Array, Array, Array, _Weights]:
        """Those of the pass's input, its initial h and c, and its weights."""
        w, (gates, hs, cs) = self.weights[index], done.history

        def retreat(step: Array, dh: Array, dc: Array, dgates: Array) -> list[Array]:
            t = self._time(step, backwards=index % self.sizes.directions == 0)
            active, c = hlo.take(self.active, 0, t), hlo.take(cs, 0, t)
            i, f, g, o = self._split(hlo.take(gates, 0, t))
            squashed = (f * c + i * g).apply("tanh")
            of_h = dh + hlo.take(dy, 0, t)
            of_c = dc + of_h * o * (1 - squashed * squashed)
            of_gates = self._join(
                of_c * g * i * (1 - i), of_c * c * f * (1 - f), of_c * i * (1 - g * g), of_h * squashed * o * (1 - o)
            )
            dh = _where(active, of_gates @ w.hidden, dh)
            return [dh, _where(active, of_c * f, dc), hlo.put(dgates, t, _where(active, of_gates))]

        state = [hlo.take(self.operands[name], 0, index) for name in ("dhn", "dcn")]
        state.append(self._sequence(4 * self.sizes.hidden_size))
        dh0, dc0, dgates = hlo.loop(self.sizes.max_seq_length, state, retreat)
        bias = hlo.reduce(dgates, [0, 1])
        of_input, of_hidden = (dgates.contract([0, 1], source, [0, 1]) for source in (done.x, hs))
        return dgates.contract([2], w.input, [0]), dh0, dc0, _Weights(of_input, of_hidden, bias, bias)


def _descriptor(site: Site, operands: dict[str, ir.Value]) -> RnnDescriptor:
    config = site.call.backend_config
    try:
        if site.call.target.endswith("_v2"):
            descriptor = describe_lstm(operands, site.field("dropout"), site.field("bidirectional"), allow_tf32=False)
        else:
            descriptor = RnnDescriptor.unpack(config if isinstance(config, bytes) else site.field("opaque"))
            descriptor.check(operands)
    except (struct.error, TypeError):
        raise site.refuse("has a backend_config that is not an RnnDescriptor") from None
    except ValueError as error:
        raise site.refuse(str(error)) from None
    if descriptor.dropout:
        raise site.refuse(f"has dropout = {descriptor.dropout:g}, whose mask only the GPU library can draw")
    return descriptor


def forward(site: Site) -> list[ir.Value]:
    y, passes = _Network(site, _FORWARD, 4).forward(remember=False)
    return site.replacement_with_scratch(
        [y, hlo.stack([done.hn for done in passes]), hlo.stack([done.cn for done in passes])]
    )


def backward(site: Site) -> list[ir.Value]:
    network = _Network(site, _BACKWARD, 4)
    _, passes = network.forward(remember=True)
    directions, hidden = network.sizes.directions, network.sizes.hidden_size
    dy = _swap_batch_and_time(network.operands["dy"])
    found: list[tuple[Array, Array, Array, _Weights]] = []
    for first in reversed(range(0, len(passes), directions)):
        found[:0] = [
            network.gradient(first + i, passes[first + i], hlo.section(dy, 2, i * hidden, hidden))
            for i in range(directions)
        ]
        dy = found[0][0] + found[1][0] if directions == 2 else found[0][0]
    _, dh0, dc0, dw = zip(*found, strict=True)
    parts = [part for span in (slice(0, 2), slice(2, 4)) for weights in dw for part in weights[span]]
    flat = hlo.concatenate([hlo.reshape(part, [math.prod(part.type.shape)]) for part in parts], 0)
    # The library adds to the gradient that it is given.
    return site.replacement_with_scratch(
        [_swap_batch_and_time(dy), hlo.stack(dh0), hlo.stack(dc0), network.operands["dw"] + flat]
    )
