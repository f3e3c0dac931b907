"""Loops, branches and mutable variables, emitted as `scf` ops in SSA form.

A block is built first, with an argument for every variable in scope. Only then is it known which variables it
changes, and the op that carries just those is made around it.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from irkit.iree_ops.functions import maximum
from irkit.iree_ops.scalars import BOOL, INDEX, DTypeLike, Index, Operand, Scalar, const, lift, select
from irkit.kernels.builder.buffers import Lanes, View
from irkit.mlir import ir
from irkit.targets import capabilities

_SHORT = 12


class Var(Scalar):
    """A variable. `set`, `+=` and the like change it; a plain `=` only rebinds the Python name."""

    def get(self) -> Scalar:
        return Scalar(self._parts, self.dtype)

    def set(self, value: Operand) -> Var:
        self._parts = lift(value, self.dtype).broadcast(self.lanes).parts
        return self

    def __iadd__(self, other: Operand) -> Var:
        return self.set(self + other)

    def __isub__(self, other: Operand) -> Var:
        return self.set(self - other)

    def __imul__(self, other: Operand) -> Var:
        return self.set(self * other)

    def __itruediv__(self, other: Operand) -> Var:
        return self.set(self / other)

    def __ifloordiv__(self, other: Operand) -> Var:
        return self.set(self // other)

    def __imod__(self, other: Operand) -> Var:
        return self.set(self % other)

    def __iand__(self, other: Operand) -> Var:
        return self.set(self & other)

    def __ior__(self, other: Operand) -> Var:
        return self.set(self | other)

    def __ixor__(self, other: Operand) -> Var:
        return self.set(self ^ other)

    def __ilshift__(self, other: Operand) -> Var:
        return self.set(self << other)

    def __irshift__(self, other: Operand) -> Var:
        return self.set(self >> other)


class _Scope:
    """A block that is being built, as the insertion point."""

    def __init__(self, variables: Sequence[Var]) -> None:
        self.holder = ir.Operation.create("irkit.pending", regions=1, ip=False)
        self.block = self.holder.regions[0].blocks.append()
        self.variables = list(variables)
        self.last_condition: Scalar | None = None
        self.point = ir.InsertionPoint(self.block)

    def add_arguments(self, like: Sequence[ir.Value]) -> list[ir.Value]:
        return [self.block.add_argument(value.type, ir.Location.current) for value in like]

    def drop_arguments(self, unchanged: Sequence[int], values: Sequence[ir.Value], skip: int = 0) -> None:
        for slot in reversed(unchanged):
            self.block.arguments[skip + slot].replace_all_uses_with(values[slot])
            self.block.erase_argument(skip + slot)

    def terminate(self, name: str, operands: Sequence[ir.Value]) -> None:
        ir.Operation.create(name, [], list(operands), ip=ir.InsertionPoint(self.block))


def _partition(before: Sequence[ir.Value], after: Sequence[ir.Value]) -> tuple[list[int], list[int]]:
    """The slots that changed, and those that did not."""
    same = [old == new for old, new in zip(before, after, strict=True)]
    return [i for i, kept in enumerate(same) if not kept], [i for i, kept in enumerate(same) if kept]


def _lanes(start: Index, stop: Index, views: Sequence[View], unroll: int = 1) -> int:
    """The machine's vector length, or less if the loop is known to be short."""
    count = min(capabilities().lanes(view.dtype) if view.is_contiguous else 1 for view in views)
    count *= unroll if count > 1 else 1
    is_exact = isinstance(start, int) and isinstance(stop, int)
    length = stop - start if is_exact else views[0].longest_row
    if not isinstance(length, int):
        return count
    # A load that follows a masked store must wait for it, which costs more than a short scalar loop.
    if length <= _SHORT and not (is_exact and length.bit_count() == 1):
        return 1
    while count // 2 >= length:
        count //= 2
    return count


