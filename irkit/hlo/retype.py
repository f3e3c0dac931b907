"""Changes element types in place, and reads constants of any type."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from irkit import dtypes
from irkit.mlir import ir


def elements_in(type_: ir.Type) -> set[str]:
    if isinstance(type_, ir.TupleType):
        return {name for i in range(type_.num_types) for name in elements_in(type_.get_type(i))}
    return {str(type_.element_type)} if isinstance(type_, ir.RankedTensorType) else set()


def retyped(type_: ir.Type, elements: Mapping[str, str]) -> ir.Type:
    if isinstance(type_, ir.TupleType):
        return ir.TupleType.get_tuple([retyped(type_.get_type(i), elements) for i in range(type_.num_types)])
    if isinstance(type_, ir.RankedTensorType) and (new := elements.get(str(type_.element_type))):
        return ir.RankedTensorType.get(type_.shape, ir.Type.parse(new), type_.encoding)
    return type_


def blocks(op: ir.Operation) -> Iterator[ir.Block]:
    return (block for region in op.regions for block in region.blocks)


def rebuilt(op: ir.Operation | ir.OpView, operands: Sequence[ir.Value], results: Sequence[ir.Type]) -> ir.Operation:
    """An op of the same kind and attributes on other operands. It takes over the regions."""
    attributes = {name: op.attributes[name] for name in op.attributes}
    new = ir.Operation.create(op.operation.name, list(results), list(operands), attributes, regions=len(op.regions))
    for old_region, region in zip(op.regions, new.regions, strict=True):
        for block in list(old_region.blocks):
            block.append_to(region)
    return new.operation


def retype(op: ir.Operation, elements: Mapping[str, str]) -> None:
    """Changes the types of the values that the op defines, and of a function's signature."""
    for value in (*op.results, *(argument for block in blocks(op) for argument in block.arguments)):
        value.set_type(retyped(value.type, elements))
    if op.name == "func.func":
        old = op.attributes["function_type"].value
        inputs, results = ([retyped(t, elements) for t in types] for types in (old.inputs, old.results))
        op.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(inputs, results))


def read_constant(op: ir.Operation | ir.OpView) -> np.ndarray | None:
    """What a constant holds, with no axes if it is a splat; None if it is a resource.

    The bindings cannot view complex or narrow elements, so this reads the printed form, which is exact.
    """
    result = op.results[0].type
    element = dtypes.BY_MLIR[str(result.element_type)]
    if 0 in result.shape:
        return np.zeros(result.shape, element.numpy)
    _, found, text = op.operation.get_asm(use_local_scope=True, assume_verified=True).partition(" dense<")
    if not found:
        return None
    text = text.partition(">")[0]
    if text.startswith('"0x'):
        flat = np.frombuffer(bytes.fromhex(text[3:-1]), element.numpy)
    elif element.kind in ("float", "complex"):
        part = np.dtype(f"f{element.bits // 16}") if element.kind == "complex" else element.numpy
        words = re.findall(r"[-+.\w]+", text)
        numbers = [np.array(int(w, 16), f"u{part.itemsize}").view(part) if "x" in w else float(w) for w in words]
        flat = np.array([np.asarray(n).astype(part) for n in numbers], part).view(element.numpy)
    else:
        flat = np.array([int(word) for word in re.findall(r"-?\d+", text)], element.numpy)
    return flat.reshape(() if flat.size == 1 else result.shape)


def splat_shape(values: np.ndarray, like: ir.Value) -> list[int] | None:
    """The `shape` with which `hlo.dense` writes what `read_constant` gave."""
    return None if values.ndim else like.type.shape
