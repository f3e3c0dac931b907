"""The LU factorization with partial pivoting."""

from __future__ import annotations

from irkit.kernels import blas
from irkit.kernels.builder import Extent, Kernel, Scalar, View, abs1, dims, minimum, select
from irkit.mlir import ir


def getrf(a: ir.Value) -> tuple[ir.Value, ir.Value, ir.Value]:
    """Returns L and U in one matrix, the row swaps, and `info`: the first zero pivot. Both count from 1."""
    *batch, m, n = dims(a)
    steps = minimum(m, n)
    with Kernel("getrf", batch) as k:
        source = k.input(a)
        lu, pivots, info = k.output([m, n], source.dtype), k.output([steps], "i32"), k.output([], "i32")
        k.copy(lu, source)
        singular = k.var(0)
        for start, stop in blas.panels(k, steps):
            end = n if blas.is_small(steps) else stop
            for j in k.range(start, stop):
                largest = j + _position_of_largest(k, lu[j:, j])
                pivots[j] = largest + 1
                k.swap(lu[j], lu[largest])
                pivot = lu[j, j]
                singular.set(select((pivot == 0) & (singular == 0), j + 1, singular))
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


def _position_of_largest(k: Kernel, x: View) -> Scalar:
    position, largest = k.var(0), k.var(abs1(x[0]))
    for i in k.range(1, x.shape[0]):
        size = abs1(x[i])
        position.set(select(size > largest, i, position))
        largest.set(select(size > largest, size, largest))
    return position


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
