"""Values that a kernel's loops and branches pass on, on VMVX.

Form: an `scf` op in a kernel that carries a value of at most 32 bits, beside a counter of 64.
IREE: misses that registers of two widths overlap when it swaps them at a branch, and overwrites one with the other.
Instead: everything that is carried has 64 bits.
"""

from __future__ import annotations

import functools

from irkit import mlir
from irkit.core import Survey, module_pass
from irkit.hlo.retype import blocks, interpose
from irkit.iree_ops.scalars import emit
from irkit.mlir import ir

# How many of the first operands are not carried.
_CONTROLS = {"scf.for": 3, "scf.if": 1, "scf.while": 0, "scf.condition": 1, "scf.yield": 0}


@module_pass("stream.executable", targets=("vmvx",), when=lambda able: able.uses_vmvx)
def widen_carried(module: ir.Module, survey: Survey) -> None:
    """Passes only 64-bit values between the blocks of a kernel."""
    for op in [op for kernel in survey.ops("stream.executable") for op in mlir.walk(kernel, *_CONTROLS)]:
        with op.location:
            for position in range(_CONTROLS[op.name], len(op.operands)):
                if _is_short(op.operands[position].type):
                    with ir.InsertionPoint(op):
                        op.operands[position] = _lengthened(op.operands[position])
            arguments = [argument for block in blocks(op) for argument in block.arguments]
            for value in (*op.results, *arguments[op.name == "scf.for" :]):
                if _is_short(own := value.type):
                    value.set_type(ir.IntegerType.get_signless(64))
                    interpose(value, functools.partial(_shortened, own))


def _is_short(type_: ir.Type) -> bool:
    return isinstance(type_, ir.IntegerType | ir.FloatType) and type_.width < 64


def _cast(name: str, result: ir.Type, value: ir.Value) -> ir.Value:
    return value if value.type == result else emit(f"arith.{name}", result, value)


def _lengthened(value: ir.Value) -> ir.Value:
    bits = _cast("bitcast", ir.IntegerType.get_signless(value.type.width), value)
    return _cast("extui", ir.IntegerType.get_signless(64), bits)


def _shortened(own: ir.Type, value: ir.Value) -> ir.Value:
    return _cast("bitcast", own, _cast("trunci", ir.IntegerType.get_signless(own.width), value))
