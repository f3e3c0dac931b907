"""Errors and warnings that name an op and its source line."""

from __future__ import annotations

from irkit import mlir
from irkit.errors import Diagnostic, Refusal, report_warning
from irkit.mlir import ir

# Marks an op that has its error already, so that the passes that follow do not report it again.
_REFUSED = "irkit.refused"


def describe(op: ir.Operation | ir.OpView) -> str:
    """How a message names an op."""
    if op.operation.name == "stablehlo.custom_call":
        return f"custom call '{op.attributes['call_target_name'].value}'"
    return f"'{op.operation.name}' op"


def diagnose(op: ir.Operation | ir.OpView, message: str, severity: str = "error") -> Diagnostic:
    """A diagnostic at the op's source line. `message` continues a sentence that starts with the op's name."""
    located = op.operation
    while not (position := mlir.position(located.location)) and located.parent is not None:
        located = located.parent
    return Diagnostic(f"{describe(op)} {message}", position, severity)


def refuse(op: ir.Operation | ir.OpView, message: str) -> Refusal:
    """The error to raise for an op that has no right translation: `raise refuse(op, "has a dynamic shape")`."""
    return Refusal(diagnose(op, message))


def warn(op: ir.Operation | ir.OpView, message: str) -> None:
    report_warning(diagnose(op, message, "warning"))


def was_refused(op: ir.Operation | ir.OpView) -> bool:
    return _REFUSED in op.attributes


def mark_refused(op: ir.Operation) -> None:
    op.attributes[_REFUSED] = ir.UnitAttr.get(op.context)
