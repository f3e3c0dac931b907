"""Hard matrices, and for each kernel of linear algebra: LAPACK's answer, and the errors of any answer."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.linalg
from kernel_harness import tensor

from irkit.kernels import cholesky, eig, eigh, hessenberg, lu, qr, schur, svd, triangular_solve, tridiagonal
from irkit.kernels.tridiagonal_solve import gtsv

KINDS = (
    "random",
    "singular",
    "low rank",
    "clustered",
    "graded",
    "tiny",
    "huge",
    "zero",
    "triangular",
    "cyclic",
    "sparse",
)


def matrix(kind, m, n, dtype, rng):
    def normal(*shape):
        return rng.standard_normal(shape) + (1j * rng.standard_normal(shape) if np.dtype(dtype).kind == "c" else 0)

    a, k, is_single = normal(m, n), min(m, n), np.finfo(dtype).bits == 32
    if kind == "singular":
        a[:, n // 2 : n // 2 + 1], a[-1:] = 0, a[:1]
    elif kind == "low rank":
        a = normal(m, 2) @ normal(2, n)
    elif kind == "clustered" and k:
        q = np.linalg.qr(normal(m, k))[0]
        values = 1 + np.arange(k) % 2 + 4 * np.finfo(dtype).eps * rng.random(k)
        a = q * values @ adjoint(q if m == n else np.linalg.qr(normal(n, k))[0])
    elif kind == "graded":
        a *= np.outer(np.logspace(0, -8, m), np.logspace(0, -8, n))
    elif kind in ("tiny", "huge"):
        a *= (1e25 if is_single else 1e250) ** (1 if kind == "huge" else -1)
    elif kind == "zero":
        a *= 0
    elif kind == "triangular":
        a = np.eye(m, n) + np.eye(m, n, 1)
    elif kind == "cyclic":
        a = np.roll(np.eye(m, n), 1, axis=0)
    elif kind == "sparse":
        a = np.round(a) * (rng.random((m, n)) < 0.3)
    return a.astype(dtype)


def adjoint(a):
    return a.conj().T


def wide(x):
    return x.astype(np.complex128) if x.dtype.kind in "fc" else x


def size(a):
    peak = np.abs(a).max(initial=0)
    return peak and peak * np.linalg.norm(a / peak)


def off(got, want, scale=None):
    """The distance, relative to `want` or to a given scale."""
    return size(got - want) / ((size(want) if scale is None else scale) or 1)


def skew(q):
    return off(adjoint(q) @ q, np.eye(q.shape[1]))


def q_of(vectors, tau, offset=0):
    q = np.eye(len(vectors), dtype=complex)
    for j, factor in enumerate(tau):
        v = np.concatenate([np.zeros(j + offset), [1], vectors[j + offset + 1 :, j]])
        q -= factor * np.outer(q @ v, v.conj())
    return q


def lapack(name, *arrays, **options):
    if arrays[0].dtype.kind == "c":
        name = {"orgqr": "ungqr", "ormqr": "unmqr", "syevd": "heevd", "sytrd": "hetrd"}.get(name, name)
    return scipy.linalg.get_lapack_funcs(name, arrays[:1])(*arrays, **options)


def hermitian(a, lower):
    part = np.tril(a, -1) if lower else np.triu(a, 1)
    return part + adjoint(part) + np.diag(a.diagonal().real)


class Problem(NamedTuple):
    kernel: Callable
    reference: Callable
    """LAPACK's results for the same operands."""
    errors: Callable
    """From the operands and the results, in double precision, to numbers that should be near eps."""
    operands: Callable = lambda a: [a]
    square: bool = False

    def types(self, batch, m, n, dtype):
        """None for `m` and `n` makes every size symbolic."""
        operands = self.operands(np.ones((m or 3, (m if self.square else n) or 3), dtype))
        return [tensor([batch, *(s if m else None for s in x.shape)], x.dtype) for x in operands]


def _potrf(lower):
    def operands(a):
        """Positive definite in one triangle, with something else in the other."""
        scale = size(wide(a)) or 1
        gram = (wide(a) / scale) @ adjoint(wide(a) / scale) + 1e-3 * np.eye(len(a))
        gram = (gram if a.dtype.kind == "c" else gram.real) * scale
        return [
            np.where(np.tri(len(a), dtype=bool) if lower else np.tri(len(a), dtype=bool).T, gram, a).astype(a.dtype)
        ]

    def errors(a, factor, info):
        other = partial(np.triu, k=1) if lower else partial(np.tril, k=-1)
        assert info == 0 and np.array_equal(other(factor), other(a))
        left = np.tril(factor) if lower else adjoint(np.triu(factor))
        return [off(left @ adjoint(left), hermitian(a, lower))]

    reference = partial(lapack, "potrf", lower=lower, clean=False)
    return Problem(partial(cholesky.potrf, lower=lower), reference, errors, operands, square=True)


