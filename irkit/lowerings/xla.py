"""The spellings that XLA expands by itself: StableHLO's two ops, and the calls that JAX writes for a TPU."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from irkit.lowerings.spelling import Choice, Spelling, flag


def _eigh_fields(raw: bytes) -> Mapping[str, Any]:
    """The text is `lower,sort,iterations,tolerance`. Sorted eigenvalues serve a call that asks for no order."""
    return {"lower": int(raw.partition(b",")[0]) if raw else 1}


_LOWER = flag("lower")
_TRANSPOSE = {"NO_TRANSPOSE": {"transpose": "N"}, "TRANSPOSE": {"transpose": "T"}, "ADJOINT": {"transpose": "C"}}
_TRSM = (flag("left_side", "left"), _LOWER, Choice("transpose_a", _TRANSPOSE, str), flag("unit_diagonal"))

CHOLESKY = Spelling("potrf", "stablehlo.cholesky", "a", "clean_factor", (_LOWER,), platform="any")
TRIANGULAR_SOLVE = Spelling("trsm", "stablehlo.triangular_solve", "a b", "x", _TRSM, platform="any")

_ROWS = [
    CHOLESKY,
    TRIANGULAR_SOLVE,
    Spelling("getrf", "LuDecomposition", "a", "lu swaps row_order"),
    Spelling("geqrf", "Qr", "a", "a tau"),
    Spelling("orgqr", "ProductOfElementaryHouseholderReflectors", "a tau", "q"),
    Spelling("syevd", "Eigh", "a", "v_or_nan w_or_nan", (_LOWER,), implied={"vectors": True}, unpack=_eigh_fields),
]

SPELLINGS = [replace(row, platform=row.platform or "tpu", order="logical", elements=()) for row in _ROWS]
