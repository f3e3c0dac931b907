"""Tuples and tokens.

Form: a tuple; a token that a loop, a branch or a barrier passes on.
IREE: takes a tuple apart only after the repairs have run, which see no tensor inside one.
Instead: the leaves, in the same order, from the start. A token orders nothing that an artifact can do, so it has none.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from irkit import mlir
from irkit.analysis.traits import CONTROL, TOKENS, TUPLES
from irkit.core import Replacement, Survey, erase_unused, module_pass, rewrite_each
from irkit.hlo.retype import blocks, rebuilt
from irkit.mlir import ir, stablehlo


@module_pass()
def flatten_tuples(module: ir.Module, survey: Survey) -> bool:
    """Replaces tuples by their leaves, and passes no token through control flow."""
    if not any(map(_is_compound, survey.types)):
        return False
    called = {call.attributes["callee"].value for call in survey.ops("func.call")}
    for function in mlir.entry_points(module):
        signature = function.attributes["function_type"].value
        has_tuples = any(isinstance(of, ir.TupleType) for of in (*signature.inputs, *signature.results))
        if has_tuples and mlir.symbol_name(function) not in called:
            # An attribute such as a donation goes by position, and those move.
            for name in {"arg_attrs", "res_attrs"} & set(function.attributes):
                del function.attributes[name]
            block = function.regions[0].blocks[0]
            with function.location:
                _flatten(block, tokens=True)
            sides = ([value.type for value in side] for side in (block.arguments, mlir.terminator(block).operands))
            function.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(*sides))
    rewrite_each(survey.ops(*CONTROL, "stablehlo.optimization_barrier"), _on_leaves)
    rewrite_each(mlir.walk(module, "stablehlo.get_tuple_element"), _element)
    erase_unused(module, TUPLES | TOKENS)
    return True


def _is_compound(of: ir.Type) -> bool:
    return isinstance(of, ir.TupleType) or str(of) == "!stablehlo.token"


def _leaves(values: Iterable[ir.Value], tokens: bool) -> Iterator[ir.Value]:
    for value in values:
        if isinstance(value.type, ir.TupleType):
            yield from _leaves([stablehlo.get_tuple_element(value, i) for i in range(value.type.num_types)], tokens)
        elif tokens or not _is_compound(value.type):
            yield value


def _leaf_types(of: ir.Type, tokens: bool) -> list[ir.Type]:
    if isinstance(of, ir.TupleType):
        return [leaf for i in range(of.num_types) for leaf in _leaf_types(of.get_type(i), tokens)]
    return [of] if tokens or not _is_compound(of) else []


def _joined(of: ir.Type, leaves: Iterator[ir.Value], tokens: bool) -> ir.Value:
    if isinstance(of, ir.TupleType):
        return stablehlo.tuple([_joined(of.get_type(i), leaves, tokens) for i in range(of.num_types)])
    return next(leaves) if _leaf_types(of, tokens) else stablehlo.create_token()


def _flatten(block: ir.Block, tokens: bool = False) -> None:
    with ir.InsertionPoint.at_block_begin(block):
        for _ in range(len(block.arguments)):
            old = block.arguments[0]
            leaves = [block.add_argument(of, old.location) for of in _leaf_types(old.type, tokens)]
            old.replace_all_uses_with(_joined(old.type, iter(leaves), tokens))
            block.erase_argument(0)
    with ir.InsertionPoint(end := mlir.terminator(block)):
        ir.Operation.create(end.name, operands=list(_leaves(end.operands, tokens)))
    end.erase()


def _on_leaves(op: ir.OpView) -> Replacement:
    if not any(map(_is_compound, op.results.types)):
        return None
    types = [leaf for of in op.results.types for leaf in _leaf_types(of, False)]
    new = rebuilt(op, list(_leaves(op.operands, False)), types)
    for block in blocks(new):
        _flatten(block)
    results = iter(new.results)
    return [_joined(of, results, False) for of in op.results.types]


def _element(op: ir.OpView) -> Replacement:
    built = mlir.producer(op.operands[0], "stablehlo.tuple")
    return None if built is None else built.operands[op.index.value]
