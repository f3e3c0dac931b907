"""The symmetric product of cuBLAS and hipBLAS, which updates the lower triangle of a row-major matrix."""

from __future__ import annotations

from irkit import hlo
from irkit.lowerings import tensors
from irkit.lowerings.site import Site, compatible
from irkit.mlir import ir, stablehlo

TARGETS = [f"{prefix}solver_syrk_ffi" for prefix in ("cu", "hip", "oneapi")]


def lower(site: Site) -> list[ir.Value]:
    site.expect(4, 1)
    site.expect_row_major()
    a, c, alpha, beta = site.call.operands
    if a.type.rank < 2 or {alpha.type, beta.type} != {hlo.tensor_type([], a.type.element_type)}:
        raise site.refuse("takes two matrices and two scalars of one element type")
    a = tensors.swap(a) if site.field("transpose") else a
    product = tensors.matmul(a, tensors.swap(a))
    if not compatible(product.type, c.type):
        raise site.refuse(f"has {c.type} as its operand 'c', where {product.type} is needed")
    # With a beta of zero BLAS does not read c, which may then hold NaN.
    is_read = tensors.spread(hlo.compare("NE", beta, 0), c)
    old = stablehlo.select(is_read, stablehlo.multiply(tensors.spread(beta, c), c), hlo.full_like(c, 0))
    new = stablehlo.add(stablehlo.multiply(tensors.spread(alpha, c), tensors.fit(product, c.type)), old)
    return site.replacement([tensors.triangle(new, lower=True, rest=c)])
