"""Replaces the custom calls that jaxlib has dropped by today's calls and ops."""

from __future__ import annotations

import math
import operator
import re
import struct
from collections.abc import Iterable

from irkit import hlo
from irkit.core import Replacement, replace
from irkit.errors import Refusal
from irkit.flatbuffer import Table
from irkit.mlir import ir, stablehlo

# Wider than the tables, whose import it spares every program of today's.
_MAY_BE_DROPPED = re.compile(r"(lapack|blas|(cu|hip)(solver|blas|sparse|_chol))\w+(?<!_ffi)|\w+_f(32|64)_ffi")
# Where each FFT's descriptor has its axes; whether it runs forward follows them.
_AXES_FIELD = {"dynamic_ducc_fft": 3, "ducc_fft": 5, "pocketfft": 5}
_OF_SIZES = {f"stablehlo.{name}" for name in ("constant", "convert", "reshape", "concatenate", "multiply", "divide")}
_ARITHMETIC = {"stablehlo.multiply": operator.mul, "stablehlo.divide": operator.truediv}


def upgrade_calls(calls: Iterable[ir.Operation]) -> None:
    """A call that is not as its target requires stays, for the pass that lowers it to say what is wrong."""
    blocks = set()
    for op in calls:
        target = op.attributes["call_target_name"].value
        with_alpha = target.endswith("trsm_ffi") and len(op.operands) == 3
        if not (target in _AXES_FIELD or with_alpha or _MAY_BE_DROPPED.fullmatch(target)):
            continue
        try:
            with op.location, ir.InsertionPoint(op):
                values = _fft(op, target) if target in _AXES_FIELD else _linear_algebra(op.opview, target)
        except Refusal:
            continue
        if values is not None:
            blocks.add(op.block)
            replace(op, list(values))
    for block in blocks:
        _erase_unused(block)


def _linear_algebra(op: ir.OpView, target: str) -> Replacement:
    from irkit.lowerings import linalg
    from irkit.lowerings.site import Site

    if target not in linalg.BY_TARGET:
        return None
    site = Site(op)
    return linalg.lower(site, linalg.spelling_of(site).platform)


def _fft(op: ir.Operation, target: str) -> Replacement:
    descriptor = hlo.constant_value(op.operands[0]) if len(op.operands) > 1 and len(op.results) == 1 else None
    if descriptor is None:
        return None
    signal, result, field = op.operands[1], op.result.type, _AXES_FIELD[target]
    try:
        table = Table(descriptor.tobytes())
        axes = table.scalars(field, "<I")
        forward = table.scalar(field + 1, "<B")
        scale = table.scalar(field + 2, "<d")
    except (struct.error, ValueError):
        return None
    if not all(isinstance(t, ir.RankedTensorType) for t in (signal.type, result)):
        return None
    from_real, to_real = (not isinstance(t.element_type, ir.ComplexType) for t in (signal.type, result))
    if not 0 < len(axes) <= result.rank or axes != list(range(result.rank - len(axes), result.rank)):
        return None
    lengths = (result if to_real else signal.type).shape[-len(axes) :]
    if target == "dynamic_ducc_fft":
        scale = _number(op.operands[5]) if len(op.operands) > 5 else math.nan
    if min(lengths, default=0) < 1 or (to_real if forward else from_real):
        return None
    if not math.isclose(scale, 1 if forward else 1 / math.prod(lengths), rel_tol=1e-6):
        return None
    kind = stablehlo.FftTypeAttr.get(f"{'' if forward else 'I'}{'R' if from_real or to_real else ''}FFT")
    attributes = {"fft_type": kind, "fft_length": ir.DenseI64ArrayAttr.get(lengths)}
    return ir.Operation.create("stablehlo.fft", [result], [signal], attributes).results


def _number(value: ir.Value) -> float:
    """The scale as JAX computed it from constants; NaN for anything else."""
    if (known := hlo.constant_value(value)) is not None:
        return float(known.item()) if known.size == 1 else math.nan
    op = value.owner.operation if isinstance(value, ir.OpResult) else None
    if op is not None and op.name in ("stablehlo.reshape", "stablehlo.convert"):
        return _number(op.operands[0])
    if op is not None and op.name in _ARITHMETIC:
        return float(_ARITHMETIC[op.name](_number(op.operands[0]), _number(op.operands[1]) or math.nan))
    return math.nan


def _erase_unused(block: ir.Block) -> None:
    """Erases the sizes, flags and descriptors that only old calls took. Some are f64, which not all targets have."""
    for op in reversed(list(block.operations)):
        if op.operation.name in _OF_SIZES and not any(True for _ in op.result.uses):
            op.operation.erase()
