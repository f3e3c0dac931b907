"""Changes element types in place."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

from irkit.mlir import attributes_of, ir


def elements_of(type_: ir.Type) -> set[str]:
    """The element types in a tensor, tuple or function type."""
    if isinstance(type_, ir.TupleType):
        return {e for i in range(type_.num_types) for e in elements_of(type_.get_type(i))}
    if isinstance(type_, ir.FunctionType):
        return {e for each in (*type_.inputs, *type_.results) for e in elements_of(each)}
    return {str(type_.element_type)} if isinstance(type_, ir.RankedTensorType) else set()


def retyped(type_: ir.Type, elements: Mapping[str, str]) -> ir.Type:
    if isinstance(type_, ir.FunctionType):
        return ir.FunctionType.get(*([retyped(t, elements) for t in side] for side in (type_.inputs, type_.results)))
    if isinstance(type_, ir.TupleType):
        return ir.TupleType.get_tuple([retyped(type_.get_type(i), elements) for i in range(type_.num_types)])
    if isinstance(type_, ir.RankedTensorType) and (new := elements.get(str(type_.element_type))):
        return ir.RankedTensorType.get(type_.shape, ir.Type.parse(new), type_.encoding)
    return type_


def blocks(op: ir.Operation) -> Iterator[ir.Block]:
    return (block for region in op.regions for block in region.blocks)


def rebuilt(op: ir.Operation | ir.OpView, operands: Sequence[ir.Value], results: Sequence[ir.Type]) -> ir.Operation:
    """An op of the same kind and attributes on other operands. It takes over the regions."""
    name, attributes = op.operation.name, attributes_of(op)
    new = ir.Operation.create(name, list(results), list(operands), attributes, regions=len(op.regions))
    for old_region, region in zip(op.regions, new.regions, strict=True):
        for block in list(old_region.blocks):
            block.append_to(region)
    return new.operation


def defined_by(op: ir.Operation) -> list[ir.Value]:
    return [*op.results, *(argument for block in blocks(op) for argument in block.arguments)]


def retype(op: ir.Operation, elements: Mapping[str, str]) -> None:
    """Changes the types of the values that the op defines, and of a function's signature."""
    for value in defined_by(op):
        value.set_type(retyped(value.type, elements))
    if op.name == "func.func":
        op.attributes["function_type"] = ir.TypeAttr.get(retyped(op.attributes["function_type"].value, elements))


def ops_with(ops: Iterable[ir.Operation], elements: Collection[str]) -> list[ir.Operation]:
    """The ops that take, give or declare one of these element types."""
    has_one = functools.cache(lambda type_: not elements_of(type_).isdisjoint(elements))

    def types(op: ir.Operation) -> list[ir.Type]:
        if op.name == "func.func":
            return [op.attributes["function_type"].value]
        return [value.type for value in (*op.operands, *defined_by(op))]

    return [op for op in ops if any(map(has_one, types(op)))]


def interpose(value: ir.Value, change: Callable[[ir.Value], ir.Value]) -> None:
    """Gives `change(value)`, built right after the value, to all its users."""
    if uses := [(use.owner, use.operand_number) for use in value.uses]:
        is_result = isinstance(value, ir.OpResult)
        with ir.InsertionPoint.after(value.owner) if is_result else ir.InsertionPoint.at_block_begin(value.owner):
            changed = change(value)
        for user, position in uses:
            user.operands[position] = changed