class Control:
    """The statements of a kernel. A value or variable made in a block is gone when the block ends."""

    def __init__(self) -> None:
        self._scopes: list[_Scope] = []

    def _open(self) -> _Scope:
        scope = _Scope(self._scopes[-1].variables if self._scopes else ())
        scope.point.__enter__()
        self._scopes.append(scope)
        return scope

    def _close(self, scope: _Scope) -> None:
        if self._scopes[-1] is not scope:
            raise TypeError("a kernel's loop cannot be left with break or return; use while_")
        self._scopes.pop().point.__exit__(None, None, None)

    def _state(self) -> list[ir.Value]:
        return [part for variable in self._scopes[-1].variables for part in variable._parts]

    def _restore(self, state: Sequence[ir.Value]) -> None:
        values = iter(state)
        for variable in self._scopes[-1].variables:
            variable._parts = tuple(itertools.islice(values, len(variable._parts)))

    def _finish(
        self,
        name: str,
        operands: Sequence[ir.Value],
        scopes: Sequence[_Scope],
        state: Sequence[ir.Value],
        changed: Sequence[int],
    ) -> None:
        op = ir.Operation.create(name, [state[slot].type for slot in changed], list(operands), regions=len(scopes))
        for scope, region in zip(scopes, op.regions, strict=True):
            scope.block.append_to(region)
        results = dict(zip(changed, op.results, strict=True))
        self._restore([results.get(slot, value) for slot, value in enumerate(state)])

    def var(self, initial: Operand, dtype: DTypeLike | None = None) -> Var:
        """A variable of the type of `initial`. A Python int makes an index, unless `dtype` is given."""
        value = lift(initial, dtype)
        variable = Var(value.parts, value.dtype)
        self._scopes[-1].variables.append(variable)
        return variable

    def range(self, start: Index, stop: Index | None = None, step: Index = 1) -> Iterator[Scalar]:
        """`for i in k.range(...)` is a loop as in Python. A negative step must be a Python int."""
        if stop is None:
            start, stop = 0, start
        if isinstance(step, int) and step < 0:
            first = lift(start, INDEX)
            for done in self.range(0, first - stop, -step):
                yield first - done
            return
        bounds = [lift(bound, INDEX).value for bound in (start, stop, step)]
        initial = self._state()
        body = self._open()
        counter, *arguments = body.add_arguments([bounds[0], *initial])
        self._restore(arguments)
        yield Scalar(counter)
        self._close(body)
        final = self._state()
        changed, unchanged = _partition(arguments, final)
        body.terminate("scf.yield", [final[slot] for slot in changed])
        body.drop_arguments(unchanged, initial, skip=1)
        self._finish("scf.for", bounds + [initial[slot] for slot in changed], [body], initial, changed)

    def reversed(self, start: Index, stop: Index | None = None) -> Iterator[Scalar]:
        """The indices of `range(start, stop)`, last first."""
        return self.range(start - 1, -1, -1) if stop is None else self.range(stop - 1, start - 1, -1)

    def points(self, shape: Sequence[Index], fixed: Mapping[int, Any] | None = None) -> Iterator[tuple[Any, ...]]:
        """Every position in `shape`, in row-major order. On the axes in `fixed` it has the index given there."""
        if not shape:
            yield ()
            return
        last = len(shape) - 1
        for outer in self.points(shape[:-1], fixed):
            if fixed and last in fixed:
                yield (*outer, fixed[last])
            else:
                for i in [0] if isinstance(shape[last], int) and shape[last] == 1 else self.range(shape[last]):
                    yield (*outer, i)

    @contextmanager
    def while_(self, condition: Callable[[], Scalar]) -> Iterator[None]:
        """`with k.while_(lambda: i < n):` is a loop. The condition may itself hold statements."""
        initial = self._state()
        head = self._open()
        head_arguments = head.add_arguments(initial)
        self._restore(head_arguments)
        proceed = lift(condition(), BOOL).value
        self._close(head)
        tested = self._state()
        body = self._open()
        arguments = body.add_arguments(initial)
        self._restore(arguments)
        yield
        self._close(body)
        final = self._state()
        changed = sorted({*_partition(head_arguments, tested)[0], *_partition(arguments, final)[0]})
        unchanged = sorted(set(range(len(initial))).difference(changed))
        head.terminate("scf.condition", [proceed, *(tested[slot] for slot in changed)])
        body.terminate("scf.yield", [final[slot] for slot in changed])
        head.drop_arguments(unchanged, initial)
        body.drop_arguments(unchanged, initial)
        self._finish("scf.while", [initial[slot] for slot in changed], [head, body], initial, changed)

    @contextmanager
    def if_(self, condition: Scalar | bool) -> Iterator[None]:
        condition = lift(condition, BOOL)
        initial = self._state()
        then = self._open()
        yield
        self._close(then)
        final = self._state()
        changed, _ = _partition(initial, final)
        otherwise = _Scope(())
        then.terminate("scf.yield", [final[slot] for slot in changed])
        otherwise.terminate("scf.yield", [initial[slot] for slot in changed])
        self._finish("scf.if", [condition.value], [then, otherwise], initial, changed)
        self._scopes[-1].last_condition = condition

    def else_(self) -> AbstractContextManager[None]:
        """The other branch of the last `if_` of this block. IREE's canonicalizer joins the two ops."""
        condition = self._scopes[-1].last_condition
        if condition is None:
            raise TypeError("else_ needs an if_ before it")
        return self.if_(~condition)

    def vectorized(self, start: Index, stop: Index, *views: View, unroll: int = 1) -> Iterator[Any]:
        """A loop with independent iterations whose index is for the last axis of `views`.

        Where the machine has vectors and those axes are contiguous, the index is a `Lanes`, and the body is emitted
        twice: for whole vectors and for the rest. `unroll`, a power of two, makes them that many times as long.
        """
        count = _lanes(start, stop, views, unroll)
        if count == 1:
            yield from self.range(start, stop)
            return
        start, stop = (bound if isinstance(bound, int) else lift(bound, INDEX) for bound in (start, stop))
        rest = maximum(stop - start, 0) & (count - 1)
        for first in self.range(start, stop - rest, count):
            yield Lanes(first, count)
        if not isinstance(rest, int) or rest:
            with self.if_(rest > 0):
                yield Lanes(stop - rest, count, rest)

    def sum(self, term: Callable[..., Scalar], *views: View, dtype: DTypeLike | None = None) -> Scalar:
        """The sum of `term(x, y, ...)` over the elements of some rows or columns. `dtype` is that of a term."""
        length = views[0].shape[0]
        total = self.var(const(0, dtype or views[0].dtype, _lanes(0, length, views)))
        for j in self.vectorized(0, length, *views):
            value = term(*(view[j] for view in views))
            total += select(j.mask(), value, 0) if isinstance(j, Lanes) and j.active is not None else value
        return total.sum()

    def dot(self, x: View, y: View, *, conjugate: bool = False) -> Scalar:
        """With `conjugate`, of the conjugate of `x`."""
        return self.sum(lambda p, q: (p.conj() if conjugate else p) * q, x, y)

    def each(self, *views: View) -> Iterator[tuple[Any, ...]]:
        """Every index of the first view, vectorized along the last axis."""
        shape = views[0].shape
        if not shape:
            yield ()
        elif len(shape) == 1:
            for j in self.vectorized(0, shape[0], *views):
                yield (j,)
        else:
            for i in self.range(shape[0]):
                for rest in self.each(*(view[i] for view in views)):
                    yield (i, *rest)

    def copy(self, target: View, source: View) -> None:
        for at in self.each(target, source):
            target[at] = source[at]

    def fill(self, target: View, value: Operand) -> None:
        for at in self.each(target):
            target[at] = value

    def swap(self, first: View, second: View) -> None:
        for at in self.each(first, second):
            first[at], second[at] = second[at], first[at]
