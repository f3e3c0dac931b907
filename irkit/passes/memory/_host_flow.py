"""A loop or a branch of StableHLO as an `scf` op that passes buffer views."""

from __future__ import annotations

from collections.abc import Sequence

from irkit import hlo, mlir
from irkit.core import inline_block
from irkit.kernels.builder import Scalar
from irkit.kernels.elementwise import compare
from irkit.mlir import enum, ir
from irkit.passes.memory._views import export_view, fresh_copy, import_view, keep_alive

# Their results have memory of their own, however IREE simplifies them.
_COMPUTING = frozenset({"stablehlo.dot_general", "stablehlo.convolution", "flow.dispatch"})


def _read(tensor: ir.Value) -> ir.Value:
    return ir.Operation.create("tensor.extract", [tensor.type.element_type], [tensor]).result


def _passed_on(tensor: ir.Value, *, copy: bool = False) -> ir.Value:
    """If a constant is among what a slot may hold, IREE takes the slot for constant and stops waiting for it."""
    seen, pending = {tensor}, [tensor]
    while pending and not copy:
        value = pending.pop()
        if not isinstance(value, ir.OpResult) or value.owner.operation.name == "hal.tensor.import":
            return export_view(tensor)
        sources = [x for x in value.owner.operands if isinstance(x.type, ir.RankedTensorType) and x not in seen]
        seen.update(sources)
        pending += sources
    return export_view(fresh_copy(tensor))


def _after(op: ir.Operation, views: Sequence[ir.Value], types: Sequence[ir.Type]) -> list[ir.Value]:
    tensors = [import_view(view, of) for view, of in zip(views, types, strict=True)]
    # One of them may be an argument of the program.
    with ir.InsertionPoint(mlir.terminator(op.block)):
        keep_alive(tensors)
    return tensors


def branch(op: ir.Operation) -> list[ir.Value]:
    chosen = Scalar(_read(op.operands[0]))

    def among(first: int, last: int) -> list[ir.Value]:
        if first == last:
            return [_passed_on(value) for value in inline_block(op.regions[first].blocks[0], [])]
        middle = (first + last) // 2
        # Read as unsigned, a negative index is past the last branch too.
        is_early = chosen if op.name == "stablehlo.if" else chosen.bitcast("ui32") <= middle
        types = [ir.Type.parse("!hal.buffer_view")] * len(op.results)
        choice = ir.Operation.create("scf.if", types, [is_early.value], regions=2)
        for region, half in zip(choice.regions, ((first, middle), (middle + 1, last)), strict=True):
            with ir.InsertionPoint(region.blocks.append()):
                ir.Operation.create("scf.yield", [], among(*half))
        return list(choice.results)

    return _after(op, among(0, len(op.regions) - 1), op.results.types)


