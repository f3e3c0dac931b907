"""Carries each tensor of some element types as two tensors, through loops, calls and regions too.

Each op is rewritten to take its operands apart and join its results. An op that takes apart what another has
joined gets the parts themselves, so only the joins and splits at arguments, results and unknown ops survive.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

from irkit import hlo, mlir
from irkit.analysis import traits
from irkit.analysis.traits import stablehlo_ops
from irkit.core import Replacement, rewrite_each
from irkit.hlo import Array
from irkit.hlo.retype import blocks, rebuilt, retyped
from irkit.mlir import ir

Parts: TypeAlias = "ir.Value | Sequence[ir.Value]"

_MOVES = traits.MOVES | stablehlo_ops("broadcast select set_dimension_size torch_index_select")
# How many of their first operands hold the elements, where that is not one; None for all.
_DATA: dict[str, int | None] = {
    **dict.fromkeys(stablehlo_ops("concatenate select")),
    **dict.fromkeys(stablehlo_ops("dynamic_pad dynamic_update_slice pad"), 2),
}
DOTS = traits.CONTRACTIONS | stablehlo_ops("dot einsum")
_COMBINING = traits.COMBINING - {"stablehlo.select_and_scatter"}
# These take any number of values, so each one can become two.
_VARIADIC = _COMBINING | traits.CONTROL | stablehlo_ops("map optimization_barrier sort")


class Splitter:
    """A subclass says which types are split, how parts are joined, and what its arithmetic is."""

    part_elements: Mapping[str, str]
    """The element type of the two parts of each type that is split."""
    partwise: frozenset[str]
    """The arithmetic that treats each part by itself."""
    joiner: str
    """The op that makes one value of two parts."""

    def __init__(self, module: ir.Module) -> None:
        self.module = module
        # A function that something other than a call can reach keeps its signature.
        kept = {mlir.symbol_name(function) for function in mlir.entry_points(module)}
        for op in mlir.walk(module, "stablehlo.composite", "stablehlo.custom_call"):
            if "decomposition" in op.attributes:
                kept.add(op.attributes["decomposition"].value)
            if "called_computations" in op.attributes:
                kept |= {symbol.value for symbol in op.attributes["called_computations"]}
        defined = (function for function in mlir.functions(module) if len(function.regions[0].blocks))
        self._functions = {mlir.symbol_name(function) for function in defined} - kept
        self._opened: set[ir.Block] = set()

    def take_apart(self, value: ir.Value) -> list[ir.Value]:
        """The parts of a value that was not joined here."""
        raise NotImplementedError

    def compute(self, op: ir.Operation) -> Parts | None:
        """The parts of the one result of an op that does arithmetic; None if the op stays as it is."""
        raise NotImplementedError

    def leaves(self, op: ir.Operation) -> bool:
        """Whether the op stays as it is, although it could be split."""
        return False

    def run(self) -> None:
        rewrite_each(mlir.walk(self.module, "stablehlo.map", *_COMBINING), self._separate)
        rewrite_each(list(_in_order(self.module.body)), self._rewrite)

    def is_split(self, type_: ir.Type) -> bool:
        return isinstance(type_, ir.RankedTensorType) and str(type_.element_type) in self.part_elements

    def part_type(self, type_: ir.Type) -> ir.Type:
        return retyped(type_, self.part_elements) if self.is_split(type_) else type_

    def parts(self, value: ir.Value) -> list[Array]:
        """Two parts, or a value of another type alone."""
        if not self.is_split(value.type):
            return [Array(value)]
        joined = mlir.producer(value, self.joiner)
        return list(map(Array, joined.operands if joined else self.take_apart(value)))

    def alike(self, values: Sequence[ir.Value]) -> list[list[Array]]:
        """The parts of each value, with those of a scalar broadcast to the others' shape."""
        parts = [self.parts(value) for value in values]
        model = max((own[0] for own in parts), key=lambda part: part.type.rank)
        return [list(map(model.like, own)) for own in parts]

    def _part_types(self, types: Iterable[ir.Type]) -> list[ir.Type]:
        return [self.part_type(t) for t in types for _ in range(1 + self.is_split(t))]

    def _flat(self, values: Iterable[ir.Value]) -> list[ir.Value]:
        return [part for value in values for part in self.parts(value)]

    def _joined(self, flat: Iterable[ir.Value], types: Iterable[ir.Type]) -> list[ir.Value]:
        """The inverse of `_flat`."""
        remaining = iter(flat)

        def join(type_: ir.Type) -> ir.Value:
            parts = [hlo.cast(next(remaining), part) for part in self._part_types([type_])]
            return ir.Operation.create(self.joiner, [type_], parts).result if len(parts) == 2 else parts[0]

        return [join(type_) for type_ in types]

    def _each_part(self, values: Iterable[ir.Value]) -> list[list[ir.Value]]:
        """The values once with their first parts and once with their second."""
        parts = [self.parts(value) for value in values]
        return [[own[which] for own in parts] for which in (0, -1)]

    def _rewrite(self, view: ir.OpView) -> Replacement:
        op = view.operation
        if op.name == "func.func":
            return self._function(op)
        if not any(self.is_split(value.type) for value in (*op.operands, *op.results)) or self.leaves(op):
            return None
        if op.name in ("func.return", "stablehlo.return"):
            if op.block not in self._opened:
                return None
            ir.Operation.create(op.name, operands=self._flat(op.operands))
            return []
        if op.name in _VARIADIC or (op.name == "func.call" and op.attributes["callee"].value in self._functions):
            new = rebuilt(op, self._flat(op.operands), self._part_types(op.results.types))
            self._open(new)
            return self._joined(new.results, op.results.types)
        if len(op.results) != 1 or op.name == self.joiner:
            return None
        results = self._without_region(op)
        results = [results] if isinstance(results, ir.Value) else results
        return None if results is None else self._joined(results, op.results.types)

    def _without_region(self, op: ir.Operation) -> Parts | None:
        operands, result = list(op.operands), self.part_type(op.result.type)
        if op.name == "stablehlo.get_dimension_size":
            return [rebuilt(op, self.parts(operands[0])[:1], [result]).result]
        if op.name not in _MOVES and op.name not in self.partwise:
            return self.compute(op)
        if not self.is_split(op.result.type):
            return None
        data = operands[: _DATA.get(op.name, 1)] if op.name in _MOVES else operands
        return [rebuilt(op, [*parts, *operands[len(data) :]], [result]).result for parts in self._each_part(data)]

    def _function(self, op: ir.Operation) -> Replacement:
        signature = op.attributes["function_type"].value
        sides = (signature.inputs, signature.results)
        if mlir.symbol_name(op) in self._functions and any(self.is_split(t) for side in sides for t in side):
            op.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(*map(self._part_types, sides)))
            for name in {"arg_attrs", "res_attrs"} & set(op.attributes):
                del op.attributes[name]
            self._open(op)
        return None

    def _open(self, op: ir.Operation) -> None:
        """Splits the arguments of the op's regions. A comparator's come in twos, and so must their parts."""
        step = 2 if op.name == "stablehlo.sort" else 1
        for block in blocks(op):
            self._opened.add(block)
            old = list(block.arguments)
            with ir.InsertionPoint.at_block_begin(block):
                for group in (old[i : i + step] for i in range(0, len(old), step)):
                    types = self._part_types([group[0].type])
                    new = [[block.add_argument(t, ir.Location.current) for _ in group] for t in types]
                    for argument, own in zip(group, zip(*new, strict=True), strict=True):
                        argument.replace_all_uses_with(*self._joined(own, [argument.type]))
            for _ in old:
                block.erase_argument(0)

    def _separate(self, op: ir.OpView) -> Replacement:
        """Makes an op once for each part, where one op for both would be slower or, for a map, impossible."""
        is_map = op.operation.name == "stablehlo.map"
        if not self.is_split(op.results[0].type) or not (is_map or self._is_partwise(op.regions[0].blocks[0])):
            return None
        copies = []
        for which, operands in enumerate([list(op.operands)] * 2 if is_map else self._each_part(op.operands)):
            original = op.operation.clone().operation
            copy = rebuilt(original, operands, [self.part_type(op.results[0].type)])
            original.erase()
            block = copy.regions[0].blocks[0]
            if is_map:
                end = mlir.terminator(block)
                with ir.InsertionPoint(end):
                    end.operands[0] = self.parts(end.operands[0])[which]
            else:
                for value in (*block.arguments, *(result for inner in block.operations for result in inner.results)):
                    value.set_type(self.part_type(value.type))
            copies.append(copy.result)
        return self._joined(copies, op.results.types)

    def _is_partwise(self, block: ir.Block) -> bool:
        *body, end = block.operations
        if len(block.arguments) != 2 or not all(inner.operation.name in self.partwise for inner in body):
            return False
        own = {*block.arguments, *(inner.result for inner in body)}
        return all(value in own for inner in (*body, end) for value in inner.operands)


def _in_order(block: ir.Block) -> Iterator[ir.Operation]:
    """The ops of the program, each before those in its regions."""
    for op in (op.operation for op in block.operations):
        yield op
        for inner in blocks(op) if op.name.startswith(("stablehlo.", "func.")) else ():
            yield from _in_order(inner)
