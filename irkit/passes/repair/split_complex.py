"""Complex numbers.

Form: any op on a complex tensor.
IREE: rejects most of them outside the CPU and many on it, overflows early in the rest, and vectorises none.
Instead: two real tensors, through loops, calls and regions too. Only arguments, results and kernels stay complex.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from irkit import hlo, mlir
from irkit.core import Pass, Replacement, Survey, refuse, rewrite_each
from irkit.mlir import ir, stablehlo
from irkit.passes.repair import _complex
from irkit.passes.repair._array import Array
from irkit.passes.repair._complex import Complex
from irkit.passes.repair._retype import blocks, enum, read_constant, rebuilt, splat_shape
from irkit.passes.repair._scalar import as_type


def _names(names: str) -> frozenset[str]:
    return frozenset(f"stablehlo.{name}" for name in names.split())


# These treat the two parts alike.
_LINEAR = _names(
    "add broadcast broadcast_in_dim concatenate dynamic_broadcast_in_dim dynamic_gather dynamic_pad dynamic_reshape "
    "dynamic_slice dynamic_update_slice gather negate pad real_dynamic_slice reshape reverse select "
    "set_dimension_size slice subtract torch_index_select transpose"
)
_BILINEAR = _names("convolution dot dot_general dynamic_conv einsum")
_COMBINING = _names("reduce reduce_window scatter")
# These take any number of values, so each complex one can become two.
_VARIADIC = _COMBINING | _names("case if map optimization_barrier sort while")
_FORMULAS: dict[str, Callable[..., Complex | Array]] = {
    "stablehlo.abs": _complex.magnitude,
    "stablehlo.atan2": _complex.atan2,
    "stablehlo.cbrt": _complex.cbrt,
    "stablehlo.cosine": _complex.cosine,
    "stablehlo.divide": _complex.divide,
    "stablehlo.exponential": _complex.exp,
    "stablehlo.exponential_minus_one": _complex.expm1,
    "stablehlo.log": _complex.log,
    "stablehlo.log_plus_one": _complex.log1p,
    "stablehlo.logistic": _complex.logistic,
    "stablehlo.maximum": _complex.maximum,
    "stablehlo.minimum": _complex.minimum,
    "stablehlo.multiply": _complex.multiply,
    "stablehlo.power": _complex.power,
    "stablehlo.rsqrt": _complex.rsqrt,
    "stablehlo.sign": _complex.sign,
    "stablehlo.sine": _complex.sine,
    "stablehlo.sqrt": _complex.sqrt,
    "stablehlo.tan": _complex.tan,
    "stablehlo.tanh": _complex.tanh,
}


@dataclass(frozen=True)
class SplitComplex(Pass):
    """Carries each complex tensor as its real and imaginary parts."""

    name = "split-complex"

    def needed(self, survey: Survey) -> bool:
        return any(element.startswith("complex") for element in survey.element_types)

    def apply(self, module: ir.Module) -> None:
        self.apply_surveyed(module, Survey(module))

    def apply_surveyed(self, module: ir.Module, survey: Survey) -> None:
        splitter = _Splitter(module, survey)
        try:
            rewrite_each(survey.ops("stablehlo.map", *_COMBINING), _separable)
            rewrite_each(list(_in_order(module.body)), splitter.rewrite)
        finally:
            for names in (("stablehlo.real", "stablehlo.imag"), ("stablehlo.complex",)):
                for op in mlir.walk(module, *names):
                    if not any(True for _ in op.result.uses):
                        op.erase()


def _in_order(block: ir.Block) -> Iterable[ir.Operation]:
    """The ops, each before those in its regions. Kernels hold nothing complex."""
    for op in (op.operation for op in block.operations):
        if op.name != "stream.executable":
            yield op
            for inner in blocks(op):
                yield from _in_order(inner)


def _is_complex(type_: ir.Type) -> bool:
    return isinstance(type_, ir.RankedTensorType) and isinstance(type_.element_type, ir.ComplexType)


def _part_type(type_: ir.Type) -> ir.Type:
    if not _is_complex(type_):
        return type_
    return ir.RankedTensorType.get(type_.shape, type_.element_type.element_type, type_.encoding)


def _part_types(types: Iterable[ir.Type]) -> list[ir.Type]:
    return [_part_type(t) for t in types for _ in range(1 + _is_complex(t))]


def parts(value: ir.Value) -> list[ir.Value]:
    """The real and the imaginary part; a real value alone."""
    if not _is_complex(value.type):
        return [value]
    if joined := mlir.producer(value, "stablehlo.complex"):
        return list(joined.operands)
    return [stablehlo.real(value), stablehlo.imag(value)]


def _flat(values: Iterable[ir.Value]) -> list[ir.Value]:
    return [part for value in values for part in parts(value)]


def _joined(flat: Iterable[ir.Value], types: Iterable[ir.Type]) -> list[ir.Value]:
    """The inverse of `_flat`."""
    remaining = iter(flat)

    def take(type_: ir.Type) -> ir.Value:
        return as_type(next(remaining), _part_type(type_))

    return [stablehlo.complex(take(t), take(t)) if _is_complex(t) else take(t) for t in types]


def _number(value: ir.Value) -> Complex:
    re, *im = parts(value)
    return Complex(Array(re), Array(im[0] if im else hlo.full_like(re, 0)))


def _split_arguments(block: ir.Block, paired: bool = False) -> None:
    """With `paired`, the arguments come in twos, as a comparator's do, and the parts must too."""
    old, step = list(block.arguments), 2 if paired else 1
    with ir.InsertionPoint.at_block_begin(block):
        for group in (old[i : i + step] for i in range(0, len(old), step)):
            types = _part_types([group[0].type])
            new = [[block.add_argument(t, ir.Location.current) for _ in group] for t in types]
            for argument, own in zip(group, zip(*new, strict=True), strict=True):
                argument.replace_all_uses_with(*_joined(own, [argument.type]))
    for _ in old:
        block.erase_argument(0)


