"""One call in a program: its fields, which of its results are used, and how to put values in their place."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from irkit import hlo, mlir
from irkit.core import refuse, replace
from irkit.custom_call import TYPED_FFI, CustomCall, read_custom_call, row_major
from irkit.errors import Refusal
from irkit.hlo import Size
from irkit.hlo.scalar_map import inline
from irkit.mlir import ir, stablehlo


def target_of(op: ir.Operation | ir.OpView) -> str:
    """The target of a custom call. Any other op stands in the tables under its own name."""
    name = op.operation.name
    return str(op.attributes["call_target_name"].value if name == "stablehlo.custom_call" else name)


def _as_call(op: ir.OpView) -> CustomCall:
    def value(attribute: ir.Attribute) -> Any:
        return attribute.value if isinstance(attribute, ir.BoolAttr) else stablehlo.TransposeAttr(attribute).value

    flags = ("lower", "left_side", "unit_diagonal", "transpose_a")
    config = {"lower": False} | {name: value(op.attributes[name]) for name in flags if name in op.attributes}
    inputs, outputs = (tuple(row_major(v.type.rank) for v in values) for values in (op.operands, op.results))
    types = tuple(result.type for result in op.results)
    return CustomCall(target_of(op), tuple(op.operands), types, config, TYPED_FFI, inputs, outputs, {}, False, (), None)


class Site:
    def __init__(self, op: ir.OpView, to: str = "iree") -> None:
        """`to` is where the call is lowered to: `iree`, or a platform."""
        self.op, self.to = op, to
        self.call = read_custom_call(op) if op.operation.name == "stablehlo.custom_call" else _as_call(op)
        self._packed = len(op.results) == 1 and isinstance(op.results[0].type, ir.TupleType)

    def refuse(self, message: str) -> Refusal:
        return refuse(self.op, message)

    def expect(self, operands: int | None, results: int | None) -> None:
        """Refuses a call that has another number of operands or results, or any that is not a tensor."""
        given = ("operand", operands, [v.type for v in self.call.operands]), ("result", results, self.call.result_types)
        for kind, count, types in given:
            if count not in (None, len(types)):
                raise self.refuse(f"has {len(types)} {kind}s, but this target has {count}")
            for index, of in enumerate(types):
                if not isinstance(of, ir.RankedTensorType):
                    raise self.refuse(f"has {of} as {kind} {index}, which is not a ranked tensor")

    def expect_one_layout(self) -> None:
        """An elementwise handler pairs elements by their place in memory."""
        rank = self.call.result_types[0].rank
        if len({x for x in (*self.call.operand_layouts, *self.call.result_layouts) if len(x) == rank}) > 1:
            raise self.refuse("must have one layout for all its operands and results")

    def expect_row_major(self) -> None:
        if any(x != row_major(len(x)) for x in (*self.call.operand_layouts, *self.call.result_layouts)):
            raise self.refuse("must have row-major layouts")

    def attribute(self, name: str) -> ir.Attribute:
        if name not in self.op.attributes:
            raise self.refuse(f"lacks the attribute '{name}'")
        return self.op.attributes[name]

    def field(self, name: str) -> Any:
        config = self.call.backend_config
        if not isinstance(config, dict) or name not in config:
            raise self.refuse(f"lacks '{name}' in its backend_config")
        return config[name]

    def result_shape(self, index: int) -> list[Size]:
        of = self.call.result_types[index]
        if of.has_static_shape:
            return list(of.shape)
        if not self.call.result_shapes:
            raise self.refuse(f"does not give the shape of its result {index}, {of}")
        given = hlo.elements(self.call.result_shapes[index])
        return [size if of.is_dynamic_dim(axis) else of.shape[axis] for axis, size in enumerate(given)]

    def zeros(self, index: int) -> ir.Value:
        return hlo.full(self.result_shape(index), 0, self.call.result_types[index].element_type)

    def sizes(self, index: int, shape: Sequence[int]) -> list[Size]:
        """The elements of an operand that holds sizes, in row-major order."""
        value = self.call.operands[index]
        if value.type.shape != list(shape) or hlo.dtype(value).kind not in ("signed", "unsigned"):
            raise self.refuse(f"has {value.type} as operand {index}, which needs integers in the shape {list(shape)}")
        return hlo.elements(value)

    def computation(self, inputs: Sequence[ir.Type], outputs: Sequence[ir.Type]) -> Callable[..., list[ir.Value]]:
        """The one function that the call names, as a Python function that builds a copy of its body."""
        names = self.call.called_computations
        function = mlir.lookup(self.op.operation, names[0]) if len(names) == 1 else None
        if function is None or function.name != "func.func" or len(function.regions[0].blocks) != 1:
            raise self.refuse("must name one function of the module in called_computations")
        if (found := function.attributes["function_type"].value) != (wanted := ir.FunctionType.get(inputs, outputs)):
            raise self.refuse(f"calls @{names[0]} of type {found}, where {wanted} is needed")
        return functools.partial(inline, function)

    def _users(self) -> Iterator[tuple[ir.Operation, int | None]]:
        """The users of a tuple result, each with the one element that it takes."""
        for use in list(self.op.results[0].uses):
            user = use.owner.operation
            yield user, user.attributes["index"].value if user.name == "stablehlo.get_tuple_element" else None

    def is_used(self, index: int) -> bool:
        if self._packed:
            return any(taken in (index, None) for _, taken in self._users())
        return mlir.is_used(self.op.results[index])

    def replacement(self, values: Sequence[ir.Value | None]) -> list[ir.Value]:
        """What `Pattern.rewrite` returns, given a value for each result; None will do for an unused one.

        Erases the `get_tuple_element` ops that unpack the call.
        """
        declared = self.call.result_types
        if len(values) != len(declared):
            raise self.refuse(f"has {len(declared)} results, but its lowering gives {len(values)}")
        for index, (value, of) in enumerate(zip(values, declared, strict=True)):
            if value is not None and not hlo.compatible(value.type, of):
                raise self.refuse(f"has {of} as result {index}, but its lowering gives {value.type}")
        fitted = [v if v is None else hlo.cast(v, of) for v, of in zip(values, declared, strict=True)]
        if self._packed:
            for user, taken in list(self._users()):
                if taken is not None and (element := fitted[taken]) is not None:
                    replace(user, [element])
            fitted = [stablehlo.tuple(fitted) if self.is_used(0) else None]
        # Any value can replace a result that has no uses.
        at_hand = next((value for value in (*self.op.operands, *values) if value is not None), None)
        return [(hlo.constant(0, "i32") if at_hand is None else at_hand) if v is None else v for v in fitted]

    def replacement_with_scratch(self, values: Sequence[ir.Value]) -> list[ir.Value]:
        """The same for a call whose further results are workspace."""
        scratch = range(len(values), len(self.call.result_types))
        return self.replacement([*values, *(self.zeros(index) if self.is_used(index) else None for index in scratch)])
