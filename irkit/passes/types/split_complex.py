"""Complex numbers.

Form: any op on a complex tensor.
IREE: rejects most of them outside the CPU and many on it, overflows early in the rest, and vectorises none.
Instead: two real tensors, through loops, calls and regions too. Only arguments, results and kernels stay complex.

Upstream's `stablehlo-complex-math-expander` rewrites only a few functions, and leaves the tensors complex.
"""

from __future__ import annotations

import itertools

from irkit import hlo, mlir
from irkit.analysis import sums
from irkit.analysis.traits import stablehlo_ops
from irkit.core import Survey, erase_unused, module_pass, refuse
from irkit.hlo.retype import rebuilt
from irkit.mlir import enum, ir, stablehlo
from irkit.numerics import complex as _complex
from irkit.numerics.complex import Complex
from irkit.passes.types._splitting import DOTS, Parts, Splitter

_PARTS = {"complex<f32>": "f32", "complex<f64>": "f64"}


@module_pass(elements=_PARTS)
def split_complex(module: ir.Module, survey: Survey) -> None:
    """Carries each complex tensor as its real and imaginary parts."""
    for op in mlir.walk(module, "stablehlo.reduce"):
        if len(op.results) == 1 and hlo.element(op.result) in _Parts.part_elements:
            op.attributes[sums.SINGLE] = ir.UnitAttr.get(module.context)
    try:
        _Parts(module).run()
    finally:
        erase_unused(module, stablehlo_ops("complex imag real"))


class _Parts(Splitter):
    part_elements = _PARTS
    partwise = stablehlo_ops("add negate subtract")
    joiner = "stablehlo.complex"

    def take_apart(self, value: ir.Value) -> list[ir.Value]:
        return [stablehlo.real(value), stablehlo.imag(value)]

    def _number(self, value: ir.Value) -> Complex:
        re, *im = self.parts(value)
        return Complex(re, im[0] if im else re.like(0))

    def compute(self, op: ir.Operation) -> Parts | None:
        name, operands = op.name.removeprefix("stablehlo."), list(op.operands)
        result = self.part_type(op.result.type)
        if op.name in DOTS:
            return self._contraction(op) if self.is_split(op.result.type) else None
        if name in _complex.FORMULAS:
            return _complex.FORMULAS[name](*map(self._number, operands))
        if name in ("real", "imag") and mlir.producer(operands[0], self.joiner):
            return self.parts(operands[0])[name == "imag"]
        if name in ("iota", "dynamic_iota"):
            return self._number(rebuilt(op, operands, [result]).result)
        if name == "compare":
            return _complex.compare(enum(op, "comparison_direction"), *map(self._number, operands))
        if name == "clamp":
            low, x, high = (Complex(*own) for own in self.alike(operands))
            return _complex.minimum(_complex.maximum(x, low), high)
        if name == "convert":
            return self._convert(operands[0], op.result.type)
        if name == "bitcast_convert" and operands[0].type == op.result.type:
            return self.parts(operands[0])
        if name == "constant" and (values := hlo.constant_value(op.result)) is not None:
            return [hlo.constant(part, result.element_type) for part in (values.real, values.imag)]
        if name == "remainder":
            raise refuse(op, "is not defined on complex numbers")
        return None

    def _convert(self, value: ir.Value, result: ir.Type) -> Parts:
        z, element = self._number(value), self.part_type(result).element_type
        return Complex(z.re.to(element), z.im.to(element)) if self.is_split(result) else z.re.to(element)

    def _contraction(self, op: ir.Operation) -> list[ir.Value]:
        lhs, rhs, *rest = op.operands
        result = self.part_type(op.result.type)
        is_deep = op.name == "stablehlo.dot_general" and sums.terms(op) > sums.MAX_DEPTH
        if is_deep and self.is_split(lhs.type) and self.is_split(rhs.type):
            # Two long sums that are subtracted afterwards would cancel, so each term has both its parts.
            a, b, c, d = (hlo.convert(part, result.element_type) for x in (lhs, rhs) for part in self.parts(x))
            right = hlo.stack([c, d])
            return [_paired_dot(op, hlo.stack(left), right, result) for left in ([a, stablehlo.negate(b)], [b, a])]
        # By their power of i.
        terms: list[list[ir.Value]] = [[], [], []]
        for (i, x), (j, y) in itertools.product(enumerate(self.parts(lhs)), enumerate(self.parts(rhs))):
            factors = [hlo.convert(factor, result.element_type) for factor in (x, y)]
            terms[i + j].append(rebuilt(op, [*factors, *rest], [result]).result)
        re = stablehlo.subtract(*terms[0], *terms[2]) if terms[2] else terms[0][0]
        if len(terms[1]) == 2:
            return [re, stablehlo.add(*terms[1])]
        return [re, *(terms[1] or [hlo.full_like(re, 0)])]


def _paired_dot(op: ir.Operation, lhs: ir.Value, rhs: ir.Value, result: ir.Type) -> ir.Value:
    """The dot `op` on operands with one more leading axis, which is summed over too."""
    old = stablehlo.DotDimensionNumbers(op.attributes["dot_dimension_numbers"])
    batch = ([axis + 1 for axis in axes] for axes in (old.lhs_batching_dimensions, old.rhs_batching_dimensions))
    summed = (
        [*(axis + 1 for axis in axes), 0] for axes in (old.lhs_contracting_dimensions, old.rhs_contracting_dimensions)
    )
    numbers = {"dot_dimension_numbers": stablehlo.DotDimensionNumbers.get(*batch, *summed)}
    return ir.Operation.create(op.name, [result], [lhs, rhs], mlir.attributes_of(op) | numbers).result
