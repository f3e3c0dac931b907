"""An eigenvector of a Schur form (LAPACK's trevc).

The vector is complex whatever the matrix is. For a real eigenvalue of a real matrix, its imaginary part stays zero.
"""

from __future__ import annotations

from irkit.kernels.builder import Kernel, Scalar, View, abs1, finfo, make_complex, maximum, select
from irkit.kernels.spectral.common import larger


def solve(k: Kernel, t: View, first: Scalar, last: Scalar, value: Scalar, x: View) -> None:
    """Writes to `x[: last + 1]` a vector for the eigenvalue `value` of the diagonal block from `first` to `last`.

    No entry is much above 1, and the largest not much below.
    """
    limits = finfo(t.dtype)
    # A repeated eigenvalue makes a pivot zero. One this small changes the matrix less than rounding did.
    floor = maximum(limits.eps * abs1(value), limits.tiny / limits.eps)
    is_real = t.dtype.kind != "complex"
    k.fill(x[:first], 0)
    x[last] = 1
    if is_real:
        with k.if_(first < last):
            above, below = t[first, last], t[last, first]
            wide = abs(above) >= abs(below)
            x[first] = select(wide, 1, -value.imag / below)
            x[last] = make_complex(0, select(wide, value.imag / above, 1))

    # Each step takes the solved block from `top` to `bottom` out of the rows above it, and solves the next.
    top, bottom = k.var(first), k.var(last)
    with k.while_(lambda: top > 0):
        for j in k.range(top, bottom + 1) if is_real else [top]:
            solved = x[j]
            for i in k.vectorized(0, top, x, t.T):
                x[i] -= solved * t[i, j]
        j = top - 1
        i = maximum(j - 1, 0)
        bottom.set(j)
        top.set(select(t[j, i] != 0, i, j) if is_real else j)
        pivot, known = k.var(t[j, j] - value), k.var(x[j])
        if is_real:
            # Gaussian elimination with row pivoting. A block of order 1 is its second row alone.
            upper = [t[i, i] - value, t[i, j].astype(x.dtype), x[i]]
            lower = [t[j, i].astype(x.dtype), pivot.get(), known.get()]
            swaps = abs1(lower[0]) > abs1(upper[0])
            pairs = list(zip(upper, lower, strict=True))
            upper, lower = [select(swaps, q, p) for p, q in pairs], [select(swaps, p, q) for p, q in pairs]
            with k.if_(top < bottom):
                ratio = lower[0] / upper[0]
                pivot.set(lower[1] - ratio * upper[1])
                known.set(lower[2] - ratio * upper[2])
        second, factor = _divide(known, pivot, floor)
        shrink = k.var(factor)
        solution = [k.var(second), k.var(second)]
        if is_real:
            with k.if_(top < bottom):
                leading, factor = _divide(upper[2] * shrink - upper[1] * second, upper[0], floor)
                solution[0].set(leading)
                solution[1].set(second * factor)
                shrink *= factor
        with k.if_(shrink < 1):
            for i in k.vectorized(0, last + 1, x):
                x[i] *= shrink
        x[top], x[bottom] = solution


def _divide(known: Scalar, pivot: Scalar, floor: Scalar) -> tuple[Scalar, Scalar]:
    """s·known / pivot and s, for the largest s ≤ 1 that keeps the quotient near 1 at most."""
    pivot = select(abs1(pivot) < floor, floor, pivot)
    size = abs1(pivot)
    bound = larger(abs1(known), size)
    return (known / bound) / (pivot / size), size / bound
