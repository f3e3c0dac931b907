"""Writes a module as text or bytecode."""

from __future__ import annotations

from irkit import mlir
from irkit.mlir import ir


def serialize(module: ir.Module, *, bytecode: bool = False, generic: bool = False, debug_info: bool = False) -> bytes:
    if bytecode:
        return mlir.to_bytecode(module)
    return bytes(module.operation.get_asm(binary=True, print_generic_op_form=generic, enable_debug_info=debug_info))
