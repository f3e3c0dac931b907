"""Jacobi's methods, for the eigenvalues and singular values of many tiny matrices.

They do more arithmetic than the QR iterations, but the same for every matrix, so they can run in lockstep.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from irkit.kernels import householder
from irkit.kernels.builder import Scalar, View, abs2, const, copysign, finfo, is_finite, real_dtype, select, sqrt
from irkit.kernels.lockstep import Lockstep
from irkit.kernels.spectral.common import larger, magnitude

MAX_ORDER = 8
MAX_SWEEPS = 30


def eigenvalues(k: Lockstep, a: View, w: View) -> Scalar:
    """Destroys the Hermitian `a`, and writes its eigenvalues in rising order. Returns whether that went well."""
    n, eps = a.shape[0], finfo(a.dtype).eps
    undo = _normalize(k, a)

    def rotate(p: Scalar, q: Scalar) -> Scalar:
        first, second, coupling = a[p, p].real, a[q, q].real, a[p, q]
        active, c, s, shift = _rotation(first, second, coupling, eps / 2)
        for i in k.range(n):
            x, y = c * a[i, p] - s.conj() * a[i, q], s * a[i, p] + c * a[i, q]
            a[i, p], a[i, q], a[p, i], a[q, i] = x, y, x.conj(), y.conj()
        a[p, p], a[q, q] = first - shift, second + shift
        a[p, q], a[q, p] = select(active, 0, coupling), select(active, 0, coupling.conj())
        return active

    converged = _sweep(k, n, rotate)
    for i in k.range(n):
        w[i] = a[i, i].real * undo
    _sort(k, w)
    return converged & is_finite(undo)


def singular_values(k: Lockstep, columns: View, s: View) -> Scalar:
    """Makes the columns of a tall matrix orthogonal, and writes their norms in falling order. Returns as above."""
    n, length = columns.shape
    assert isinstance(length, int)
    undo, real = _normalize(k, columns), real_dtype(columns.dtype)

    def rotate(p: Scalar, q: Scalar) -> Scalar:
        x, y = columns[p], columns[q]
        first, second = (k.sum(abs2, column, dtype=real) for column in (x, y))
        active, c, s, _ = _rotation(first, second, k.dot(x, y, conjugate=True), finfo(real).eps * length**0.5)
        for i in k.range(length):
            x[i], y[i] = c * x[i] - s.conj() * y[i], s * x[i] + c * y[i]
        return active

    converged = _sweep(k, n, rotate)
    for i in k.range(n):
        s[i] = householder.norm(k, columns[i]) * undo
    _sort(k, s.flip(0))
    return converged & is_finite(undo)


def _normalize(k: Lockstep, a: View) -> Scalar:
    """Scales by a power of two to entries of about 1. Returns the inverse factor, or NaN if `a` is not finite."""
    real = real_dtype(a.dtype)
    limits = finfo(real)
    largest, finite = k.var(limits.tiny, real), k.var(True)
    for at in k.each(a):
        largest.set(larger(magnitude(a[at]), largest))
        finite &= is_finite(a[at])
    bits = f"i{real.bits}"
    exponent = (largest.bitcast(bits) & const(math.inf, real).bitcast(bits)).bitcast(real)
    power = select(exponent < 1 / limits.tiny, exponent, 1 / limits.tiny)
    factor = 1 / power
    for at in k.each(a):
        a[at] = select(finite, a[at] * factor, 0)
    return select(finite, power, math.nan)


def _rotation(
    first: Scalar, second: Scalar, coupling: Scalar, tolerance: float
) -> tuple[Scalar, Scalar, Scalar, Scalar]:
    """Whether a Hermitian matrix of order 2 needs a rotation; its cosine and sine; and how far the diagonal moves.

    One that needs none gets the identity, so that no lane's result depends on how long the others take.
    """
    square, half_gap = abs2(coupling), 0.5 * (second - first)
    active = square > tolerance**2 * abs(first * second) + finfo(first.dtype).eps ** 5
    tangent = select(active, coupling / (half_gap + copysign(sqrt(half_gap * half_gap + square), half_gap)), 0)
    cosine = 1 / sqrt(1 + abs2(tangent))
    return active, cosine, cosine * tangent, (tangent * coupling.conj()).real


def _sweep(k: Lockstep, n: Scalar | int, rotate: Callable[[Scalar, Scalar], Scalar]) -> Scalar:
    """Rotates all pairs until none needs it, and returns whether that came to pass."""
    busy, sweeps = k.var(True), k.var(0)
    with k.while_(lambda: k.any(busy) & (sweeps < MAX_SWEEPS)):
        busy.set(False)
        sweeps += 1
        for p in k.range(n - 1):
            for q in k.range(p + 1, n):
                busy |= rotate(p, q)
    return ~busy


def _sort(k: Lockstep, values: View) -> None:
    for last in k.range(values.shape[0]):
        for i in k.reversed(last):
            x, y = values[i], values[i + 1]
            values[i], values[i + 1] = select(y < x, y, x), select(y < x, x, y)
