"""From a neutral operation to a vendor's call, with the layouts and aliases that JAX writes."""

from __future__ import annotations

from typing import Any

from irkit import dtypes, hlo
from irkit.custom_call import custom_call
from irkit.hlo import Size
from irkit.lowerings import forms
from irkit.lowerings.decode import handler_layout
from irkit.lowerings.operations import Operation, Results
from irkit.lowerings.spelling import Spelling
from irkit.mlir import ir


def encode(spelling: Spelling, operation: Operation) -> Results:
    return spelling.adapt(operation, lambda adapted: forms.neutral(adapted, _write(spelling, adapted)))


def _write(spelling: Spelling, operation: Operation) -> Results:
    fields = {field.name: field.write(operation.options) for field in spelling.fields}
    inputs, outputs = spelling.operands.split(), spelling.results.split()
    shapes, elements = zip(*(_result(spelling, operation, role) for role in outputs), strict=True)
    types = list(map(hlo.tensor_type, shapes, elements))

    def operand(role: str) -> ir.Value:
        if role in operation.operands:
            return operation.operands[role]
        if role in fields:
            return hlo.constant(fields[role], dtypes.from_numpy(fields[role].dtype).mlir)
        if role == "alpha":
            return hlo.constant(1, operation.element("T"))
        return hlo.size_value(shapes[outputs.index("work")][0] if role == "lwork" else operation.size(role))

    operands = [operand(role) for role in inputs]
    for i, j in spelling.aliases.items():
        types[j] = operands[i].type
    config: dict[str, Any] | bytes = b"" if spelling.legacy else fields | dict(spelling.hints)
    call = custom_call(
        spelling.target,
        operands=operands,
        result_types=types,
        backend_config=config,
        operand_layouts=[
            handler_layout(spelling, operation.signature.operands.get(role, ""), value.type.rank)
            for role, value in zip(inputs, operands, strict=True)
        ],
        result_layouts=[
            handler_layout(spelling, spelling.signature_of(role) or "", of.rank)
            for role, of in zip(outputs, types, strict=True)
        ],
        operand_output_aliases=spelling.aliases,
        result_shapes=None if all(of.has_static_shape for of in types) else [hlo.shape_value(s) for s in shapes],
    )
    return dict(zip(outputs, call.results, strict=True))


def _result(spelling: Spelling, operation: Operation, role: str) -> tuple[list[Size], ir.Type]:
    signature = spelling.signature_of(role)
    if signature is None:
        scratch = spelling.scratch[role]
        return scratch.shape(operation), operation.element(scratch.element)
    # gesvd alone is given no room for the factors that it does not compute.
    absent = "transposed" in spelling.hints and not operation.computes(role)
    return [] if absent else operation.shape(signature), operation.element(signature.split()[0])