class Loop:
    def __init__(self, op: ir.Operation) -> None:
        self._op = op
        self._condition, self._body = (region.blocks[0] for region in op.regions)
        yielded, arguments = list(mlir.terminator(self._body).operands), list(self._body.arguments)
        self._slots = [
            i
            for i, (old, new) in enumerate(zip(arguments, yielded, strict=True))
            if old != new and 0 not in old.type.shape
        ]
        self._steps = {i: step for i in self._slots if (step := _step(arguments[i], yielded[i])) is not None}
        self._owned = {i for i in self._slots if _is_update_of(arguments[i], yielded[i])}
        # The next iteration will overwrite an owned buffer, so no other slot may hold a view of it.
        self._copied = set()
        for owned in self._owned:
            views = _possible_views(arguments[owned])
            self._copied |= {i for i in self._slots if i != owned and yielded[i] in views}

    def lower(self) -> list[ir.Value]:
        op, slots = self._op, self._slots
        initial = [
            _read(op.operands[i]) if i in self._steps else export_view(fresh_copy(op.operands[i])) for i in slots
        ]
        test = mlir.producer(mlir.terminator(self._condition).operands[0], "stablehlo.compare")
        # The test on the host stands for the whole condition, which must then have no effect.
        test = None if any(mlir.walk(inner, "func.call") for inner in self._condition) else test
        limit = test and self._outside(test.operands[1])
        counter = next((i for i in self._steps if test and test.operands[0] == self._condition.arguments[i]), None)
        bound = Scalar(_read(limit)) if limit is not None and counter is not None else None
        types = [value.type for value in initial]
        loop = ir.Operation.create("scf.while", types, initial, regions=2)
        with ir.InsertionPoint(head := loop.regions[0].blocks.append(*types)):
            if test and bound is not None:
                goes_on = compare(
                    enum(test, "comparison_direction"), Scalar(head.arguments[slots.index(counter or 0)]), bound
                ).value
            else:
                state = self._state(list(head.arguments), owning=False)
                goes_on = _read(*inline_block(self._condition, state))
                keep_alive([state[i] for i in slots if i not in self._steps])
            ir.Operation.create("scf.condition", [], [goes_on, *head.arguments])
        with ir.InsertionPoint(body := loop.regions[1].blocks.append(*types)):
            state = self._state(list(body.arguments), owning=True)
            values = inline_block(self._body, state)
            following = [
                (Scalar(old) + self._steps[i]).value
                if i in self._steps
                else _passed_on(values[i], copy=i in self._copied)
                for i, old in zip(slots, body.arguments, strict=True)
            ]
            keep_alive([state[i] for i in slots if i not in self._steps and i not in self._owned])
            ir.Operation.create("scf.yield", [], following)
        results = self._state(list(loop.results), owning=False)
        with ir.InsertionPoint(mlir.terminator(op.block)):
            keep_alive([results[i] for i in slots if i not in self._steps and i not in self._owned])
        return results

    def _outside(self, value: ir.Value) -> ir.Value | None:
        """A value before the loop that equals one in its condition."""
        if value in (arguments := list(self._condition.arguments)):
            return None if (slot := arguments.index(value)) in self._slots else self._op.operands[slot]
        if constant := mlir.producer(value, "stablehlo.constant"):
            return constant.clone().operation.result
        return None if isinstance(value, ir.OpResult) and value.owner.operation.block == self._condition else value

    def _state(self, carried: Sequence[ir.Value], *, owning: bool) -> list[ir.Value]:
        state = list(self._op.operands)
        for i, value in zip(self._slots, carried, strict=True):
            if i in self._steps:
                state[i] = ir.Operation.create("tensor.from_elements", [state[i].type], [value]).result
            else:
                state[i] = import_view(value, state[i].type, consume=owning and i in self._owned)
        return state


def _step(old: ir.Value, new: ir.Value) -> int | None:
    """What is added to a counter in each iteration."""
    total = mlir.producer(new, "stablehlo.add")
    if total is None or total.operands[0] != old or old.type != hlo.tensor_type([], "i32"):
        return None
    step = hlo.constant_value(total.operands[1])
    return None if step is None else int(step)


def _updated(value: ir.Value) -> ir.Value | None:
    """The tensor in whose memory IREE may compute this one."""
    if not isinstance(value, ir.OpResult):
        return None
    op = value.owner.operation
    if op.name == "flow.dispatch":
        tie = op.attributes["tied_operands"][value.result_number].value
        return op.operands[1 + tie] if tie >= 0 else None
    return op.operands[0] if op.name in ("stablehlo.bitcast_convert", "flow.tensor.bitcast", "tensor.bitcast") else None


def _is_update_of(old: ir.Value, new: ir.Value) -> bool:
    value: ir.Value | None = new
    while value is not None and value != old:
        value = _updated(value)
    return value is not None


def _possible_views(root: ir.Value) -> set[ir.Value]:
    found, pending = set(), [root]
    while pending:
        if (value := pending.pop()) in found:
            continue
        found.add(value)
        for user in (use.owner.operation for use in value.uses):
            if user.name.endswith((".yield", ".return", ".condition")):
                user = user.parent
            # What an update copies in does not stay a view.
            updates = [result for result in user.results if _updated(result) is not None]
            pending += [result for result in updates if _updated(result) == value]
            if not updates and user.name not in _COMPUTING:
                pending += user.results
    return found
