"""From a vendor's call to a neutral operation, and from that operation's results back to the call's."""

from __future__ import annotations

import struct
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from irkit import dtypes, hlo, mlir
from irkit.custom_call import Layout, column_major, row_major
from irkit.hlo import Array
from irkit.lowerings.forms import FORMS, Perform
from irkit.lowerings.operations import SIGNATURES, Operation
from irkit.lowerings.site import Site
from irkit.lowerings.spelling import Spelling
from irkit.mlir import ir


def handler_layout(spelling: Spelling, signature: str, rank: int) -> Layout:
    """The layout in which the handler reads or writes a tensor."""
    by_column = spelling.order == "column" and len(signature.split()) == 3 and rank > 1
    return column_major(rank) if by_column else row_major(rank)


def reinterpret(value: ir.Value, written: Layout, read: Layout) -> ir.Value:
    """What a tensor that is written in one layout reads as in another: a handler sees memory, and not the layout."""
    if written == read:
        return value
    shape, slowest_first = hlo.shape(value), read[::-1]
    memory = hlo.reshape(hlo.transpose(value, written[::-1]), [shape[axis] for axis in slowest_first])
    return hlo.transpose(memory, np.argsort(slowest_first).tolist())


def translate(site: Site, spelling: Spelling, perform: Perform) -> list[ir.Value]:
    """The replacement of a call, whose operation `perform` carries out."""
    call, roles = site.call, spelling.results.split()
    # The first typed handlers had their workspaces as further results.
    spare = len(call.result_types) > len(roles) and not any(
        map(site.is_used, range(len(roles), len(call.result_types)))
    )
    site.expect(len(spelling.operands.split()), None if spare else len(roles))
    operation = _decode(site, spelling)
    _check(site, spelling, operation)
    results = perform(_widened(operation))

    values: list[ir.Value | None] = [None] * len(call.result_types)
    for index, role in enumerate(roles):
        sources, declared = spelling.sources_of(role), call.result_types[index]
        if not site.is_used(index):
            continue
        if not all(map(operation.computes, sources)) or not (sources or role in FORMS):
            values[index] = site.zeros(index)
            continue
        if missing := [source for source in sources if source not in results]:
            raise site.refuse(f"uses its result '{missing[0]}', which the other platform's call does not give")
        value = FORMS[role].make(operation, results, perform) if role in FORMS else results[role]
        if spelling.order != "logical":
            written = handler_layout(spelling, spelling.signature_of(role) or "", declared.rank)
            value = reinterpret(value, written, call.result_layouts[index])
        values[index] = hlo.convert(value, declared.element_type)
    return site.replacement(values)


def _decode(site: Site, spelling: Spelling) -> Operation:
    call, signature = site.call, SIGNATURES[spelling.operation]
    given = dict(zip(spelling.operands.split(), call.operands, strict=True))
    layouts = dict(zip(given, call.operand_layouts, strict=True))
    operands = {}
    for role, form in signature.operands.items():
        value = given[role]
        if value.type.rank < len(form.split()) - 1:
            raise site.refuse(f"has {value.type} as its operand '{role}', which has too few axes")
        read = layouts[role] if spelling.order == "logical" else handler_layout(spelling, form, value.type.rank)
        operands[role] = reinterpret(value, layouts[role], read)

    used = {s for i, role in enumerate(spelling.results.split()) if site.is_used(i) for s in spelling.sources_of(role)}
    operation = Operation(
        spelling.operation, operands, _options(site, spelling, given), frozenset(signature.results) - used
    )
    if operation.name == "pivots_to_permutation" and call.result_types[0].rank:
        operation = replace(operation, sizes={"m": site.result_shape(0)[-1]})
    if "alpha" in given and _constant(given["alpha"]) != 1:
        if given["alpha"].type != hlo.tensor_type([], operands["b"].type.element_type):
            raise site.refuse(f"has {given['alpha'].type} as alpha, which is not a scalar of the matrices' type")
        operation = operation.with_operands(b=Array(operands["b"]) * given["alpha"])
    return operation


