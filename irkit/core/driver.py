"""Applies rewrites to ops: once each, or to a fixed point. It owns every erasure."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TypeAlias

from irkit import mlir
from irkit.core.diagnostics import diagnose, mark_refused, was_refused
from irkit.errors import Diagnostic, IrkitError, Refusal
from irkit.mlir import ir

Replacement: TypeAlias = "ir.Value | Sequence[ir.Value] | None"

MAX_ROUNDS = 16
"""A round visits producers before their users, so this bounds how deeply rewrites nest, not a program's length."""


def rewrite_each(ops: Iterable[ir.Operation], rewrite: Callable[[ir.OpView], Replacement]) -> bool:
    """Applies a function like `Pattern.rewrite` to each op. Tells whether any changed, or raises all refusals."""
    changed = False
    refusals: list[Diagnostic] = []
    for op in ops:
        if was_refused(op):
            continue
        try:
            with op.context, op.location, ir.InsertionPoint(op):
                replacement = rewrite(op.opview)
        except Refusal as refusal:
            refusals += refusal.diagnostics
            mark_refused(op)
            continue
        except Exception as error:
            error.add_note(str(diagnose(op, "was being rewritten", "note")))
            raise
        if isinstance(replacement, ir.OpResultList) and replacement.owner.operation == op:
            changed = True
        elif replacement is not None:
            replace(op, [replacement] if isinstance(replacement, ir.Value) else list(replacement))
            changed = True
    if refusals:
        raise Refusal(*refusals)
    return changed


def rewrite_to_fixed_point(
    module: ir.Module, names: Collection[str], rewrite: Callable[[ir.OpView], Replacement]
) -> bool:
    """Like `rewrite_each` on the ops with these names, and then on those that it built, until none changes."""
    refusals: list[Diagnostic] = []
    rewritten: list[Diagnostic] = []

    def noting(op: ir.OpView) -> Replacement:
        replacement = rewrite(op)
        if replacement is not None and not rewritten:
            rewritten.append(diagnose(op, f"is still being rewritten after {MAX_ROUNDS} rounds"))
        return replacement

    for rounds in range(MAX_ROUNDS):
        rewritten.clear()
        try:
            rewrite_each(mlir.walk(module, *names), noting)
        except Refusal as refusal:
            refusals += refusal.diagnostics
        if not rewritten:
            if refusals:
                raise Refusal(*refusals)
            return rounds > 0
    raise IrkitError(*rewritten)


def erase_unused(module: ir.Module, names: Collection[str]) -> bool:
    """Erases the ops with these names whose results nothing uses, or only ops that it erases."""
    changed = False
    # The reverse of a walk has users before producers, and an op before those in its regions, which go with it.
    pending = mlir.walk(module, *names)
    while pending:
        op = pending.pop()
        if not any(True for result in op.results for _ in result.uses):
            del pending[len(pending) + 1 - len(mlir.walk(op, *names)) :]
            op.erase()
            changed = True
    return changed


def replace(op: ir.Operation | ir.OpView, values: Sequence[ir.Value]) -> None:
    """Gives the uses of the op's results to `values` and erases it, unless they are its own results."""
    results = list(op.results)
    if len(values) != len(results):
        raise IrkitError(diagnose(op, f"has {len(results)} results, but was replaced by {len(values)} values"))
    if any(value == result for value, result in zip(values, results, strict=True)):
        return
    for result, value in zip(results, values, strict=True):
        result.replace_all_uses_with(value)
    op.operation.erase()


def inline_block(block: ir.Block, arguments: Sequence[ir.Value]) -> list[ir.Value]:
    """Moves a block's ops to the insertion point, and returns the values that its terminator yields."""
    for argument, value in zip(block.arguments, arguments, strict=True):
        argument.replace_all_uses_with(value)
    *body, terminator = block.operations
    for op in body:
        ir.InsertionPoint.current.insert(op.detach_from_parent())
    return list(terminator.operands)
