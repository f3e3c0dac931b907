"""A large dot or convolution on a CPU, as a dispatch of `contraction` over all the cores."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import as_strided

from irkit import hlo
from irkit.dtypes import DType
from irkit.kernels import contraction, nests
from irkit.kernels.builder import Kernel, View, as_dtype
from irkit.kernels.builder.buffers import Buffer
from irkit.kernels.contraction import DOTS_AT_ONCE, PANEL_BYTES, A, B, C, Contraction, Share
from irkit.kernels.nests import Loop
from irkit.mlir import ir

Plan = Callable[[View, View, View], Contraction]

_MULTIPLICATIONS_PER_ITEM = 1 << 20
_MAX_ITEMS = 64
_MIN_ROWS = 192
"""For each time that a work item packs a panel of B."""
_MIN_STREAM = 512
"""Columns. Where B is read once, shorter pieces of its rows defeat the prefetcher."""


def _outline(plan: Plan, lhs: ir.Value, rhs: ir.Value, result: ir.Type) -> tuple[Contraction, ir.Value, ir.Value]:
    """The plan for row-major tensors, before there is a kernel; and the operands that it takes for A and B."""
    types = (lhs.type, rhs.type, result)
    buffers = [Buffer(None, dtype := as_dtype(of.element_type), dtype, writable=False) for of in types]
    work = plan(*(View(buffer, (), ()).reshape(*of.shape) for buffer, of in zip(buffers, types, strict=True)))
    return (work, lhs, rhs) if work.a.buffer is buffers[0] else (work, rhs, lhs)


def _prepacked(work: Contraction, weights: ir.Value) -> tuple[Contraction, ir.Value]:
    """Puts a constant B in the order in which it will be read."""
    shared = len(list(weights.uses)) > 1 or any(loop.strides[B] for loop in work.outer)
    if shared or work.columns.size < nests.vector_lanes() or work.columns.strides[A] or work.b.offset != 0:
        return work, weights
    if (values := hlo.constant_value(weights)) is None:
        return work, weights
    loops, width = [*work.sums, work.columns], work.tile()[1]
    flat = np.ascontiguousarray(values)
    matrix = as_strided(flat, [loop.size for loop in loops], [loop.strides[B] * flat.itemsize for loop in loops])
    matrix = np.pad(matrix.reshape(work.depth, -1), [(0, 0), (0, -work.columns.size % width)])
    panels = matrix.reshape(work.depth, -1, width).transpose(1, 0, 2)
    sizes = [loop.size for loop in work.sums]
    sums = [Loop(n, (a, width * math.prod(sizes[i + 1 :]), c)) for i, (n, (a, _, c)) in enumerate(work.sums)]
    columns = Loop(work.columns.size, (0, 1, work.columns.strides[C]))
    packed = work._replace(columns=columns, sums=nests.merged(sums), is_packed=True)
    return packed, hlo.constant(panels, weights.type.element_type)


def compute(name: str, plan: Plan, lhs: ir.Value, rhs: ir.Value, result: ir.Type) -> ir.Value:
    work, left, right = _outline(plan, lhs, rhs, result)
    work, right = _prepacked(work, right)
    if not work.is_dot_products and work.columns.size > nests.vector_lanes():
        # Each element of A is read many times, and one at a time.
        left = hlo.convert(left, work.total.mlir)
    multiplications = math.prod(result.shape) * work.depth
    wanted = min(-(-multiplications // _MULTIPLICATIONS_PER_ITEM) * (1 if work.rows.size > 4 else 8), _MAX_ITEMS)
    shared = []
    for loop in work.outer:
        if wanted > 1:
            shared.append(loop)
            wanted = -(-wanted // loop.size)
    rows, columns = _blocks(work, wanted)
    counts = [-(-loop.size // block) for loop, block in ((work.rows, rows), (work.columns, columns))]
    with Kernel(name, grid=[*(loop.size for loop in shared), *counts]) as k:
        target = k.output(result.shape, result.element_type)
        views = k.input(left), k.input(right), target
        offsets = work.offsets
        for loop, step in zip(shared, k.ids, strict=False):
            offsets = nests.moved(offsets, loop, step)
        a, b, c = (replace(view, offset=offset) for view, offset in zip(views, offsets, strict=True))
        spans = [
            (i * n, i * n + n) if count > 1 else None
            for i, n, count in zip(k.ids[-2:], (rows, columns), counts, strict=True)
        ]
        contraction.contract(
            k, work._replace(a=a, b=b, c=c, outer=work.outer[len(shared) :]), _Panels(k), Share(*spans)
        )
    return target.tensor


def _blocks(work: Contraction, items: int) -> tuple[int, int]:
    """How many rows and columns a work item takes, so that there are about this many."""

    def block(size: int, tile: int, parts: int, least: int = 1) -> int:
        parts = max(min(parts, size // least), 1)
        return -(-size // (parts * tile)) * tile

    if work.is_dot_products:
        if work.rows.size > work.columns.size:
            return block(work.rows.size, DOTS_AT_ONCE, items), work.columns.size
        return work.rows.size, block(work.columns.size, DOTS_AT_ONCE, items)
    height, width = work.tile()
    least = min(_MIN_STREAM, work.columns.size // 2 + 1) if work.rows.size <= height else 1
    columns = block(work.columns.size, width, items, least - (least > 1))
    across = -(-work.columns.size // columns)
    return block(work.rows.size, height, -(-items // across), _MIN_ROWS if across > 1 else 1), columns


class _Panels:
    """One panel is in use at a time, so all share the memory."""

    def __init__(self, k: Kernel) -> None:
        self._k = k
        self._stack: View | None = None

    def __call__(self, shape: Sequence[int], dtype: DType) -> View:
        capacity = PANEL_BYTES * 8 // dtype.bits
        if math.prod(shape) > capacity:
            return self._k.scratch(shape, dtype)
        self._stack = self._stack or self._k.on_stack([capacity], dtype)
        return self._stack.reshape(*shape)
