"""What may share memory with what, and who may overwrite it. The passes of the memory stage ask nothing else.

IREE writes a dispatch's tied operand in place whenever it sees no later use of that very value. It does not know of a
caller's array, nor of aliases through barriers and slices; it merges equal ops and hoists constant ones; and it may run
a reader and a later writer at the same time. So it is trusted with none of this. A tensor may be written only if it is
*owned*, which no simplification can change, and if the writer depends on all its readers.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from irkit import mlir
from irkit.mlir import ir

FRESH = "irkit.fresh"
"""Marks a copy that IREE can neither remove, nor merge with another, nor compute once for all calls."""
ALIAS, DONOR = "tf.aliasing_output", "jax.buffer_donor"
"""JAX's marks of a donated argument: with the result that takes its memory, and without."""

# The result is the whole of the first operand, perhaps in the same memory.
_VIEWS = frozenset({
    "stablehlo.bitcast_convert", "stablehlo.reshape", "tensor.cast", "flow.tensor.bitcast", "flow.tensor.reshape",
    "flow.tensor.tie_shape",
})  # fmt: skip
_SHAPE_QUERIES = frozenset({"stablehlo.get_dimension_size", "tensor.dim"})


class Use(NamedTuple):
    op: ir.Operation
    position: int

    @property
    def value(self) -> ir.Value:
        return self.op.operands[self.position]

    def overwritten_as(self) -> ir.Value | None:
        """The result that the op leaves in the operand's memory; None if it only reads the operand."""
        if self.op.name == "flow.dispatch" and "tied_operands" in self.op.attributes:
            ties = [tie.value for tie in self.op.attributes["tied_operands"]]
            operand = self.position - self.op.attributes["operandSegmentSizes"][0]
            return self.op.results[ties.index(operand)] if operand >= 0 and operand in ties else None
        if self.op.name == "stablehlo.while" and writer(self.op.regions[1].blocks[0].arguments[self.position]):
            return self.op.results[self.position]
        return None


def _is_view(op: ir.Operation) -> bool:
    is_cast = op.name == "stablehlo.convert" and op.operands[0].type.element_type == op.result.type.element_type
    return is_cast or op.name in _VIEWS


def base(value: ir.Value) -> ir.Value:
    """The value that this one is a view of, or itself."""
    while (op := mlir.defining_op(value)) is not None and _is_view(op.operation):
        value = op.operands[0]
    return value


def uses(value: ir.Value) -> Iterator[Use]:
    """Those that touch the memory of the value, through any view."""
    pending = [base(value)]
    while pending:
        for use in pending.pop().uses:
            if _is_view(op := use.owner.operation):
                pending.append(op.result)
            elif op.name not in _SHAPE_QUERIES:
                yield Use(op, use.operand_number)


def writes(op: ir.Operation) -> list[Use]:
    """The operands that the op overwrites."""
    every = (Use(op, position) for position in range(len(op.operands)))
    return [use for use in every if use.overwritten_as() is not None]


def writer(value: ir.Value) -> Use | None:
    return next((use for use in uses(value) if use.overwritten_as() is not None), None)


def block_of(value: ir.Value) -> ir.Block:
    return value.owner.operation.block if isinstance(value, ir.OpResult) else value.owner


def is_owned(value: ir.Value, block: ir.Block) -> bool:
    """Whether the value has memory that nothing outside this run of `block` can see."""
    if block_of(value := base(value)) != block:
        return False
    if isinstance(value, ir.OpResult):
        op = value.owner.operation
        is_given = FRESH in op.attributes or (op.name == "hal.tensor.import" and "consume" in op.attributes)
        return is_given or any(use.overwritten_as() == value for use in writes(op))
    op = block.owner.operation
    if op.name == "stablehlo.while":
        # A loop owns what its body overwrites. Whoever starts the loop must then own the initial value.
        return block == op.regions[1].blocks[0] and writer(value) is not None
    return ir.BlockArgument(value).arg_number in donated(op, DONOR)


def donated(function: ir.Operation | ir.OpView, *marks: str) -> set[int]:
    """The numbers of the arguments with one of these marks."""
    each = function.attributes["arg_attrs"] if "arg_attrs" in function.attributes else ()  # noqa: SIM401
    return {number for number, own in enumerate(each) if any(mark in own for mark in marks)}


def ancestor_in(block: ir.Block, op: ir.Operation) -> ir.Operation:
    """The op of `block` that is `op` or holds it."""
    while op.block != block:
        op = op.parent
    return op


def captures(ops: Sequence[ir.Operation]) -> list[Use]:
    """The uses, in these ops and their regions, of values from elsewhere."""
    every = [inner for op in ops for inner in mlir.walk(op)]
    own = {result for op in every for result in op.results}
    own.update(value for op in every for region in op.regions for block in region for value in block.arguments)
    return [Use(op, i) for op in every for i, value in enumerate(op.operands) if value not in own]


def other_readers(write: Use) -> list[ir.Operation] | None:
    """The other ops of the block that read what `write` overwrites; None unless all come before it."""
    readers = [ancestor_in(write.op.block, use.op) for use in uses(write.value) if use != write]
    is_last = all(op != write.op and op.is_before_in_block(write.op) for op in readers)
    return list(dict.fromkeys(readers)) if is_last else None


def is_opaque(op: ir.Operation) -> bool:
    """Whether the op has read its operands once its results exist. IREE may make any other a view, or fuse it."""
    return op.name == "flow.dispatch" or FRESH in op.attributes


def may_overwrite(write: Use) -> bool:
    return is_owned(write.value, write.op.block) and other_readers(write) is not None
