"""The LU factorization with partial pivoting."""

from __future__ import annotations

from irkit.kernels import blas, lockstep
from irkit.kernels.builder import INDEX, Extent, Kernel, Scalar, View, abs1, dim, dims, minimum, select
from irkit.mlir import ir


def getrf(a: ir.Value) -> tuple[ir.Value, ir.Value, ir.Value]:
    """Returns L and U in one matrix, the row swaps, and `info`: the first zero pivot. Both count from 1."""
    m, n = dim(a, -2), dim(a, -1)
    steps = minimum(m, n)
    with lockstep.kernel_for("getrf", a) as k:
        source = k.input(a)
        lu, pivots, info = k.output([m, n], source.dtype), k.output([steps], "i32"), k.output([], "i32")
        k.copy(lu, source)
        singular = k.var(0, "i32")
        for start, stop in blas.panels(k, steps):
            end = n if blas.is_small(steps) else stop
            for j in k.range(start, stop):
                pivots[j] = _swap_largest_up(k, lu, j) + 1
                pivot = lu[j, j]
                with k.if_((pivot == 0) & (singular == 0)):
                    singular.set(j + 1)
                divisor = select(pivot == 0, 1, pivot)
                for i in k.range(j + 1, m):
                    lu[i, j] = multiplier = lu[i, j] / divisor
                    blas.subtract_multiple(k, lu[i, j + 1 : end], multiplier, lu[j, j + 1 : end])
            if not blas.is_small(steps):
                panel = slice(start, stop)
                blas.substitute(k, lu[panel, panel], lu[panel, stop:], lower=True, unit_diagonal=True)
                blas.multiply(k, lu[stop:, stop:], lu[stop:, panel], lu[panel, stop:], subtract=True)
        info[()] = singular
    return lu.tensor, pivots.tensor, info.tensor


def _swap_largest_up(k: Kernel, a: View, j: Scalar) -> Scalar:
    """Swaps row j with the row from there on that is largest in column j, and returns that row's number."""
    position, largest = k.var(j, "i32"), k.var(abs1(a[j, j]))
    for i in k.range(j + 1, a.shape[0]):
        size = abs1(a[i, j])
        position.set(select(size > largest, i.astype("i32"), position))
        largest.set(select(size > largest, size, largest))
    if position.lanes == 1:
        k.swap(a[j], a[position.astype(INDEX)])
    else:
        for i in k.range(j + 1, a.shape[0]):
            with k.if_(position == i.astype("i32")):
                k.swap(a[j], a[i])
    return position.get()


def pivots_to_permutation(pivots: ir.Value, size: Extent) -> ir.Value:
    """The order of `size` rows after the swaps, which count from 0. A swap with a row out of range is left out."""
    *batch, swaps = dims(pivots)
    with Kernel("pivots_to_permutation", batch) as k:
        partners, order = k.input(pivots), k.output([size], "i32")
        (rows,) = order.shape
        for i in k.range(rows):
            order[i] = i
        for i in k.range(minimum(swaps, rows)):
            j = partners[i]
            with k.if_((j >= 0) & (j < rows)):
                order[i], order[j] = order[j], order[i]
    return order.tensor
