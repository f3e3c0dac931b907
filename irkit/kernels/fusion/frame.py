"""The values of one block while it is compiled, and the memory that they are in."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from irkit import hlo, mlir
from irkit.dtypes import DType
from irkit.kernels import nests
from irkit.kernels.builder import Scalar, View
from irkit.kernels.builder.serial import SerialKernel
from irkit.kernels.fusion.arrays import Formula, Tensor, reachable, write
from irkit.mlir import ir


def used_by(op: ir.Operation) -> list[ir.Value]:
    """The op's operands, and those of the ops in its regions."""
    return [value for inner in mlir.walk(op) for value in inner.operands] if len(op.regions) else list(op.operands)


class Frame:
    def __init__(
        self, k: SerialKernel, parent: Frame | None, values: Mapping[ir.Value, Tensor], owned: Iterable[View] = ()
    ) -> None:
        self.k, self._parent = k, parent
        self.values = dict(values)
        """Those that the current op or a later one uses."""
        self.destinations: dict[ir.Value, View] = {}
        """Where some values must end up, and so had best be computed."""
        self.ending: set[ir.Value] = set()
        """The values whose last use is the current op."""
        self.current: list[ir.Value] = []
        """The values that the current op uses."""
        self._owned: set[Any] = {view.buffer.memref for view in owned}

    def __getitem__(self, value: ir.Value) -> Tensor:
        if value in self.values:
            return self.values[value]
        assert self._parent is not None
        return self._parent[value]

    def allocate(self, shape: Sequence[int], dtype: DType) -> View:
        view = self.k.local(shape, dtype)
        self._owned.add(view.buffer.memref)
        return view

    def place_for(self, value: ir.Value) -> View:
        return self.destinations.get(value) or self.allocate(value.type.shape, hlo.dtype(value))

    def _place_of(self, array: Tensor) -> View:
        value = next((value for value in self.destinations if self.values.get(value) is array), None)
        return self.allocate(array.shape, array.dtype) if value is None else self.destinations[value]

    def shared(self, roots: Sequence[Tensor]) -> list[Tensor]:
        """The formulas among those that `roots` need which a later op needs too."""
        needed = {array for array in reachable(roots) if isinstance(array.source, Formula)}
        later = (array for value, array in self.values.items() if value not in self.ending)
        return [array for array in reachable(later, needed.__contains__) if array in needed] if needed else []

    def store(self, array: Tensor, target: View) -> None:
        """Writes the array to `target`. What later ops need of its formula is kept, so nothing is computed twice."""
        self._settle(self.shared([array]), [array], [target])

    def settle(self, arrays: Iterable[Tensor]) -> None:
        """Computes the formulas among these arrays."""
        pending = [array for array in dict.fromkeys(arrays) if isinstance(array.source, Formula)]
        for shape in dict.fromkeys(array.shape for array in pending):
            group = [array for array in pending if array.shape == shape]
            self._settle(list(dict.fromkeys([*group, *self.shared(group)])), [], [])

    def _settle(self, kept: Sequence[Tensor], others: Sequence[Tensor], targets: Sequence[View]) -> None:
        places = [self._place_of(array) for array in kept]
        write(self.k, [*others, *kept], [*targets, *places])
        for array, place in zip(kept, places, strict=True):
            array.source = place

    def detach(self, array: Tensor) -> None:
        """Gives the array memory of its own."""
        self._settle([array], [], [])

    def view(self, array: Tensor) -> View:
        self.settle([array])
        if isinstance(array.source, View):
            return array.source
        cell = self.allocate([], array.dtype)
        cell[()] = array.scalar
        return View(cell.buffer, array.shape, (0,) * len(array.shape))

    def dense(self, array: Tensor) -> View:
        """Row-major memory with the array's contents, to be read."""
        self.settle([array])
        if isinstance(view := array.source, View) and array.memory is not None and nests.is_dense(view):
            return view.reshape(*array.shape)
        copy = self.allocate(array.shape, array.dtype)
        write(self.k, [array], [copy])
        return copy

    def claim(self, value: ir.Value, result: ir.Value) -> View:
        """Row-major memory with the contents of `value`, for the current op to turn into `result`.

        It is the value's own memory, if that is this block's and only smaller arrays would have to leave it.
        """
        array = self[value]
        is_free = result not in self.destinations and value in self.ending and self.current.count(value) == 1
        if is_free and isinstance(view := array.source, View) and array.memory in self._owned and nests.is_dense(view):
            others = [other for key, other in self.values.items() if key != value]
            self.settle(x for x in others if any(leaf.memory == array.memory for leaf in _views([x])))
            sharing = [leaf for leaf in _views(others) if leaf.memory == array.memory]
            if all(other.size < array.size for other in sharing):
                for other in sharing:
                    self.detach(other)
                return view.reshape(*array.shape)
        target = self.place_for(result)
        self.store(array, target)
        return target

    def deliver(self, arrays: Sequence[Tensor], targets: Sequence[View]) -> None:
        """Writes the block's results as if all at once: a target may be what another result is computed from."""
        moving = [(x, target) for x, target in zip(arrays, targets, strict=True) if x.size and not _is_in(x, target)]
        overwritten = {target.buffer.memref: target for _, target in moving}
        for array, _ in moving:
            if any(
                leaf.memory in overwritten and not _is_in(leaf, overwritten[leaf.memory]) for leaf in _views([array])
            ):
                self.destinations.clear()
                self.detach(array)
        for shape in dict.fromkeys(array.shape for array, _ in moving):
            group = [pair for pair in moving if pair[0].shape == shape]
            write(self.k, [array for array, _ in group], [target for _, target in group])


def _views(roots: Iterable[Tensor]) -> list[Tensor]:
    return [array for array in reachable(roots) if array.memory is not None]


def _is_in(array: Tensor, target: View) -> bool:
    """Whether the array is the whole of `target`, element for element."""
    view = array.source
    if not isinstance(view, View) or array.memory is None or array.memory != target.buffer.memref:
        return False
    return array.shape == target.shape and not isinstance(view.offset, Scalar) and nests.is_dense(view)
