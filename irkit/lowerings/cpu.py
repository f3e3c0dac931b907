"""jaxlib's calls to LAPACK: the typed ones, and those up to jaxlib 0.4.30, which take their sizes as operands."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from irkit import hlo
from irkit.hlo import Size
from irkit.lowerings.operations import Operation
from irkit.lowerings.spelling import LAPACK_TYPES, Choice, Number, Scratch, Spelling, flag, letters, never

_UPLO = letters("uplo", "lower", L=True, U=False)
_MODE = letters("mode", "vectors", V=True, N=False)
_UNSORTED = Choice("sort", {ord("N"): {}}, np.uint8)
_SVD_MODE = Choice(
    "mode",
    {
        ord("A"): {"vectors": True, "full": True},
        ord("S"): {"vectors": True, "full": False},
        ord("N"): {"vectors": False},
    },
    np.uint8,
)
_TRSM = (
    letters("side", "left", L=True, R=False),
    _UPLO,
    letters("trans_x", "transpose", N="N", T="T", C="C"),
    letters("diag", "unit_diagonal", U=True, N=False),
)
_SIDES = tuple(letters(f"compute_{side}", side, V=True, N=False) for side in ("left", "right"))
_RANGE = (Number("low"), Number("high"))
_ORMQR = (flag("left"), flag("transpose"))
_THIN = {"full": False}

# In a target, {t} stands for any of LAPACK's type letters, {r} for the real ones and {c} for the complex ones.
_TYPED = [
    Spelling("potrf", "lapack_{t}potrf_ffi", "a", "factor info", (_UPLO,)),
    Spelling("trsm", "lapack_{t}trsm_ffi", "a b", "x", _TRSM, {1: 0}, recognizes=lambda call: len(call.operands) < 3),
    Spelling("getrf", "lapack_{t}getrf_ffi", "a", "lu pivots info"),
    Spelling("geqrf", "lapack_{t}geqrf_ffi", "a", "a tau"),
    Spelling("geqp3", "lapack_{t}geqp3_ffi", "a jpvt", "a jpvt tau", aliases={0: 0, 1: 1}),
    Spelling("orgqr", "lapack_{r}orgqr_ffi lapack_{c}ungqr_ffi", "a tau", "q"),
    Spelling("ormqr", "lapack_{r}ormqr_ffi lapack_{c}unmqr_ffi", "a tau c", "c", _ORMQR, {2: 0}),
    Spelling("syevd", "lapack_{r}syevd_ffi lapack_{c}heevd_ffi", "a", "v w info", (_MODE, _UPLO)),
    Spelling("gesdd", "lapack_{t}gesdd_ffi", "a", "spent s u vt info", (_SVD_MODE,), implied=_THIN),
    Spelling("gesdd", "lapack_{t}gesvd_ffi", "a", "spent s u vt info", (_SVD_MODE,), implied=_THIN, suits=never),
    Spelling("geev", "lapack_{r}geev_ffi", "a", "wr wi vl vr info", _SIDES, {}),
    Spelling("geev", "lapack_{c}geev_ffi", "a", "w vl vr info", _SIDES, {}),
    Spelling("gees", "lapack_{r}gees_ffi", "a", "t z wr wi zero info", (_MODE, _UNSORTED)),
    Spelling("gees", "lapack_{c}gees_ffi", "a", "t z w zero info", (_MODE, _UNSORTED)),
    Spelling("gehrd", "lapack_{t}gehrd_ffi", "a", "a tau zero", _RANGE),
    Spelling("sytrd", "lapack_{r}sytrd_ffi lapack_{c}hetrd_ffi", "a", "a d e tau zero", (_UPLO,)),
    Spelling("gtsv", "lapack_{t}gtsv_ffi", "dl d du b", "dl d du x info", aliases={i: i for i in range(4)}),
    Spelling("gtsv_perturbed", "tridiagonal_solve_perturbed_ffi", "dl d du b", "x", aliases={}),
]

# A workspace holds LAPACK's documented minimum, and room for blocks of this width.
_BLOCK = 64


def _vector(element: str, *coefficients: int) -> Scratch:
    """A workspace whose length is the polynomial in n with these coefficients, highest power first."""

    def shape(operation: Operation) -> list[Size]:
        n = operation.size("n")
        return [sum(term * hlo.product([n] * power) for power, term in enumerate(reversed(coefficients)))]

    return Scratch(element, shape)


def _svd_work(operation: Operation) -> list[Size]:
    m, n, k = map(operation.size, "mnk")
    return [(4 * k * k if operation.options["vectors"] else 0) + 10 * k + _BLOCK * (m + n) + 1]


def _svd_real_work(operation: Operation) -> list[Size]:
    m, n, k = map(operation.size, "mnk")
    with_vectors = hlo.maximum(5 * k * (k + 1), k * (2 * hlo.maximum(m, n) + 2 * k + 1))
    return [with_vectors if operation.options["vectors"] else 7 * k]


_BLOCKED = {"work": _vector("T", _BLOCK, _BLOCK * (_BLOCK + 1))}
_SVD = {
    "work": Scratch("T", _svd_work),
    "rwork": Scratch("R", _svd_real_work),
    "iwork": Scratch("i32", lambda operation: [8 * operation.size("k")]),
}
# These handlers are not told the lengths: they assume them.
_SYEVD = {"work": _vector("T", 2, 6, 1), "iwork": _vector("i32", 5, 3)}
_HEEVD = {"work": _vector("T", 1, 2, 1), "rwork": _vector("R", 2, 5, 1), "iwork": _vector("i32", 5, 3)}
_GEEV = {"square": Scratch("T", lambda operation: [operation.size("n")] * 2), "rwork": _vector("R", 2, 0)}

_LOWER = (flag("lower", dtype=np.int32),)
_OLD_TRSM = (
    flag("left", dtype=np.int32),
    *_LOWER,
    Choice("transpose", {code: {"transpose": letter} for code, letter in enumerate("NTC")}, np.int32),
    flag("unit_diagonal", dtype=np.int32),
)
_OLD_SVD = (flag("full", dtype=np.int32), flag("vectors", dtype=np.int32))
_VECTORS = {"vectors": True}

_LEGACY = [
    Spelling("potrf", "lapack_{t}potrf", "lower batch n a", "factor info", _LOWER, {3: 0}),
    Spelling("trsm", "blas_{t}trsm", "left lower transpose unit_diagonal m n batch alpha a b", "x", _OLD_TRSM, {9: 0}),
    Spelling("trsm", "lapack_{t}trsm_ffi blas_{t}trsm_ffi", "a b alpha", "x", _TRSM, {1: 0}, suits=never),
    Spelling("getrf", "lapack_{t}getrf", "batch m n a", "lu pivots info", (), {3: 0}),
    Spelling("geqrf", "lapack_{t}geqrf", "batch m n lwork a", "a tau zero work", (), {4: 0}, scratch=_BLOCKED),
    Spelling("orgqr", "lapack_{r}orgqr lapack_{c}ungqr", "batch m n r lwork a tau", "q zero work", (), {5: 0},
             scratch=_BLOCKED),
    Spelling("syevd", "lapack_{r}syevd", "lower batch n a", "v w info work iwork", _LOWER, {3: 0},
             implied=_VECTORS, scratch=_SYEVD),
    Spelling("syevd", "lapack_{c}heevd", "lower batch n a", "v w info work rwork iwork", _LOWER, {3: 0},
             implied=_VECTORS, scratch=_HEEVD),
    Spelling("gesdd", "lapack_{r}gesdd", "full vectors batch m n lwork a", "spent s u vt info iwork work",
             _OLD_SVD, {6: 0}, scratch=_SVD),
    Spelling("gesdd", "lapack_{c}gesdd", "full vectors batch m n lwork a", "spent s u vt info iwork rwork work",
             _OLD_SVD, {6: 0}, scratch=_SVD),
    Spelling("geev", "lapack_{r}geev", "batch n compute_left compute_right a", "square square square wr wi vl vr info",
             _SIDES, {}, scratch=_GEEV),
    Spelling("geev", "lapack_{c}geev", "batch n compute_left compute_right a", "square rwork w vl vr info",
             _SIDES, {}, scratch=_GEEV),
    Spelling("gees", "lapack_{r}gees", "batch n mode sort a", "t wr wi z zero info", (_MODE, _UNSORTED), {4: 0}),
    Spelling("gees", "lapack_{c}gees", "batch n mode sort a", "t rwork w z zero info", (_MODE, _UNSORTED), {4: 0},
             scratch={"rwork": _vector("R", 1, 0)}),
    Spelling("gehrd", "lapack_{t}gehrd", "n low high lda batch lwork a", "a tau zero work", _RANGE, {6: 0},
             scratch=_BLOCKED),
    Spelling("sytrd", "lapack_{r}sytrd lapack_{c}hetrd", "n lower lda batch lwork a", "a d e tau zero work",
             _LOWER, {5: 0}, scratch=_BLOCKED),
]  # fmt: skip


def _each_type(row: Spelling, legacy: bool) -> Iterator[Spelling]:
    row = replace(row, platform="cpu", legacy=legacy)
    for pattern in row.target.split():
        if "{" not in pattern:
            yield row
        for placeholder, prefixes in (("{t}", "sdcz"), ("{r}", "sd"), ("{c}", "cz")):
            for letter in prefixes if placeholder in pattern else ():
                yield replace(row, target=pattern.replace(placeholder, letter), elements=(LAPACK_TYPES[letter],))


SPELLINGS = [
    *(spelling for row in _TYPED for spelling in _each_type(row, legacy=False)),
    *(spelling for row in _LEGACY for spelling in _each_type(row, legacy=True)),
]