def _trsm(left, lower, transpose, unit):
    def operands(b):
        n = b.shape[0 if left else 1]
        a = matrix("random", n, n, b.dtype, np.random.default_rng(n)) / max(n, 1)
        return [(a + 2 * np.eye(n)).astype(b.dtype), b]

    def triangle(a):
        t = np.tril(a) if lower else np.triu(a)
        t = t - np.diag(t.diagonal() - 1) if unit else t
        return {"N": t, "T": t.T, "C": adjoint(t)}[transpose]

    def reference(a, b):
        trsm = scipy.linalg.get_blas_funcs("trsm", [a])
        return [trsm(1, a, b, side=not left, lower=lower, trans_a="NTC".index(transpose), diag=unit)]

    kernel = partial(triangular_solve.trsm, left=left, lower=lower, transpose=transpose, unit_diagonal=unit)
    return Problem(kernel, reference, lambda a, b, x: [off(triangle(a) @ x if left else x @ triangle(a), b)], operands)


def _lu_errors(a, packed, pivots, info):
    k, swapped = min(a.shape), a.copy()
    for i, j in enumerate(pivots - 1):
        swapped[[i, j]] = swapped[[j, i]]
    assert info == next((i + 1 for i in range(k) if packed[i, i] == 0), 0)
    assert np.abs(np.tril(packed, -1)).max(initial=0) <= 1.42, "a pivot was not the largest"
    return [off((np.tril(packed, -1)[:, :k] + np.eye(len(a), k)) @ np.triu(packed)[:k], swapped)]


def _getrf(a):
    packed, pivots, info = lapack("getrf", a)
    return packed, pivots + 1, info


def _qr_errors(a, packed, tau):
    q = q_of(packed, tau)
    return [off(q @ np.triu(packed), a), skew(q), size(packed.diagonal().imag)]


def _pivoted_qr_errors(a, _, packed, order, tau):
    assert sorted(order) == list(range(1, a.shape[1] + 1))
    diagonal = np.abs(packed.diagonal())
    rise = np.maximum(diagonal[1:] - 1.01 * diagonal[:-1], 0)
    return [*_qr_errors(a[:, order - 1], packed, tau), off(rise, 0, size(a))]


def _reflectors(a):
    """Those of a tall matrix."""
    a = a if a.shape[0] >= a.shape[1] else a.T
    return list(lapack("geqrf", a)[:2]) if a.size else [a, np.zeros(0, a.dtype)]


def _ormqr(left, transpose):
    def operands(a):
        packed, tau = _reflectors(a)
        return [
            packed,
            tau,
            matrix("random", *(len(packed), 5)[:: 1 if left else -1], a.dtype, np.random.default_rng(0)),
        ]

    def errors(packed, tau, c, product):
        q = adjoint(q_of(packed, tau)) if transpose else q_of(packed, tau)
        return [off(product, q @ c if left else c @ q)]

    def reference(a, tau, c):
        is_complex = a.dtype.kind == "c"
        ormqr = scipy.linalg.get_lapack_funcs("unmqr" if is_complex else "ormqr", [a])
        return ormqr("L" if left else "R", "TC"[is_complex] if transpose else "N", a, tau, c, 999)[:1]

    return Problem(partial(qr.ormqr, left=left, transpose=transpose), reference, errors, operands)


def _syevd(lower, vectors):
    def errors(a, *results):
        *v, w, info = results
        whole = hermitian(a, lower)
        assert info == 0 and (np.diff(w.real) >= 0).all()
        return [off(v[0] * w @ adjoint(v[0]), whole), skew(v[0])] if v else [off(w, np.linalg.eigvalsh(whole))]

    def reference(a):
        w, v, info = lapack("syevd", a, lower=lower, compute_v=vectors)
        return [v, w, info][not vectors :]

    return Problem(partial(eigh.syevd, lower=lower, vectors=vectors), reference, errors, square=True)


def _gesdd(vectors, full):
    def errors(a, s, *results):
        *factors, info = results
        assert info == 0 and (np.diff(s.real) <= 0).all() and (s.real >= 0).all()
        if not factors:
            return [off(s, np.linalg.svd(a, compute_uv=False))]
        (u, vt), (m, n), k = factors, a.shape, len(s)
        assert (u.shape, vt.shape) == (((m, m), (n, n)) if full else ((m, k), (k, n)))
        return [off(u[:, :k] * s @ vt[:k], a), skew(u), skew(adjoint(vt))]

    def reference(a):
        u, s, vt, info = lapack("gesdd", a, compute_uv=vectors, full_matrices=full)
        return [s, u, vt, info] if vectors else [s, info]

    return Problem(partial(svd.gesdd, vectors=vectors, full=full), reference, errors)


def _eig_errors(a, w, left, right, info):
    assert info == 0
    lengths = [off(np.linalg.norm(v, axis=0), np.ones(len(a))) for v in (left, right)]
    residuals = [off(a @ right, right * w, size(a)), off(adjoint(a) @ left, left * w.conj(), size(a))]
    return [*residuals, *lengths, off(w.sum(), a.trace(), size(a))]