def _constant(value: ir.Value) -> Any:
    """The value of a scalar that is a constant, or a product of constants, as old JAX wrote a batch size."""
    if product := mlir.producer(value, "stablehlo.multiply"):
        lhs, rhs = map(_constant, product.operands)
        return None if lhs is None or rhs is None else lhs * rhs
    return hlo.splat(value)


def _options(site: Site, spelling: Spelling, operands: Mapping[str, ir.Value]) -> dict[str, Any]:
    config = site.call.backend_config
    try:
        unpacked = spelling.unpack(config) if spelling.unpack and isinstance(config, bytes) else {}
    except (struct.error, ValueError):
        raise site.refuse("has a backend_config that is not this target's descriptor") from None
    options = dict(spelling.implied)
    for field in spelling.fields:
        if field.name not in operands:
            stored = unpacked[field.name] if unpacked else site.field(field.name)
        elif (stored := _constant(operands[field.name])) is None:
            raise site.refuse(f"computes its flag '{field.name}', which must be a constant")
        if (sets := field.read(stored)) is None:
            shown = repr(chr(stored)) if isinstance(stored, np.uint8) else stored
            raise site.refuse(f"has {field.name} = {shown}, which is not supported")
        options |= sets
    return options


def _check(site: Site, spelling: Spelling, operation: Operation) -> None:
    """Refuses what the vendor's handler would reject, or would read beyond its buffers for."""
    element = str(operation.first.type.element_type)
    inexact = element in dtypes.BY_MLIR and dtypes.BY_MLIR[element].kind in ("float", "complex")
    if not (element in spelling.elements if spelling.elements else inexact):
        raise site.refuse(f"has elements of type {element}, but takes {', '.join(spelling.elements) or 'floats'}")
    for role, signature in operation.signature.operands.items():
        rank = operation.batch_rank + len(signature.split()) - 1
        if operation.operands[role].type.rank != rank:
            raise site.refuse(f"has {operation.operands[role].type} as its operand '{role}', which needs rank {rank}")

    found = [("operand", role, operation.operands[role].type, s) for role, s in operation.signature.operands.items()]
    for role, of in zip(spelling.results.split(), site.call.result_types, strict=False):
        if (signature_of := spelling.signature_of(role)) and all(map(operation.computes, spelling.sources_of(role))):
            found.append(("result", role, of, signature_of))
    for kind, role, of, signature in found:
        if not hlo.compatible(of, wanted := operation.type(signature)):
            raise site.refuse(f"has {of} as its {kind} '{role}', where {wanted} is needed")

    for role, value in zip(spelling.operands.split(), site.call.operands, strict=True):
        if role in ("batch", "m", "n", "r") and role not in operation.operands:
            said, actual = _constant(value), operation.size(role)
            if said is not None and isinstance(actual, int) and said != actual:
                raise site.refuse(f"says that its size '{role}' is {said}, but its tensors have {actual}")
    for smaller, larger in _ORDERED.get(operation.name, ()):
        a, b = (
            operation.options[name] if name in operation.options else operation.size(name) for name in (smaller, larger)
        )
        if isinstance(a, int) and isinstance(b, int) and a > b:
            raise site.refuse(
                f"has {_NAMES.get(smaller, smaller)} = {a}, which exceeds {_NAMES.get(larger, larger)} = {b}"
            )
    if operation.options.get("low", 1) < 1:
        raise site.refuse(f"has low = {operation.options['low']}, but LAPACK counts from 1")


# Pairs of sizes or options of which the first may not exceed the second.
_ORDERED = {
    "orgqr": [("n", "m"), ("r", "n")],
    "ormqr": [("r", "side"), ("r", "p")],
    "pivots_to_permutation": [("r", "m")],
    "gehrd": [("high", "n"), ("low", "lda")],
}
_NAMES = {"m": "rows", "n": "columns", "r": "steps", "p": "columns", "side": "rows", "lda": "columns"}


def _widened(operation: Operation) -> Operation:
    """No library and no kernel computes in less than f32."""
    element = hlo.dtype(operation.first)
    if element.kind != "float" or element.bits >= 32:
        return operation
    return operation.with_operands(**{role: hlo.convert(value, "f32") for role, value in operation.operands.items()})
