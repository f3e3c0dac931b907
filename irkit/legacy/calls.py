"""Replaces the custom calls that jaxlib has dropped by today's calls and ops."""

from __future__ import annotations

import re
from collections.abc import Iterable

from irkit.core import replace
from irkit.errors import Refusal
from irkit.mlir import ir

# Wider than the tables, whose import it spares every program of today's.
_MAY_BE_DROPPED = re.compile(r"(lapack|blas|(cu|hip)(solver|blas|sparse|_chol))\w+(?<!_ffi)|\w+_f(32|64)_ffi|\w+fft")
_OF_SIZES = {f"stablehlo.{name}" for name in ("constant", "convert", "reshape", "concatenate", "multiply", "divide")}


def upgrade_calls(calls: Iterable[ir.Operation]) -> None:
    """A call that is not as its target requires stays, for the pass that lowers it to say what is wrong."""
    blocks = set()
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
            blocks.add(op.block)
            replace(op, values)
    for block in blocks:
        _erase_unused(block)


def _upgraded(op: ir.OpView, target: str) -> list[ir.Value] | None:
    from irkit.lowerings import ducc_fft, linalg
    from irkit.lowerings.site import Site

    if target in ducc_fft.TARGETS:
        return ducc_fft.lower(Site(op))
    if target not in linalg.BY_TARGET:
        return None
    site = Site(op)
    return linalg.lower(site, linalg.spelling_of(site).platform)


def _erase_unused(block: ir.Block) -> None:
    """Erases the sizes, flags and descriptors that only old calls took. Some are f64, which not all targets have."""
    for op in reversed(list(block.operations)):
        if op.operation.name in _OF_SIZES and not any(True for _ in op.result.uses):
            op.operation.erase()
