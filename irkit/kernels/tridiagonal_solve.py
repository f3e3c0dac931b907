"""Linear systems with a tridiagonal matrix."""

from __future__ import annotations

from irkit.kernels.builder import Kernel, abs1, dims, select
from irkit.mlir import ir


def gtsv(
    dl: ir.Value, d: ir.Value, du: ir.Value, b: ir.Value
) -> tuple[ir.Value, ir.Value, ir.Value, ir.Value, ir.Value]:
    """Gaussian elimination with partial pivoting. Row i of the matrix is `dl[i], d[i], du[i]`.

    Returns the second superdiagonal of U (from `[1]` on), its diagonal, its first superdiagonal, the solution, and
    `info`: the first zero pivot, counted from 1.
    """
    *batch, n, systems = dims(b)
    with Kernel("gtsv", batch) as k:
        sources = [k.input(operand) for operand in (dl, d, du, b)]
        below, diagonal, above, x = results = [k.output(source.shape, source.dtype) for source in sources]
        info = k.output([], "i32")
        for result, source in zip(results, sources, strict=True):
            k.copy(result, source)
        # Elimination frees the place below the diagonal for the element that a swap adds two places to its right.
        fill = below[1:]
        for i in k.range(n - 1):
            is_last = i == n - 2
            row, next_row = (diagonal[i], above[i], 0), (fill[i], diagonal[i + 1], select(is_last, 0, above[i + 1]))
            swaps = abs1(row[0]) < abs1(next_row[0])
            top = [select(swaps, q, p) for p, q in zip(row, next_row, strict=True)]
            bottom = [select(swaps, p, q) for p, q in zip(row, next_row, strict=True)]
            multiplier = select(bottom[0] == 0, 0, bottom[0] / top[0])
            diagonal[i], above[i], diagonal[i + 1] = top[0], top[1], bottom[1] - multiplier * top[1]
            with k.if_(~is_last):
                fill[i], above[i + 1] = top[2], bottom[2] - multiplier * top[2]
            for j in k.vectorized(0, systems, x):
                upper, lower = select(swaps, x[i + 1, j], x[i, j]), select(swaps, x[i, j], x[i + 1, j])
                x[i, j], x[i + 1, j] = upper, lower - multiplier * upper
        singular = k.var(0)
        for i in k.reversed(n):
            singular.set(select(diagonal[i] == 0, i + 1, singular))
            for j in k.vectorized(0, systems, x):
                rest = k.var(x[i, j])
                with k.if_(i + 1 < n):
                    rest -= above[i] * x[i + 1, j]
                with k.if_(i + 2 < n):
                    rest -= fill[i] * x[i + 2, j]
                x[i, j] = rest / diagonal[i]
        info[()] = singular
    return below.tensor, diagonal.tensor, above.tensor, x.tensor, info.tensor