def _geev(a):
    # Some builds of LAPACK do not scale the eigenvalues back.
    scale = np.abs(a).max() or 1
    w, left, right = scipy.linalg.eig(a / scale, left=True)
    return w * scale, left, right, 0


def _schur_errors(a, t, z, w, info):
    below = t.diagonal(-1) != 0
    assert info == 0 and not np.tril(t, -2).any() and not (below[1:] & below[:-1]).any()
    return [off(z @ t @ adjoint(z), a), skew(z), off(w.real, t.diagonal().real, size(a))]


def _gees(a):
    t, z = scipy.linalg.schur(a)
    return t, z, t.diagonal(), 0


def _hessenberg_errors(a, packed, tau):
    q = q_of(packed, tau, 1)
    return [off(q @ np.triu(packed, -1) @ adjoint(q), a), skew(q)]


def _sytrd(lower):
    def errors(a, packed, d, e, tau):
        whole = hermitian(a, lower)
        if not lower:
            whole, packed, d, e, tau = map(np.flip, (whole, packed, d, e, tau))
        assert np.array_equal(packed.diagonal(-1), e)
        q, band = q_of(packed, tau, 1), np.diag(d) + np.diag(e, 1) + np.diag(e, -1)
        return [off(q @ band @ adjoint(q), whole), skew(q)]

    return Problem(
        partial(tridiagonal.sytrd, lower=lower), lambda a: lapack("sytrd", a, lower=lower)[:4], errors, square=True
    )


def _bands(b):
    return [*matrix("random", 3, len(b), b.dtype, np.random.default_rng(b.size)), b]


def _gtsv(dl, d, du, b):
    return [scipy.linalg.solve_banded((1, 1), [np.roll(du, 1), d, np.roll(dl, -1)], b), 0]


def _gtsv_errors(dl, d, du, b, x, info):
    a = np.diag(d) + np.diag(dl[1:], -1) + np.diag(du[:-1], 1)
    assert info == 0
    return [off(a @ x, b, size(a) * size(x))]


PROBLEMS = {
    "potrf_lower": _potrf(True),
    "potrf_upper": _potrf(False),
    "trsm_left": _trsm(left=True, lower=True, transpose="N", unit=True),
    "trsm_adjoint": _trsm(left=True, lower=True, transpose="C", unit=False),
    "trsm_right": _trsm(left=False, lower=False, transpose="T", unit=False),
    "getrf": Problem(lu.getrf, _getrf, _lu_errors),
    "geqrf": Problem(qr.geqrf, lambda a: lapack("geqrf", a)[:2], _qr_errors),
    "geqp3": Problem(
        qr.geqp3, lambda a, _: lapack("geqp3", a)[:3], _pivoted_qr_errors, lambda a: [a, np.zeros(a.shape[1], np.int32)]
    ),
    "orgqr": Problem(
        qr.orgqr,
        lambda a, tau: lapack("orgqr", a, tau)[:1],
        lambda a, tau, q: [off(q, q_of(a, tau)[:, : a.shape[1]])],
        _reflectors,
    ),
    "ormqr_left": _ormqr(left=True, transpose=True),
    "ormqr_right": _ormqr(left=False, transpose=True),
    "syevd": _syevd(lower=False, vectors=True),
    "syevd_values": _syevd(lower=True, vectors=False),
    "gesdd_full": _gesdd(vectors=True, full=True),
    "gesdd_thin": _gesdd(vectors=True, full=False),
    "gesdd_values": _gesdd(vectors=False, full=False),
    "geev": Problem(partial(eig.geev, left=True, right=True), _geev, _eig_errors, square=True),
    "gees": Problem(partial(schur.gees, vectors=True), _gees, _schur_errors, square=True),
    "gehrd": Problem(
        partial(hessenberg.gehrd, low=1, high=1 << 20),
        lambda a: lapack("gehrd", a)[:2],
        _hessenberg_errors,
        square=True,
    ),
    "sytrd_lower": _sytrd(True),
    "sytrd_upper": _sytrd(False),
    "gtsv": Problem(lambda *operands: gtsv(*operands)[3:], _gtsv, _gtsv_errors, _bands),
}

# Ours may be this many times LAPACK's error, or the error that rounding alone explains.
SLACK = 8


def assert_as_accurate_as_lapack(name, compiled, matrices):
    """`compiled` takes batches."""
    problem = PROBLEMS[name]
    cases = [problem.operands(a) for a in matrices]
    results = compiled(*map(np.stack, zip(*cases, strict=True)))
    for index, operands in enumerate(cases):
        ours, theirs = (
            problem.errors(*(wide(np.asarray(x)) for x in (*operands, *answer)))
            for answer in ([result[index] for result in results], problem.reference(*operands))
        )
        rounding = np.finfo(matrices[0].dtype).eps * np.sqrt(max(matrices[0].shape))
        assert np.all(ours <= SLACK * np.fmax(theirs, rounding)), f"matrix {index}: {ours}, LAPACK {theirs}"
