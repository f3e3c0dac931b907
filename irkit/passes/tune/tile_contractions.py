"""Large matrix products and convolutions, on a CPU. IREE's own code for them takes about twice as long as XLA's."""

from __future__ import annotations

import functools
from dataclasses import dataclass

from irkit import hlo, mlir
from irkit.core import Pattern, Replacement, Survey, rewrite_each
from irkit.mlir import ir, stablehlo
from irkit.targets import capabilities_of, targeting

_FEWEST_PRODUCTS = 1 << 14
_Recipe = list[tuple[str, list[ir.Type], list[int], dict[str, ir.Attribute]]]
"""The ops that stand for a product: each with its result types, the numbers of its operands, and its attributes."""


@dataclass(frozen=True)
class TileContractions(Pattern):
    """Computes products and convolutions of a known shape in tiles that fill the CPU's vector registers."""

    name = "tile-contractions"
    ops = ("stablehlo.dot_general", "stablehlo.convolution")

    targets: tuple[str, ...] = ("cpu",)

    def needed(self, survey: Survey) -> bool:
        return capabilities_of(self.targets).is_cpu and super().needed(survey)

    def apply_surveyed(self, module: ir.Module, survey: Survey) -> bool:

        recipes: dict[object, _Recipe] = {}

        def rewrite(op: ir.OpView) -> Replacement:
            """A model repeats a few products many times, and a kernel takes far longer to build than to call."""
            lhs, rhs = op.operands
            if lhs == rhs or mlir.producer(lhs, "stablehlo.constant") or mlir.producer(rhs, "stablehlo.constant"):
                return self.rewrite(op)
            key = (lhs.type, rhs.type, op.result.type, *((name, op.attributes[name]) for name in op.attributes))
            if key in recipes:
                return _replay(recipes[key], [lhs, rhs])
            result = self.rewrite(op)
            recipes[key] = [] if result is None else _record(result, [lhs, rhs])
            return result

        with targeting(self.targets):
            return rewrite_each(survey.ops(*self.ops), rewrite)

    def rewrite(self, op: ir.OpView) -> ir.Value | None:
        from irkit.kernels import contraction, matmul
        from irkit.kernels.elementwise import widened
        from irkit.kernels.fusion.limits import is_plain

        values = (*op.operands, op.result)
        if (contraction.count_products(op.operation) or 0) < _FEWEST_PRODUCTS or not all(map(is_plain, values)):
            return None
        lhs, rhs = op.operands
        result = hlo.tensor_type(op.result.type.shape, widened(hlo.dtype(op.result)).mlir)
        if op.operation.name == "stablehlo.dot_general":
            numbers = stablehlo.DotDimensionNumbers(op.dot_dimension_numbers)
            name, plan = "matmul", functools.partial(contraction.of_dot, numbers)
        else:
            if any(map(any, padding := contraction.image_padding(op.operation))):
                lhs = stablehlo.pad(lhs, hlo.constant(0, lhs.type.element_type), *padding)
            name, plan = "convolution", functools.partial(contraction.of_convolution, op.operation)
        return hlo.convert(matmul.compute(name, plan, lhs, rhs, result), op.result.type.element_type)


def _record(result: ir.Value, operands: list[ir.Value]) -> _Recipe:
    values, recipe = list(operands), []

    def number(value: ir.Value) -> int:
        if value not in values:
            op = value.owner.operation
            inputs = [number(operand) for operand in op.operands]
            recipe.append(
                (op.name, list(op.results.types), inputs, {name: op.attributes[name] for name in op.attributes})
            )
            values.extend(op.results)
        return values.index(value)

    number(result)
    return recipe


def _replay(recipe: _Recipe, values: list[ir.Value]) -> ir.Value | None:
    result = None
    for name, types, inputs, attributes in recipe:
        results = ir.Operation.create(name, types, [values[i] for i in inputs], attributes).results
        values.extend(results)
        result = results[0]
    return result
