"""Finds the first op whose value differs from XLA's.

It bisects `main`, by cutting it after an op and comparing the values that the rest would use. Then it runs the op that
it found alone, on XLA's operands, and if that op is a call, a loop or a branch, goes on inside it.
"""

from __future__ import annotations

import bisect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from irkit import mlir
from irkit.check import parts
from irkit.check.reference import Reference
from irkit.check.tolerance import Tolerance
from irkit.errors import IrkitError, collecting_warnings
from irkit.mlir import ir
from irkit.runtime import isolated

Arrays = list[np.ndarray]

# Of a loop's iterations, the search tries as many of the first as fit both limits.
_MAX_ITERATIONS = 1000
_MAX_BYTES = 2**28
_CALLEES = {"func.call": "callee", "stablehlo.composite": "decomposition"}


class Case(NamedTuple):
    """A program and inputs on which it differs from XLA."""

    module: ir.Module
    inputs: Arrays
    differences: dict[int, str]
    """By the index of the result. A call that failed has the same one for all."""
    whereabouts: tuple[str, ...] = ()


class Finding(NamedTuple):
    op: ir.Operation | None
    """None if no op is to blame, as when a function returns its arguments."""
    case: Case
    is_alone: bool
    """Whether the op differs by itself. If not, the case holds the ops that lead to it."""


class Subject(NamedTuple):
    """What is compared with XLA."""

    compile: Callable[[ir.Module], bytes]
    driver: str | None = None
    tolerance: Tolerance = Tolerance()

    def failing_case(self, module: ir.Module, calls: Sequence[Arrays]) -> tuple[int, Case] | None:
        """The first of the calls in which the module differs."""
        reference = Reference(module)
        try:
            with collecting_warnings():
                vmfb = self.compile(module)
        except IrkitError:
            # The whole program compiled, so this fault is not the one that is sought.
            return None
        for index, got in enumerate(isolated.run(vmfb, calls, parts.MAIN, self.driver)):
            want = reference(calls[index])
            found = (
                dict.fromkeys(range(len(want)), got) if isinstance(got, str) else self.tolerance.differences(got, want)
            )
            if found:
                return index, Case(module, calls[index], found)
        return None


def first_difference(subject: Subject, module: ir.Module, inputs: Arrays) -> Finding | None:
    """None if the module's `main` does not differ on these inputs."""
    found = subject.failing_case(module, [inputs])
    return found and _search(subject, found[1])


def _search(subject: Subject, case: Case) -> Finding:
    module, block = case.module, parts.main_block(case.module)
    arguments = dict(zip(block.arguments, case.inputs, strict=True))
    returned = parts.yielded(block)
    wrong = [returned[index] for index in case.differences]
    needed = set(parts.producers(wrong)[0])
    ops = [
        op.operation for op in block.operations if op.operation in needed and op.operation.name not in parts.CONSTANTS
    ]

    def attempt(results: Sequence[ir.Value], given: Mapping[ir.Value, np.ndarray]) -> Case | None:
        part = parts.extract(module, results, given)
        found = subject.failing_case(part.module, [[given[value] for value in part.arguments]]) if results else None
        return found and found[1]._replace(whereabouts=case.whereabouts)

    cuts: dict[int, Case | None] = {}

    def differs_after(last: int) -> bool:
        computed = {result for op in ops[: last + 1] for result in op.results}
        used = dict.fromkeys([*(value for op in ops[last + 1 :] for value in parts.captured(op)), *wrong])
        cuts[last] = attempt([value for value in used if value in computed and parts.is_array(value)], arguments)
        return cuts[last] is not None

    if not ops:
        return Finding(None, case, False)
    # With every op, it is known to differ.
    first = bisect.bisect_left(range(len(ops) - 1), True, key=differs_after)
    op = ops[first]
    operands = parts.inputs_of([op])
    known = arguments | dict(zip(operands, _evaluate(module, operands, arguments), strict=True))
    results = [result for result in op.results if parts.is_array(result)]
    alone = attempt(results, known)
    if alone is None:
        return Finding(op, attempt(results, arguments) or cuts.get(first) or case, False)
    for inner in _inner_cases(subject, module, op, known):
        return _search(subject, inner._replace(whereabouts=(*case.whereabouts, *inner.whereabouts)))
    return Finding(op, alone, True)


def _evaluate(module: ir.Module, values: Sequence[ir.Value], known: Mapping[ir.Value, np.ndarray]) -> Arrays:
    """On XLA."""
    if not values:
        return []
    part = parts.extract(module, values, known)
    return Reference(part.module)([known[value] for value in part.arguments])


def _inner_cases(
    subject: Subject, module: ir.Module, op: ir.Operation, known: Mapping[ir.Value, np.ndarray]
) -> Iterator[Case]:
    """The blocks that the op runs and that differ by themselves."""
    if not all(map(parts.is_array, (*op.operands, *op.results))):
        return

    def check(block: ir.Block, states: Sequence[Arrays], place: Callable[[int], str]) -> Iterator[Case]:
        part = parts.extract(module, parts.yielded(block), known)
        if states and (found := subject.failing_case(part.module, [_bind(part, block, s, known) for s in states])):
            yield found[1]._replace(whereabouts=(place(found[0]),))

    at = f" at {position}" if (position := mlir.position(op.location)) else ""
    if op.name in _CALLEES:
        name = op.attributes[_CALLEES[op.name]].value
        callee = next(f for f in mlir.functions(module) if mlir.symbol_name(f) == name)
        operands = _evaluate(module, list(op.operands), known)
        yield from check(callee.regions[0].blocks[0], [operands], lambda _: f"the call of @{name}{at}")
    elif op.name in ("stablehlo.case", "stablehlo.if"):
        (selector,) = _evaluate(module, list(op.operands), known)
        taken = int(not selector) if op.name == "stablehlo.if" else int(selector)
        taken = taken if 0 <= taken < len(op.regions) else len(op.regions) - 1
        yield from check(op.regions[taken].blocks[0], [[]], lambda _: f"branch {taken} of the conditional{at}")
    elif op.name == "stablehlo.while":
        condition, body = (region.blocks[0] for region in op.regions)
        *entered, last = _states(module, op, known)
        yield from check(body, entered, lambda i: f"iteration {i} of the loop{at}")
        yield from check(condition, [*entered, last], lambda i: f"the test before iteration {i} of the loop{at}")


def _bind(part: parts.Part, block: ir.Block, state: Arrays, known: Mapping[ir.Value, np.ndarray]) -> Arrays:
    values = {**known, **dict(zip(block.arguments, state, strict=True))}
    return [values[value] for value in part.arguments]


def _states(module: ir.Module, loop: ir.Operation, known: Mapping[ir.Value, np.ndarray]) -> list[Arrays]:
    """What a loop carries on XLA, before each iteration and after the last."""

    def on_xla(block: ir.Block) -> Callable[[Arrays], Arrays]:
        part = parts.extract(module, parts.yielded(block), known)
        reference = Reference(part.module)
        return lambda state: reference(_bind(part, block, state, known))

    goes_on, step = (on_xla(region.blocks[0]) for region in loop.regions)
    states = [_evaluate(module, list(loop.operands), known)]
    most = min(_MAX_ITERATIONS, 1 + _MAX_BYTES // (1 + sum(array.nbytes for array in states[0])))
    while len(states) <= most and goes_on(states[-1])[0]:
        states.append(step(states[-1]))
    return states