def _is_linear(op: ir.Operation) -> bool:
    """Whether the op's region only adds or overwrites, so that each part can go its own way."""
    block = op.regions[0].blocks[0]
    *body, end = block.operations
    if len(block.arguments) != 2 or not all(inner.operation.name == "stablehlo.add" for inner in body):
        return False
    own = {*block.arguments, *(inner.result for inner in body)}
    return all(value in own for inner in (*body, end) for value in inner.operands)


class _Splitter:
    def __init__(self, module: ir.Module, survey: Survey) -> None:
        # A function that something other than a call can reach keeps its signature.
        kept = {mlir.symbol_name(function) for function in mlir.entry_points(module)}
        kept |= {op.attributes["decomposition"].value for op in survey.ops("stablehlo.composite")}
        for op in survey.ops("stablehlo.custom_call"):
            if "called_computations" in op.attributes:
                kept |= {symbol.value for symbol in op.attributes["called_computations"]}
        defined = (function for function in mlir.functions(module) if len(function.regions[0].blocks))
        self._functions = {mlir.symbol_name(function) for function in defined} - kept
        self._split: set[ir.Block] = set()

    def rewrite(self, view: ir.OpView) -> Replacement:
        op = view.operation
        if op.name == "func.func":
            return self._function(op)
        if not any(_is_complex(value.type) for value in (*op.operands, *op.results)):
            return None
        if op.name in ("func.return", "stablehlo.return"):
            return self._terminator(op)
        if op.name in _VARIADIC or (op.name == "func.call" and op.attributes["callee"].value in self._functions):
            return self._variadic(op)
        results = _simple(op)
        return None if results is None else _joined(results, op.results.types)

    def _function(self, op: ir.Operation) -> Replacement:
        signature = op.attributes["function_type"].value
        if mlir.symbol_name(op) in self._functions and any(map(_is_complex, (*signature.inputs, *signature.results))):
            split = ir.FunctionType.get(_part_types(signature.inputs), _part_types(signature.results))
            op.attributes["function_type"] = ir.TypeAttr.get(split)
            for name in {"arg_attrs", "res_attrs"} & set(op.attributes):
                del op.attributes[name]
            self._open(op)
        return None

    def _open(self, op: ir.Operation) -> None:
        for block in blocks(op):
            _split_arguments(block, paired=op.name == "stablehlo.sort")
            self._split.add(block)

    def _terminator(self, op: ir.Operation) -> Replacement:
        if op.block not in self._split:
            return None
        ir.Operation.create(op.name, operands=_flat(op.operands))
        return []

    def _variadic(self, op: ir.Operation) -> Replacement:
        new = rebuilt(op, _flat(op.operands), _part_types(op.results.types))
        self._open(new)
        return _joined(new.results, op.results.types)


