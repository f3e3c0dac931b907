"""Large dots and convolutions, on a CPU. IREE's own code for them takes about twice as long as XLA's."""

from __future__ import annotations

import functools

from irkit import hlo, mlir
from irkit.analysis import sums
from irkit.core import Replacement, Survey, module_pass, rewrite_each
from irkit.mlir import ir, stablehlo

_OPS = ("stablehlo.dot_general", "stablehlo.convolution")
_MIN_MULTIPLICATIONS = 1 << 14
_Recipe = list[tuple[str, list[ir.Type], list[int], dict[str, ir.Attribute]]]
"""The ops that stand for a dot: each with its result types, the numbers of its operands, and its attributes."""


@module_pass(*_OPS, targets=("cpu",), when=lambda able: able.is_cpu)
def tile_contractions(module: ir.Module, survey: Survey) -> bool:
    """Computes dots and convolutions of a known shape in tiles that fill the CPU's vector registers."""
    recipes: dict[object, _Recipe] = {}

    def rewrite(op: ir.OpView) -> Replacement:
        """A model repeats a few dots many times, and a kernel takes far longer to build than to call."""
        lhs, rhs = op.operands
        if lhs == rhs or mlir.producer(lhs, "stablehlo.constant") or mlir.producer(rhs, "stablehlo.constant"):
            return _tiled(op)
        key = (lhs.type, rhs.type, op.result.type, *((name, op.attributes[name]) for name in op.attributes))
        if key in recipes:
            return _replay(recipes[key], [lhs, rhs])
        recipes[key] = _record(result := _tiled(op), [lhs, rhs])
        return result

    return rewrite_each(filter(_gains, survey.ops(*_OPS)), rewrite)


TileContractions = tile_contractions


def _gains(op: ir.Operation) -> bool:
    """A deep one gains in accuracy, if not in time."""
    return sums.can_tile(op) and (sums.multiplications(op) >= _MIN_MULTIPLICATIONS or sums.terms(op) > sums.MAX_DEPTH)


def _tiled(op: ir.OpView) -> ir.Value:
    from irkit.kernels import contraction, matmul
    from irkit.kernels.elementwise import widened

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
