"""Cumulative sums, products and extremes in linear time, as statements for a kernel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from irkit.kernels.builder import Kernel, Lanes, Scalar, Var, View, minimum, select
from irkit.targets import capabilities

Combine = Callable[[Sequence[Scalar], Sequence[Scalar]], list[Scalar]]

_CHUNK = 1024
"""A chunk is accumulated from nothing and then joined to the total, so a long sum keeps its small terms."""


def accumulate(
    k: Kernel, sources: Sequence[View], results: Sequence[View], first: Sequence[Scalar], combine: Combine
) -> None:
    """Accumulates along the first axis of lines, or of matrices whose rows are taken as vectors."""
    if len(sources[0].shape) == 1:
        stride = sources[0].strides[0]
        lanes = (
            min(capabilities().lanes(x.dtype) for x in sources) if isinstance(stride, int) and abs(stride) == 1 else 1
        )
        _Line(k, sources, results, combine, ()).run(first, lanes)
        return
    for j in k.vectorized(0, sources[0].shape[1], *sources):
        _Line(k, sources, results, combine, (j,)).run(
            [x.broadcast(j.count if isinstance(j, Lanes) else 1) for x in first], 1
        )


def _assign(variables: Sequence[Var], values: Sequence[Scalar]) -> None:
    for variable, value in zip(variables, [value.get() for value in values], strict=True):
        variable.set(value)


def _either(condition: Scalar, if_true: Sequence[Scalar], if_false: Sequence[Scalar]) -> list[Scalar]:
    return [select(condition, x, y) for x, y in zip(if_true, if_false, strict=True)]


class _Line:
    def __init__(
        self, k: Kernel, sources: Sequence[View], results: Sequence[View], combine: Combine, across: tuple[Any, ...]
    ) -> None:
        self.k, self.sources, self.results, self.combine, self.across = k, sources, results, combine, across

    def run(self, first: Sequence[Scalar], lanes: int) -> None:
        k, n = self.k, self.sources[0].shape[0]
        totals = [k.var(x) for x in first]
        for start in k.range(0, n, _CHUNK):
            stop, partial = minimum(start + _CHUNK, n), [k.var(x) for x in first]
            whole = start if lanes == 1 else stop - (stop - start) % lanes
            for i in k.range(start, whole, lanes) if lanes > 1 else ():
                self._step(Lanes(i, lanes), i == start, totals, partial)
            for i in k.range(whole, stop):
                self._step(i, i == start, totals, partial)
            _assign(totals, self.combine(totals, partial))

    def _step(self, at: Scalar | Lanes, is_first: Scalar, totals: Sequence[Var], partial: Sequence[Var]) -> None:
        values = [x[(at, *self.across)].astype(total.dtype) for x, total in zip(self.sources, totals, strict=True)]
        lanes = at.count if isinstance(at, Lanes) else 1
        # Within a vector, each round doubles the number of earlier lanes that a lane has taken in.
        for distance in (1 << bit for bit in range(lanes.bit_length() - 1)):
            earlier = [x.broadcast(lanes).shuffle([max(lane - distance, 0) for lane in range(lanes)]) for x in values]
            values = _either(Lanes(0, lanes).indices() < distance, values, self.combine(earlier, values))
        values = _either(is_first, values, self.combine(partial, values))
        _assign(partial, [x.shuffle([lanes - 1]) for x in values] if lanes > 1 else values)
        for result, value in zip(self.results, self.combine(totals, values), strict=True):
            result[(at, *self.across)] = value.astype(result.dtype)