def _separable(op: ir.OpView) -> Replacement:
    """Makes an op with a region twice, where one that takes both parts at once would be slower or impossible."""
    if not _is_complex(op.results[0].type):
        return None
    is_map = op.operation.name == "stablehlo.map"
    if not is_map and not _is_linear(op.operation):
        return None
    copies = []
    for part in (0, 1):
        operands = list(op.operands) if is_map else _part_of(op.operands, part)
        original = op.operation.clone().operation
        copy = rebuilt(original, operands, [_part_type(op.results[0].type)])
        original.erase()
        block = copy.regions[0].blocks[0]
        if is_map:
            end = mlir.terminator(block)
            with ir.InsertionPoint(end):
                end.operands[0] = parts(end.operands[0])[part]
        else:
            for value in (*block.arguments, *(result for inner in block.operations for result in inner.results)):
                value.set_type(_part_type(value.type))
        copies.append(copy.result)
    return _joined(copies, op.results.types)


def _part_of(values: Iterable[ir.Value], part: int) -> list[ir.Value]:
    return [parts(value)[part] if _is_complex(value.type) else value for value in values]


def _simple(op: ir.Operation) -> Sequence[ir.Value] | None:
    """The parts of the result of an op that has no region; None if the op stays as it is."""
    name, operands = op.name.removeprefix("stablehlo."), list(op.operands)
    if len(op.results) != 1:
        return None
    result = _part_type(op.result.type)

    def again(*real_operands: ir.Value) -> ir.Value:
        return rebuilt(op, real_operands, [result]).result

    if op.name in _LINEAR:
        return [again(*_part_of(operands, part)) for part in (0, 1)]
    if op.name in _BILINEAR:
        return _bilinear(op, again)
    if op.name in _FORMULAS:
        return _values(_FORMULAS[op.name](*map(_number, operands)))
    if name in ("real", "imag"):
        return [parts(operands[0])[name == "imag"]] if mlir.producer(operands[0], "stablehlo.complex") else None
    if name == "get_dimension_size":
        return [again(parts(operands[0])[0])]
    if name in ("iota", "dynamic_iota"):
        return _values(_number(again(*operands)))
    if name == "compare":
        return _values(_complex.compare(enum(op, "comparison_direction"), *map(_number, operands)))
    if name == "clamp":
        shape = hlo.shape(parts(operands[1])[0])
        low, x, high = (
            Complex(*(Array(p if p.type.rank else hlo.broadcast(p, shape)) for p in parts(v))) for v in operands
        )
        return _values(_complex.minimum(_complex.maximum(x, low), high))
    if name == "convert":
        if _is_complex(op.result.type):
            converted = [hlo.convert(part, result.element_type) for part in parts(operands[0])]
            return converted if len(converted) == 2 else _values(_number(*converted))
        z = _number(operands[0])
        return _values(~_complex.is_zero(z) if str(result.element_type) == "i1" else z.re.to(result.element_type))
    if name == "bitcast_convert" and operands[0].type == op.result.type:
        return parts(operands[0])
    if name == "constant" and (values := read_constant(op)) is not None:
        shape = splat_shape(values, op.result)
        return [stablehlo.constant(hlo.dense(f(values), result.element_type, shape)) for f in (np.real, np.imag)]
    if name == "remainder":
        raise refuse(op, "is not defined on complex numbers")
    return None


def _values(number: Complex | Array) -> list[ir.Value]:
    return [number.value] if isinstance(number, Array) else [number.re.value, number.im.value]


def _bilinear(op: ir.Operation, product: Callable[..., ir.Value]) -> list[ir.Value] | None:
    if not _is_complex(op.result.type):
        return None
    lhs, rhs, *rest = op.operands
    element = op.result.type.element_type.element_type
    terms: list[list[ir.Value]] = [[], [], []]
    for i, x in enumerate(parts(lhs)):
        for j, y in enumerate(parts(rhs)):
            terms[i + j].append(product(hlo.convert(x, element), hlo.convert(y, element), *rest))
    re = stablehlo.subtract(*terms[0], *terms[2]) if terms[2] else terms[0][0]
    if len(terms[1]) == 2:
        return [re, stablehlo.add(*terms[1])]
    return [re, *(terms[1] or [hlo.full_like(re, 0)])]
