"""Householder reflectors 1 - τ v vᴴ on matrices stored by columns. Here v[0] is stored, and is 1."""

from __future__ import annotations

from irkit.kernels.builder import Index, Kernel, Scalar, View, abs2, copysign, finfo, maximum, real_dtype, sqrt
from irkit.kernels.spectral.common import magnitude, set_identity


def generate(k: Kernel, x: View) -> Scalar:
    real = real_dtype(x.dtype)
    alpha, tail = x[0], x[1:]
    peak = k.var(abs(alpha.imag))
    for i in k.range(tail.shape[0]):
        peak.set(maximum(magnitude(tail[i]), peak))
    tau = k.var(0, x.dtype)
    with k.if_(peak != 0):
        size = maximum(maximum(peak, abs(alpha.real)), finfo(real).tiny)
        beta = -copysign(sqrt(k.sum(lambda p: abs2(p / size), x, dtype=real)), alpha.real)
        head = alpha / size
        tau.set((beta - head) / beta)
        inverse = 1 / (head - beta)
        for at in k.each(tail):
            tail[at] = tail[at] / size * inverse
        x[0] = beta * size
    return tau.get()


def apply_left(k: Kernel, v: View, tau: Scalar, columns: View) -> None:
    for c in k.range(columns.shape[0]):
        column = columns[c]
        amount = tau * k.dot(v, column, conjugate=True)
        for at in k.each(column, v):
            column[at] -= amount * v[at]


def apply_right(k: Kernel, v: View, tau: Scalar, columns: View, work: View) -> None:
    """`work` is as long as a column."""
    k.fill(work, 0)
    for c in k.range(columns.shape[0]):
        weight = tau * v[c]
        for at in k.each(work, columns):
            work[at] += weight * columns[c][at]
    for c in k.range(columns.shape[0]):
        weight = v[c].conj()
        for at in k.each(work, columns):
            columns[c][at] -= weight * work[at]


def transform_back(k: Kernel, vectors: View, tau: View, offset: Index, basis: View, columns: View) -> None:
    """Sets `columns` to the product of some reflectors times the real `basis`, continued as an identity.

    Reflector j is `vectors[j, j + offset :]`, and there is one for each entry of `tau`.
    """
    set_identity(k, columns)
    for at in k.each(basis, columns):
        columns[at] = basis[at]
    for j in k.reversed(tau.shape[0]):
        apply_left(k, vectors[j, j + offset : columns.shape[1]], tau[j], columns[:, j + offset :])
