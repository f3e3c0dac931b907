"""Scatter in all its forms. Updates that meet are combined in the order of their indices, as on XLA's CPU."""

from __future__ import annotations

from collections.abc import Sequence

from irkit.kernels.builder import INDEX, Index, Kernel, const, dims
from irkit.kernels.elementwise import evaluate
from irkit.mlir import ir, stablehlo
from irkit.targets import capabilities


def scatter(
    operands: Sequence[ir.Value],
    indices: ir.Value,
    updates: Sequence[ir.Value],
    numbers: stablehlo.ScatterDimensionNumbers,
    combiner: ir.Region,
    *,
    unique: bool,
) -> list[ir.Value]:
    """`indices` are i32. A window that is not wholly inside the operand is dropped."""
    shape, update_shape = dims(operands[0]), dims(updates[0])
    dropped = {*numbers.inserted_window_dims, *numbers.input_batching_dims}
    vector_axis, indexed = numbers.index_vector_dim, list(numbers.scattered_dims_to_operand_dims)
    # For each axis of the operand that a window spans, or that is a batch, the updates' axis that runs along it.
    windows = dict(zip((a for a in range(len(shape)) if a not in dropped), numbers.update_window_dims, strict=True))
    listing = [axis for axis in range(len(update_shape)) if axis not in windows.values()]
    batches = {
        axis: listing[index_axis - (index_axis > vector_axis)]
        for axis, index_axis in zip(numbers.input_batching_dims, numbers.scatter_indices_batching_dims, strict=True)
    }
    # Updates that differ along these axes never meet.
    apart = [*batches.values()]
    if not capabilities().is_cpu:
        apart = [*range(len(update_shape))] if unique else apart + [u for a, u in windows.items() if a not in indexed]

    with Kernel("scatter", grid=[update_shape[axis] for axis in apart]) as k:
        results = [k.in_place(operand) for operand in operands]
        starts, sources = k.input(indices), [k.input(update) for update in updates]
        mine = dict(zip(apart, k.ids, strict=True))
        for entry in k.points(
            [update_shape[u] for u in listing], {i: mine[u] for i, u in enumerate(listing) if u in mine}
        ):
            at = mine | dict(zip(listing, entry, strict=True))
            corner: list[Index] = [at[batches[axis]] if axis in batches else 0 for axis in range(len(shape))]
            inside = const(True, "i1")
            for component, axis in enumerate(indexed):
                where = (*entry[:vector_axis], component, *entry[vector_axis:])[: len(starts.shape)]
                corner[axis] = start = starts[where].astype(INDEX)
                inside &= (start >= 0) & (
                    start <= shape[axis] - (update_shape[windows[axis]] if axis in windows else 1)
                )
            # One more axis, of length 1, keeps a window of one element a view.
            window = tuple(
                start if axis not in windows else start + at[u] if (u := windows[axis]) in at else slice(start, None)
                for axis, start in enumerate(corner)
            )
            given = [
                x.unsqueeze()[(slice(None), *(at.get(u, slice(None)) for u in range(len(x.shape))))] for x in sources
            ]
            targets = [result.unsqueeze()[(slice(None), *window)] for result in results]
            with k.if_(inside):
                for i in k.each(*given, *targets):
                    for target, value in zip(targets, evaluate(combiner, [x[i] for x in targets + given]), strict=True):
                        target[i] = value
    return [result.tensor for result in results]
