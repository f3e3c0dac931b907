"""Complex numbers.

Form: any op on a complex tensor.
IREE: rejects most of them outside the CPU and many on it, overflows early in the rest, and vectorises none.
Instead: two real tensors, through loops, calls and regions too. Only arguments, results and kernels stay complex.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import MappingProxyType

import numpy as np

from irkit import hlo, mlir
from irkit.core import Pass, Survey, refuse
from irkit.hlo.array import Array
from irkit.hlo.retype import read_constant, rebuilt, splat_shape
from irkit.mlir import enum, ir, stablehlo
from irkit.numerics import complex as _complex
from irkit.numerics.complex import Complex
from irkit.passes.types._splitting import PRODUCTS, Splitter, erase_unused, stablehlo_ops

_FORMULAS: dict[str, Callable[..., Complex | Array]] = {
    "stablehlo.abs": _complex.magnitude,
    "stablehlo.atan2": _complex.atan2,
    "stablehlo.cbrt": _complex.cbrt,
    "stablehlo.cosine": _complex.cosine,
    "stablehlo.divide": _complex.divide,
    "stablehlo.exponential": _complex.exp,
    "stablehlo.exponential_minus_one": _complex.expm1,
    "stablehlo.log": _complex.log,
    "stablehlo.log_plus_one": _complex.log1p,
    "stablehlo.logistic": _complex.logistic,
    "stablehlo.maximum": _complex.maximum,
    "stablehlo.minimum": _complex.minimum,
    "stablehlo.multiply": _complex.multiply,
    "stablehlo.power": _complex.power,
    "stablehlo.rsqrt": _complex.rsqrt,
    "stablehlo.sign": _complex.sign,
    "stablehlo.sine": _complex.sine,
    "stablehlo.sqrt": _complex.sqrt,
    "stablehlo.tan": _complex.tan,
    "stablehlo.tanh": _complex.tanh,
}


@dataclass(frozen=True)
class SplitComplex(Pass):
    """Carries each complex tensor as its real and imaginary parts."""

    name = "split-complex"

    def needed(self, survey: Survey) -> bool:
        return not survey.element_types.isdisjoint(_Parts.part_elements)

    def apply(self, module: ir.Module) -> None:
        try:
            _Parts(module).run()
        finally:
            erase_unused(module, "stablehlo.real", "stablehlo.imag", "stablehlo.complex")


class _Parts(Splitter):
    part_elements = MappingProxyType({"complex<f32>": "f32", "complex<f64>": "f64"})
    partwise = stablehlo_ops("add negate subtract")
    joiner = "stablehlo.complex"

    def take_apart(self, value: ir.Value) -> list[ir.Value]:
        return [stablehlo.real(value), stablehlo.imag(value)]

    def _number(self, value: ir.Value) -> Complex:
        re, *im = self.parts(value)
        return Complex(Array(re), Array(im[0] if im else hlo.full_like(re, 0)))

    def compute(self, op: ir.Operation) -> Sequence[ir.Value] | None:
        name, operands = op.name.removeprefix("stablehlo."), list(op.operands)
        result = self.part_type(op.result.type)
        if op.name in PRODUCTS:
            return self._product(op) if self.is_split(op.result.type) else None
        if op.name in _FORMULAS:
            return _values(_FORMULAS[op.name](*map(self._number, operands)))
        if name in ("real", "imag") and mlir.producer(operands[0], self.joiner):
            return [self.parts(operands[0])[name == "imag"]]
        if name in ("iota", "dynamic_iota"):
            return _values(self._number(rebuilt(op, operands, [result]).result))
        if name == "compare":
            return _values(_complex.compare(enum(op, "comparison_direction"), *map(self._number, operands)))
        if name == "clamp":
            low, x, high = (Complex(*map(Array, own)) for own in self.alike(operands))
            return _values(_complex.minimum(_complex.maximum(x, low), high))
        if name == "convert":
            return self._convert(operands[0], op.result.type)
        if name == "bitcast_convert" and operands[0].type == op.result.type:
            return self.parts(operands[0])
        if name == "constant" and (values := read_constant(op)) is not None:
            shape = splat_shape(values, op.result)
            return [stablehlo.constant(hlo.dense(f(values), result.element_type, shape)) for f in (np.real, np.imag)]
        if name == "remainder":
            raise refuse(op, "is not defined on complex numbers")
        return None

    def _convert(self, value: ir.Value, result: ir.Type) -> list[ir.Value]:
        z, element = self._number(value), self.part_type(result).element_type
        if self.is_split(result):
            return _values(Complex(z.re.to(element), z.im.to(element)))
        return _values(~_complex.is_zero(z) if str(element) == "i1" else z.re.to(element))

    def _product(self, op: ir.Operation) -> list[ir.Value]:
        lhs, rhs, *rest = op.operands
        result = self.part_type(op.result.type)
        # By their power of i.
        terms: list[list[ir.Value]] = [[], [], []]
        for (i, x), (j, y) in itertools.product(enumerate(self.parts(lhs)), enumerate(self.parts(rhs))):
            factors = [hlo.convert(factor, result.element_type) for factor in (x, y)]
            terms[i + j].append(rebuilt(op, [*factors, *rest], [result]).result)
        re = stablehlo.subtract(*terms[0], *terms[2]) if terms[2] else terms[0][0]
        if len(terms[1]) == 2:
            return [re, stablehlo.add(*terms[1])]
        return [re, *(terms[1] or [hlo.full_like(re, 0)])]


def _values(number: Complex | Array) -> list[ir.Value]:
    return [number.value] if isinstance(number, Array) else [number.re.value, number.im.value]
