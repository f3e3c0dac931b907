"""jaxlib's calls to the GPU vendors' solvers: the typed ones, and the older ones with a C struct as descriptor."""

from __future__ import annotations

import struct
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from irkit import hlo
from irkit.custom_call import CustomCall
from irkit.hlo import where
from irkit.lowerings.forms import Perform
from irkit.lowerings.operations import Operation, Results
from irkit.lowerings.spelling import Choice, Spelling, flag, never

PREFIXES = {"cuda": "cu", "rocm": "hip", "oneapi": "oneapi"}


def _sides(operation: Operation) -> tuple[int, int] | None:
    m, n = operation.size("m"), operation.size("n")
    return (m, n) if isinstance(m, int) and isinstance(n, int) else None


def _for_jacobi(operation: Operation) -> bool:
    return (sides := _sides(operation)) is not None and max(sides) <= 1024


def _is_tall(operation: Operation) -> bool:
    return (sides := _sides(operation)) is not None and sides[0] >= sides[1]


def _jacobi(operation: Operation, write: Perform) -> Results:
    """The batched solver, which is the fast one for small matrices, gives only full factors."""
    sides = _sides(operation)
    if operation.options["full"] or (sides and min(sides) > 32):
        return write(operation)
    results = write(operation.with_options(full=True))
    shapes = {name: operation.shape(operation.signature.results[name]) for name in ("u", "vt")}
    return results | {name: hlo.leading(results[name], shape) for name, shape in shapes.items()}


def _at_least_three_rows(operation: Operation, write: Perform) -> Results:
    """gtsv2 takes no smaller system, so such a one gets rows of the identity."""
    n = operation.size("n")
    if isinstance(n, int) and n >= 3:
        return write(operation)
    operands, extra = dict(operation.operands), 3 - n if isinstance(n, int) else 3
    operands["du"] = where(hlo.index(operands["du"], -1) < operation.size("n-1"), operands["du"], 0)
    high = [*[0] * operation.batch_rank, extra]
    padded = {name: hlo.pad(value, name == "d", high=high) for name, value in operands.items()}
    results = write(operation.with_operands(**padded))
    return results | {"x": hlo.leading(results["x"], operation.shape("T n r"))}


def _is_transposed(call: CustomCall) -> bool:
    return isinstance(call.backend_config, dict) and bool(call.backend_config.get("transposed"))


_LOWER, _SIDES = (flag("lower"),), (flag("left"), flag("right"))
_SVD = (flag("full_matrices", "full"), flag("compute_uv", "vectors"))
_MAGMA, _VECTORS = {"magma": "auto"}, {"vectors": True}
_REAL, _COMPLEX = ("f32", "f64"), ("complex<f32>", "complex<f64>")

# In a target, {p} stands for the vendor's prefix. A row with a platform is that vendor's alone.
_TYPED = [
    Spelling("potrf", "{p}solver_potrf_ffi", "a", "factor info", _LOWER),
    Spelling("getrf", "{p}solver_getrf_ffi", "a", "lu pivots info"),
    Spelling("pivots_to_permutation", "{p}_lu_pivots_to_permutation", "pivots", "permutation", (), {},
             elements=("i32",)),
    Spelling("geqrf", "{p}solver_geqrf_ffi", "a", "a tau"),
    Spelling("geqp3", "{p}hybrid_geqp3", "a jpvt", "a jpvt tau", (), {0: 0, 1: 1}, hints=_MAGMA),
    Spelling("orgqr", "{p}solver_orgqr_ffi", "a tau", "q"),
    Spelling("ormqr", "{p}solver_ormqr_ffi", "a tau c", "c", (flag("left"), flag("transpose")), {2: 0}),
    Spelling("syevd", "{p}solver_syevd_ffi", "a", "v w info", _LOWER, implied=_VECTORS,
             hints={"algorithm": np.uint8(0)}),
    Spelling("gesdd", "{p}solver_gesvdj_ffi", "a", "spent s u vt_adjoint info", _SVD, suits=_for_jacobi, adapt=_jacobi),
    Spelling("gesdd", "{p}solver_gesvd_ffi", "a", "spent s u vt info", _SVD, hints={"transposed": False},
             recognizes=lambda call: not _is_transposed(call), suits=_is_tall),
    # gesvd takes no wide matrix. Stored by rows, one is its own transpose, whose factors change places.
    Spelling("gesdd", "{p}solver_gesvd_ffi", "a", "spent s vt u info", _SVD, hints={"transposed": True}, order="row",
             suits=lambda operation: _sides(operation) is not None),
    # Which side of a symbolic matrix is the longer is not known, and Jacobi's method takes either.
    Spelling("gesdd", "{p}solver_gesvdj_ffi", "a", "spent s u vt_adjoint info", _SVD),
    Spelling("gesdd", "{p}solver_gesvdp_ffi", "a", "spent s u vt_adjoint info", _SVD, suits=never),
    Spelling("gesdd", "hipsolver_gesdd_ffi", "a", "spent s u vt info", (*_SVD, Choice("transposed", {False: {}})),
             platform="rocm", suits=never),
    Spelling("geev", "{p}hybrid_eig_real", "a", "wr wi vl vr info", _SIDES, {}, hints=_MAGMA, elements=_REAL),
    Spelling("geev", "{p}hybrid_eig_comp", "a", "w vl vr info", _SIDES, {}, hints=_MAGMA, elements=_COMPLEX),
    Spelling("geev", "cusolver_geev_ffi", "a", "spent w packed_vl packed_vr info", _SIDES, {},
             platform="cuda", suits=never),
    Spelling("sytrd", "{p}solver_sytrd_ffi", "a", "a d e tau zero", _LOWER),
    Spelling("gtsv", "{p}sparse_gtsv2_ffi", "dl d du b", "x_or_nan", (), {3: 0}, adapt=_at_least_three_rows),
    Spelling("gtsv_perturbed", "{p}_tridiagonal_solve_perturbed", "dl d du b", "x", (), {}),
    Spelling("cholesky_update", "{p}_cholesky_update_ffi", "r w", "r vector", (), {0: 0, 1: 1}, order="row",
             elements=_REAL, suits=never),
]  # fmt: skip


