"""Elementwise functions that travel as calls: those that a portable artifact has no op for, and jaxlib's own."""

from __future__ import annotations

from irkit import hlo
from irkit.lowerings.site import Site
from irkit.mlir import ir

FROM_MHLO = {
    f"mhlo.{name}": f"chlo.{name}" for name in ("acos", "acosh", "asin", "asinh", "atanh", "cosh", "erf", "sinh", "tan")
}
FROM_JAXLIB = {
    f"{prefix}_{name}_ffi": f"chlo.{name}" for prefix in ("cpu", "cu", "hip") for name in ("lgamma", "digamma")
}
OPS = FROM_MHLO | FROM_JAXLIB
"""The op of CHLO for each target."""

_REAL_ONLY = ("chlo.erf", "chlo.lgamma", "chlo.digamma")


def lower(site: Site) -> list[ir.Value]:
    site.expect(1, 1)
    (operand,), (result,), name = site.call.operands, site.call.result_types, OPS[site.call.target]
    kinds = ("float",) if name in _REAL_ONLY else ("float", "complex")
    if not hlo.compatible(operand.type, result) or hlo.dtype(operand).kind not in kinds:
        raise site.refuse(f"maps {operand.type} to {result}, but needs one type with {' or '.join(kinds)} elements")
    site.expect_one_layout()
    return site.replacement(ir.Operation.create(name, [operand.type], [operand]).results)
