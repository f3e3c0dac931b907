"""A sum of products as one `linalg.generic`, which IREE recognises as a matrix product or a convolution."""

from __future__ import annotations

from collections.abc import Sequence

from irkit import hlo
from irkit.iree_ops import tensors
from irkit.iree_ops.scalars import Index
from irkit.mlir import arith, ir, stablehlo


def contract(
    lhs: tuple[ir.Value, Sequence[ir.AffineExpr]],
    rhs: tuple[ir.Value, Sequence[ir.AffineExpr]],
    shape: Sequence[Index],
    element: ir.Type,
    reductions: int,
) -> ir.Value:
    """Each operand comes with its position in terms of the loops over `shape` and then over the reductions."""
    # A narrow float would be rounded at each step, and LLVM takes a minute over a product of narrow integers.
    wide = element
    if not isinstance(element, ir.ComplexType) and element.width < 32:
        wide = hlo.element_type("f32" if isinstance(element, ir.FloatType) else "i32")
    scalar = tensors.plane_types(wide)[0]
    add, multiply = (arith.addf, arith.mulf) if isinstance(scalar, ir.FloatType) else (arith.addi, arith.muli)

    def accumulate(a: ir.Value, b: ir.Value, total: ir.Value) -> ir.Value:
        inputs = [(a, lhs[1]), (b, rhs[1])]
        return tensors.structured(inputs, [total], lambda x, so_far: [add(so_far[0], multiply(*x))], reductions)[0]

    def zeros() -> ir.Value:
        return tensors.zeros(shape, scalar)

    a, b = (tensors.planes(hlo.convert(value, wide)) for value, _ in (lhs, rhs))
    parts = [accumulate(a[0], b[0], zeros())]
    if isinstance(element, ir.ComplexType):
        real = accumulate(stablehlo.negate(a[1]), b[1], parts[0])
        parts = [real, accumulate(a[1], b[0], accumulate(a[0], b[1], zeros()))]
    # Fused with its users, the product would need a tile of symbolic size on the stack.
    parts = [tensors.materialized(part) for part in parts]
    return hlo.convert(tensors.from_planes(parts, [tensors.tensor_type(shape, wide)])[0], element)
