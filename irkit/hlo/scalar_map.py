"""Replaces an elementwise op with a long formula.

The formula is built once for each type, as a private function of scalars, and each op becomes a
`stablehlo.map` that calls it. IREE makes one loop of a map, where it would take each step of a formula on
tensors for a loop to fuse; and a map needs no sizes, so dynamic shapes cost nothing.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from irkit import hlo
from irkit.core import Pattern, Replacement, Survey, inline_block, rewrite_each
from irkit.hlo.array import Array
from irkit.mlir import ir

Formula = Callable[..., Array]


def element(value: ir.Value) -> str:
    """The element type as MLIR spells it; empty for a token or a tuple."""
    return str(getattr(value.type, "element_type", ""))


def inline(function: ir.Operation, operands: Sequence[ir.Value]) -> list[ir.Value]:
    """A copy of the function's body. In a comparator or a combiner, later passes take no calls."""
    copy = function.clone(ip=False)
    results = inline_block(copy.regions[0].blocks[0], operands)
    copy.erase()
    return results


class Library:
    """The private functions that one run of a pass adds to a module."""

    def __init__(self, module: ir.Module) -> None:
        self._module = module
        self._symbols: ir.SymbolTable | None = None
        self._functions: dict[object, ir.Operation] = {}
        self._called: set[ir.Operation] = set()

    def function(
        self,
        name: str,
        inputs: Sequence[ir.Type],
        build: Callable[..., Sequence[ir.Value]],
        finish: Callable[[ir.Operation], None] = lambda function: None,
    ) -> ir.Operation:
        """The function of this name and these inputs. On first use, `build` makes its body and `finish` sees it."""
        key = (name, *inputs)
        if key not in self._functions:
            self._symbols = self._symbols or ir.SymbolTable(self._module.operation)
            function = ir.Operation.create("func.func", regions=1, ip=False)
            block = function.regions[0].blocks.append(*inputs)
            with ir.InsertionPoint(block):
                results = list(build(*block.arguments))
                ir.Operation.create("func.return", operands=results)
            spelled = re.sub(r"\W+", "_", f"irkit_{name}_{getattr(inputs[0], 'element_type', '')}").strip("_")
            function.attributes["sym_name"] = ir.StringAttr.get(spelled)
            function.attributes["sym_visibility"] = ir.StringAttr.get("private")
            signature = ir.FunctionType.get(list(inputs), [result.type for result in results])
            function.attributes["function_type"] = ir.TypeAttr.get(signature)
            self._module.body.append(function)
            self._symbols.insert(function)
            finish(function)
            self._functions[key] = function
        return self._functions[key]

    def map(self, name: str, formula: Formula, *operands: ir.Value) -> ir.Value:
        """Applies a formula to each element. Formulas that differ must have different names."""
        scalars = [hlo.tensor_type([], operand.type.element_type) for operand in operands]
        if not operands[0].type.rank:
            return formula(*map(Array, operands)).value
        function = self.function(name, scalars, lambda *arguments: [formula(*map(Array, arguments)).value])
        return self.map_function(function, operands)

    def map_function(self, function: ir.Operation, operands: Sequence[ir.Value]) -> ir.Value:
        """Calls a function of scalars on each element."""
        self._called.add(function)
        shape, signature = operands[0].type.shape, function.attributes["function_type"].value
        result = ir.RankedTensorType.get(shape, signature.results[0].element_type)
        dimensions = {"dimensions": ir.DenseI64ArrayAttr.get(list(range(len(shape))))}
        op = ir.Operation.create("stablehlo.map", [result], list(operands), dimensions, regions=1)
        block = op.regions[0].blocks.append(*signature.inputs)
        with ir.InsertionPoint(block):
            callee = {"callee": ir.FlatSymbolRefAttr.get(function.attributes["sym_name"].value)}
            call = ir.Operation.create("func.call", signature.results, list(block.arguments), callee)
            ir.Operation.create("stablehlo.return", operands=[call.result])
        return op.result

    def drop_unused(self) -> None:
        """Erases the functions that were only copied."""
        for function in self._functions.values():
            if function not in self._called:
                function.erase()


def as_type(value: ir.Value, wanted: ir.Type) -> ir.Value:
    """The value under a type that differs at most in which sizes it knows."""
    return value if value.type == wanted else ir.Operation.create("stablehlo.convert", [wanted], [value]).result


@dataclass(frozen=True)
class Expansion(Pattern):
    """A pattern that may add functions to the module."""

    elements: ClassVar[tuple[str, ...]] = ()
    """If there are any, only ops with a result of one of these element types are visited."""

    def needed(self, survey: Survey) -> bool:
        return super().needed(survey) and not (self.elements and survey.element_types.isdisjoint(self.elements))

    def expand(self, op: ir.OpView, library: Library) -> Replacement:
        """As `Pattern.rewrite`."""
        raise NotImplementedError

    def apply_surveyed(self, module: ir.Module, survey: Survey) -> bool:
        library = Library(module)

        def rewrite(op: ir.OpView) -> Replacement:
            new = self.expand(op, library)
            return as_type(new, op.results[0].type) if isinstance(new, ir.Value) else new

        ops = survey.ops(*self.ops)
        if self.elements:
            types = {t for t in survey.types if str(getattr(t, "element_type", "")) in self.elements}
            ops = [op for op in ops if op.result.type in types]
        return rewrite_each(ops, rewrite)


def expand_float(op: ir.OpView, library: Library, formula: Formula) -> Replacement:
    """Replaces an op on real floats with a formula for f32 and f64. Narrower floats compute in f32."""
    if not isinstance(op.result.type.element_type, ir.FloatType):
        return None
    own = element(op.result)
    wide = "f64" if own == "f64" else "f32"
    name = op.operation.name.partition(".")[2]
    return library.map(name, lambda *xs: formula(*(x.to(wide) for x in xs)).to(own), *op.operands)
