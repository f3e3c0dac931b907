"""Narrow types.

Form: an integer narrower than a byte or a float of at most 8 bits; on VMVX and SPIR-V, any type below 32 bits.
IREE: scrambles packed integers, lacks most small floats, and on those targets rejects or miscomputes the rest.
Instead: a wider type, rounded after each op as the narrow one would be. Arguments and results are packed as before.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from irkit import dtypes, hlo
from irkit.core import Replacement, Survey, module_pass, rewrite_each
from irkit.hlo import Array
from irkit.iree_ops.packing import pack, unpack
from irkit.mlir import ir, stablehlo
from irkit.numerics import narrow_types
from irkit.numerics.narrow_formats import from_bits, to_bits
from irkit.targets import capabilities

_TINY = narrow_types.INTEGERS + narrow_types.FLOATS
_SHORT = ("i8", "ui8", "i16", "ui16", "f16", "bf16")
# IREE's runtime has no name for the other small floats, so those cross the interface as `i8`, one to a byte.
_NAMED_FLOATS = frozenset({"f8E5M2", "f8E4M3FN", "f8E5M2FNUZ", "f8E4M3FNUZ", "f8E8M0FNU", "f16", "bf16"})


@module_pass(elements=_TINY + _SHORT, targets=("cpu",))
def widen_types(module: ir.Module, survey: Survey) -> bool:
    """Computes in wider types what the targets cannot in narrow ones."""
    narrow = _TINY if capabilities().has_short_types else _TINY + _SHORT
    if survey.element_types.isdisjoint(narrow):
        return False
    rewrite_each(survey.ops("stablehlo.bitcast_convert"), _through_integers)
    return narrow_types.widen(module, narrow, _Storage(word=8 if capabilities().has_byte_access else 32))


def _through_integers(op: ir.OpView) -> Replacement:
    """A bitcast packs four-bit floats two to a byte, which only integers are in memory."""
    types = [value.type for value in (op.operand, op.result)]
    source, target = ("ui4" if str(t.element_type) == "f4E2M1FN" else t.element_type for t in types)
    if types[0].rank == types[1].rank or "ui4" not in (source, target):
        return None
    result = hlo.tensor_type(types[1].shape, target)
    return hlo.bitcast(stablehlo.bitcast_convert(result, hlo.bitcast(op.operand, source)), types[1].element_type)


@dataclass(frozen=True)
class _Storage:
    word: int
    """The fewest bits that the targets can load and store."""

    def stored(self, type: ir.Type) -> ir.Type:
        element = dtypes.BY_MLIR[str(type.element_type)]
        # IREE cannot size a tensor that may end inside a byte.
        fills_bytes = math.prod(n for n in type.shape if n >= 0) * element.bits % 8 == 0
        if element.mlir in _NAMED_FLOATS or (element.kind != "float" and fills_bytes):
            return type
        return hlo.tensor_type(type.shape, "ui8" if element.kind == "unsigned" else "i8")

    def load(self, stored: ir.Value, type: ir.Type) -> ir.Value:

        return from_bits(Array(unpack(stored, self.word)), str(type.element_type))

    def store(self, carried: ir.Value, type: ir.Type) -> ir.Value:

        stored = self.stored(type).element_type
        encoded = type.element_type if isinstance(type.element_type, ir.FloatType) else stored
        return pack(to_bits(Array(carried), str(encoded)), stored, self.word)