def _descriptor(layout: str, names: str) -> Callable[[bytes], Mapping[str, Any]]:
    return lambda raw: dict(zip(names.split(), struct.unpack_from(layout, raw), strict=True))


def _is_wide(call: CustomCall) -> bool:
    shape = getattr(call.operands[0].type, "shape", []) if call.operands else []
    return len(shape) > 1 and shape[-2] < shape[-1]


# The enumerators are cuSOLVER's, then hipSOLVER's.
_UPLO = (Choice("uplo", {code: {"lower": code in (0, 122)} for code in (0, 1, 121, 122)}),)
_JOBZ = Choice("jobz", {code: {"vectors": code in (1, 202)} for code in (0, 1, 201, 202)})
_ECON = Choice("econ", {0: {"full": True}, 1: {"full": False}})
_JOBU = Choice("jobu", {ord(job): {"vectors": job != "N", "full": job == "A"} for job in "ASN"})
_FILL = _descriptor("<2i", "type uplo")
_GESVD = _descriptor("<5ib", "type batch m n lwork jobu")

_LEGACY = [
    Spelling("potrf", "{p}solver_potrf", "a", "factor info work", _UPLO, unpack=_FILL),
    Spelling("getrf", "{p}solver_getrf {p}blas_getrf_batched", "a", "lu pivots info work"),
    Spelling("geqrf", "{p}solver_geqrf", "a", "a tau zero work"),
    Spelling("geqrf", "{p}blas_geqrf_batched", "a", "a tau work work"),
    Spelling("orgqr", "{p}solver_orgqr", "a tau", "q zero work"),
    Spelling("syevd", "{p}solver_syevd", "a batch", "v w info work", _UPLO, implied=_VECTORS, unpack=_FILL,
             recognizes=lambda call: len(call.operands) == 2),
    Spelling("syevd", "{p}solver_syevd {p}solver_syevj", "a", "v w info work", _UPLO, implied=_VECTORS, unpack=_FILL),
    Spelling("gesdd", "{p}solver_gesvd", "a", "spent s vt u info work", (_JOBU,), unpack=_GESVD, order="row",
             recognizes=_is_wide),
    Spelling("gesdd", "{p}solver_gesvd", "a", "spent s u vt info work", (_JOBU,), unpack=_GESVD),
    Spelling("gesdd", "{p}solver_gesvdj", "a", "spent s u vt_adjoint info work", (_JOBZ, _ECON),
             unpack=_descriptor("<7i", "type batch m n lwork jobz econ")),
    Spelling("sytrd", "{p}solver_sytrd", "a", "a d e tau zero work", _UPLO, unpack=_FILL),
    Spelling("gtsv", "{p}sparse_gtsv2_f32 {p}sparse_gtsv2_f64 {p}sparse_gtsv2_f32_ffi {p}sparse_gtsv2_f64_ffi",
             "dl d du b", "x_or_nan work", elements=_REAL),
    Spelling("cholesky_update", "cu_cholesky_update", "r w", "r vector", order="row", platform="cuda", elements=_REAL),
]  # fmt: skip

SPELLINGS = [
    replace(row, target=pattern.format(p=prefix), platform=platform, legacy=legacy)
    for platform, prefix in PREFIXES.items()
    for legacy, rows in ((False, _TYPED), (True, [] if platform == "oneapi" else _LEGACY))
    for row in rows
    if row.platform in ("", platform)
    for pattern in row.target.split()
]
