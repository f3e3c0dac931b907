"""Moves a module's large constants out of it, to be loaded from a parameter archive."""

from __future__ import annotations

import io
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from irkit import dtypes, hlo, mlir
from irkit.core import Pattern, Replacement, warn
from irkit.mlir import ir

SMALLEST_BYTES = 16 * 1024
"""A smaller constant stays, where IREE can fold it."""

# The data of an op's only attribute starts within this many bytes of its bytecode.
_HEADER_BYTES = 4096


@dataclass(frozen=True)
class ExternalizeConstants(Pattern):
    """Replaces each large constant with the load of a parameter."""

    name = "externalize-constants"
    ops = ("stablehlo.constant",)

    store: Callable[[Any], str]
    """Keeps a constant's bytes, and returns their key."""
    demoted: frozenset[str] = frozenset()
    """The types that IREE is told to narrow, which it cannot do to a parameter."""
    complex: bool = False
    """Whether to take the complex constants, or the others."""

    def rewrite(self, op: ir.OpView) -> Replacement:
        type_, value = op.result.type, op.attributes["value"]
        element = dtypes.BY_MLIR.get(str(type_.element_type))
        # IREE chooses how to lay out the narrower types.
        if element is None or element.bits < 8 or element.mlir.removeprefix("u") in self.demoted:
            return None
        if self.complex != (element.kind == "complex") or next(iter(op.result.uses), None) is None:
            return None
        size = math.prod(type_.shape) * element.bits // 8
        if size < SMALLEST_BYTES or getattr(value, "is_splat", False):
            return None
        if (raw := _raw_bytes(op, size)) is None:
            warn(op, "holds its values in a resource, which stays in the artifact")
            return None
        # IREE's own dialects know only signless integers.
        stored = hlo.tensor_type(type_.shape, element.mlir.removeprefix("u"))
        symbol = _declare(op.operation, self.store(raw), stored)
        attributes = {"global": ir.FlatSymbolRefAttr.get(symbol), "is_immutable": ir.UnitAttr.get()}
        loaded = ir.Operation.create("util.global.load", [stored], attributes=attributes).result
        return hlo.bitcast(loaded, type_.element_type)


def _declare(user: ir.Operation, key: str, type_: ir.Type) -> str:
    """The name of the module's global for a parameter."""
    while user.parent is not None:
        user = user.parent
    body = user.regions[0].blocks[0]
    # The same bytes may be constants of several types.
    symbol = f"parameter_{key}_{re.sub(r'[<>]', '_', str(type_))}"
    if any(op.operation.name == "util.global" and mlir.symbol_name(op) == symbol for op in body.operations):
        return symbol
    attributes = {
        "sym_name": ir.StringAttr.get(symbol),
        "sym_visibility": ir.StringAttr.get("private"),
        "type": ir.TypeAttr.get(type_),
        "initial_value": ir.Attribute.parse(f'#flow.parameter.named<""::"{key}"> : {type_}'),
    }
    ir.Operation.create("util.global", attributes=attributes, ip=ir.InsertionPoint.at_block_begin(body))
    return symbol


def _raw_bytes(op: ir.OpView, size: int) -> np.ndarray | None:
    value, type_ = op.attributes["value"], op.result.type
    if not isinstance(value, ir.DenseElementsAttr):
        return None
    if (viewed := hlo.constant_value(op.result)) is not None:
        return viewed.reshape(-1).view(np.uint8)
    # The bindings cannot view bf16, f8 or complex values, but bytecode holds them as they are, after their length.
    alone = ir.Operation.create(
        "stablehlo.constant", [type_], None, {"value": value}, loc=ir.Location.unknown(), ip=False
    )
    file = io.BytesIO()
    alone.write_bytecode(file)
    bytecode, length = np.frombuffer(file.getbuffer(), np.uint8), _varint(size)
    header, start = bytecode[:_HEADER_BYTES].tobytes(), 0
    while (start := header.find(length, start) + 1) > 0:
        raw = bytecode[start - 1 + len(length) :][:size]
        # An axis may have the same length. Attributes are unique, so the right bytes give the same one again.
        if raw.size == size and ir.DenseElementsAttr.get(raw, type=type_.element_type, shape=type_.shape) == value:
            return raw
    raise AssertionError(f"the bytecode of a {type_} constant does not hold its values")


def _varint(number: int) -> bytes:
    """As in MLIR's bytecode: the trailing zeros count the further bytes."""
    count = max(1, -(-number.bit_length() // 7))
    return ((number << 1 | 1) << (count - 1)).to_bytes(count, "little")
