"""The symmetric matmul of cuBLAS and hipBLAS, which updates the lower triangle of a row-major matrix."""

from __future__ import annotations

from irkit import hlo
from irkit.hlo import Array, where
from irkit.lowerings.forms import triangle
from irkit.lowerings.site import Site
from irkit.mlir import ir

TARGETS = [f"{prefix}solver_syrk_ffi" for prefix in ("cu", "hip", "oneapi")]


def lower(site: Site) -> list[ir.Value]:
    site.expect(4, 1)
    site.expect_row_major()
    a, c, alpha, beta = map(Array, site.call.operands)
    if a.type.rank < 2 or {alpha.type, beta.type} != {hlo.tensor_type([], a.type.element_type)}:
        raise site.refuse("takes two matrices and two scalars of one element type")
    a = a.mT if site.field("transpose") else a
    product = a @ a.mT
    if not hlo.compatible(product.type, c.type):
        raise site.refuse(f"has {c.type} as its operand 'c', where {product.type} is needed")
    # With a beta of zero BLAS does not read c, which may then hold NaN.
    new = alpha * hlo.cast(product, c.type) + where(beta.ne(0), beta * c, 0)
    return site.replacement([triangle(new, lower=True, rest=c)])
