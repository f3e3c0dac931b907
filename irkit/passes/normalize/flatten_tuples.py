"""Tuples at the interface.

Form: an argument or a result of a public function that is a tuple.
IREE: passes its leaves one by one, but only after the repairs have had to look at each argument.
Instead: the same leaves, in the same order, from the start.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from irkit import mlir
from irkit.core import Pass, Survey
from irkit.mlir import ir, stablehlo


def _is_tuple(type_: ir.Type) -> bool:
    return isinstance(type_, ir.TupleType)


def _leaves(value: ir.Value) -> Iterator[ir.Value]:
    if not _is_tuple(value.type):
        yield value
        return
    built = mlir.producer(value, "stablehlo.tuple")
    for i in range(value.type.num_types):
        yield from _leaves(built.operands[i] if built else stablehlo.get_tuple_element(value, i))


def _new_argument(block: ir.Block, type_: ir.Type) -> ir.Value:
    if not _is_tuple(type_):
        return block.add_argument(type_, ir.Location.current)
    return stablehlo.tuple([_new_argument(block, type_.get_type(i)) for i in range(type_.num_types)])


@dataclass(frozen=True)
class FlattenTuples(Pass):
    """Replaces the tuples in public signatures by their leaves."""

    name = "flatten-tuples"

    def needed(self, survey: Survey) -> bool:
        signatures = (function.attributes["function_type"].value for function in survey.ops("func.func"))
        return any(_is_tuple(t) for signature in signatures for t in (*signature.inputs, *signature.results))

    def apply(self, module: ir.Module) -> None:
        called = {call.attributes["callee"].value for call in mlir.walk(module, "func.call")}
        for function in mlir.entry_points(module):
            if mlir.symbol_name(function) not in called:
                with function.location:
                    _flatten(function)


def _flatten(function: ir.OpView) -> None:
    block, signature = function.regions[0].blocks[0], function.attributes["function_type"].value
    if not any(map(_is_tuple, (*signature.inputs, *signature.results))):
        return
    # An attribute such as a donation goes by position, and those have moved.
    for name in {"arg_attrs", "res_attrs"} & set(function.attributes):
        del function.attributes[name]
    old = list(block.arguments)
    with ir.InsertionPoint.at_block_begin(block):
        for argument in old:
            argument.replace_all_uses_with(_new_argument(block, argument.type))
    for _ in old:
        block.erase_argument(0)
    end = mlir.terminator(block)
    with ir.InsertionPoint(end):
        results = [leaf for value in end.operands for leaf in _leaves(value)]
        ir.Operation.create("func.return", operands=results)
    end.erase()
    flat = ir.FunctionType.get([argument.type for argument in block.arguments], [value.type for value in results])
    function.attributes["function_type"] = ir.TypeAttr.get(flat)
