"""The QR iteration on a real upper bidiagonal matrix, after Demmel and Kahan (LAPACK's bdsqr)."""

from __future__ import annotations

from irkit.kernels.builder import Kernel, Scalar, View, const, copysign, finfo, maximum, minimum, select, sqrt
from irkit.kernels.spectral.common import SWEEPS_PER_VALUE, count_nonzero, directed, givens, larger, search

_TOLERANCE = 5
"""In units of eps. Below it, rounding could keep a cluster from ever converging."""


def diagonalize(k: Kernel, d: View, e: View, bases: View | None) -> Scalar:
    """Leaves the singular values in `d`, unsorted and with any sign. The matrix is normalized.

    `bases[0]` and `bases[1]`, the columns of the left and right singular vectors, are rotated along. Returns how many
    entries of the superdiagonal `e` did not converge to zero.
    """
    n = d.shape[0]
    limits = finfo(d.dtype)
    tolerance = _TOLERANCE * limits.eps
    last, budget = k.var(n - 1), k.var(SWEEPS_PER_VALUE * n)
    old_first, old_last, forward = k.var(-1), k.var(-1), k.var(True)
    with k.while_(lambda: (last > 0) & (budget > 0)):
        first = search(k, last, 0, lambda i: abs(e[i - 1]) <= limits.tiny**0.5, step=-1)
        with k.if_(first > 0):
            e[first - 1] = 0
        with k.if_(first < last):
            # The bulge goes from the large end of a new block to its small end.
            is_new = (first > old_last) | (last < old_first)
            forward.set(select(is_new, abs(d[first]) >= abs(d[last]), forward))
            old_first.set(first)
            old_last.set(last)
            diagonal, upper = directed(d, first, last, forward), directed(e, first, last - 1, forward)
            split, inverse_condition = _split(k, diagonal, upper, tolerance)
            with k.if_(~split):
                sides = None
                if bases is not None:
                    # Read backwards, the matrix is its own transpose, so left and right change places.
                    left = select(forward, 0, 1)
                    sides = directed(bases[left], first, last, forward), directed(bases[1 - left], first, last, forward)
                shift = _shift(diagonal, upper)
                # Subtracting a shift would cost the small singular values their relative accuracy.
                harmful = inverse_condition * n * (2 * _TOLERANCE) <= 1
                with k.if_(harmful | (shift <= limits.eps**0.5 * abs(diagonal[0]))):
                    _unshifted_sweep(k, diagonal, upper, sides)
                with k.else_():
                    _shifted_sweep(k, diagonal, upper, sides, shift)
                budget -= 1
        last.set(select(first < last, last, last - 1))
    return count_nonzero(k, e)


def _split(k: Kernel, d: View, e: View, tolerance: float) -> tuple[Scalar, Scalar]:
    """Zeroes what is negligible in `e`. Returns whether anything was, and if not the inverse condition number."""
    last = e.shape[0]
    split = k.var(abs(e[last - 1]) <= tolerance * abs(d[last]))
    bound, smallest, largest = (k.var(abs(d[0])) for _ in range(3))
    with k.if_(split):
        e[last - 1] = 0
    with k.else_():
        for i in k.range(last):
            above, below = abs(e[i]), abs(d[i + 1])
            negligible = above <= tolerance * bound
            e[i] = select(negligible, 0, e[i])
            split |= negligible
            bound.set(below * (bound / (bound + above)))
            smallest.set(select(bound < smallest, bound, smallest))
            largest.set(larger(larger(above, below), largest))
    return split.get(), smallest / largest


def _shift(d: View, e: View) -> Scalar:
    """The smaller singular value of the last block of order 2."""
    last = e.shape[0]
    f, g, h = abs(d[last - 1]), e[last - 1], abs(d[last])
    return 2 * f / (sqrt((f + h) * (f + h) + g * g) + sqrt((f - h) * (f - h) + g * g)) * h


def _shifted_sweep(k: Kernel, d: View, e: View, sides: tuple[View, View] | None, shift: Scalar) -> None:
    last = e.shape[0]
    f = k.var((abs(d[0]) - shift) * (copysign(1, d[0]) + shift / d[0]))
    bulge, diagonal, upper = k.var(e[0]), k.var(d[0]), k.var(e[0])
    for i in k.range(last):
        right, r = givens(k, f.get(), bulge.get())
        # The first rotation has no entry before it, and writes one that is replaced later.
        e[maximum(i - 1, 0)] = r
        head, beside = right.of(diagonal, upper)
        below = d[i + 1]
        left, d[i] = givens(k, head, right.s * below)
        beside, below = left.of(beside, right.c * below)
        f.set(beside)
        diagonal.set(below)
        following = e[minimum(i + 1, last - 1)]
        bulge.set(left.s * following)
        upper.set(left.c * following)
        if sides is not None:
            left.apply(k, sides[0][i], sides[0][i + 1])
            right.apply(k, sides[1][i], sides[1][i + 1])
    e[last - 1], d[last] = f, diagonal


def _unshifted_sweep(k: Kernel, d: View, e: View, sides: tuple[View, View] | None) -> None:
    """Has no subtraction, so every entry keeps its relative accuracy."""
    last = e.shape[0]
    right_c, left_c, left_s = (k.var(const(x, d.dtype)) for x in (1, 1, 0))
    for i in k.range(last):
        right, r = givens(k, d[i] * right_c, e[i])
        e[maximum(i - 1, 0)] = left_s * r
        left, d[i] = givens(k, left_c * r, d[i + 1] * right.s)
        right_c.set(right.c)
        left_c.set(left.c)
        left_s.set(left.s)
        if sides is not None:
            left.apply(k, sides[0][i], sides[0][i + 1])
            right.apply(k, sides[1][i], sides[1][i + 1])
    corner = d[last] * right_c
    e[last - 1], d[last] = corner * left_s, corner * left_c
