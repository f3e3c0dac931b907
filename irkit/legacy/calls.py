"""Replaces the custom calls that jaxlib has dropped by today's calls and ops."""

from __future__ import annotations

import re
from collections.abc import Iterable

from irkit.analysis.traits import stablehlo_ops
from irkit.core import erase_unused, replace
from irkit.errors import Refusal
from irkit.mlir import ir

# Wider than the tables, whose import it spares every program of today's.
_MAY_BE_DROPPED = re.compile(r"(lapack|blas|(cu|hip)(solver|blas|sparse|_chol))\w+(?<!_ffi)|\w+_f(32|64)_ffi|\w+fft")
_OF_SIZES = stablehlo_ops("concatenate constant convert divide multiply reshape")


def upgrade_calls(calls: Iterable[ir.Operation]) -> None:
    """A call that is not as its target requires stays, for the pass that lowers it to say what is wrong."""
    parents = set()
    for op in calls:
        target = op.attributes["call_target_name"].value
        with_alpha = target.endswith("trsm_ffi") and len(op.operands) == 3
        if not with_alpha and not _MAY_BE_DROPPED.fullmatch(target):
            continue
        try:
            with op.location, ir.InsertionPoint(op):
                values = _upgraded(op.opview, target)
        except Refusal:
            continue
        if values is not None:
            parents.add(op.parent)
            replace(op, values)
    # The sizes, flags and descriptors that only old calls took. Some are f64, which not all targets have.
    for parent in parents:
        erase_unused(parent, _OF_SIZES)


def _upgraded(op: ir.OpView, target: str) -> list[ir.Value] | None:
    from irkit.lowerings import ducc_fft, linalg
    from irkit.lowerings.site import Site

    if target in ducc_fft.TARGETS:
        return ducc_fft.lower(Site(op))
    if target not in linalg.BY_TARGET:
        return None
    site = Site(op)
    return linalg.lower(site, linalg.spelling_of(site).platform)
