"""Carries element types of fewer than 32 bits in wider ones, with the same values.

A narrow float lives in `f32` and a narrow integer in `i32` or `ui32`. Whatever could make a value that the narrow
type lacks is followed by a rounding, built from ops that no compiler mistakes for a needless pair of conversions.
"""

from __future__ import annotations

import functools
import itertools
import math
import re
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from irkit import dtypes, hlo, mlir
from irkit.core import refuse
from irkit.errors import Diagnostic, Refusal
from irkit.mlir import ir, stablehlo

FLOATS = tuple(d.mlir for d in dtypes.DTYPES if d.kind == "float" and d.bits <= 8)
INTEGERS = tuple(d.mlir for d in dtypes.DTYPES if d.kind in ("signed", "unsigned") and d.bits < 8)
_POWERS_OF_TWO = "f8E8M0FNU"


def _stablehlo(names: str) -> frozenset[str]:
    return frozenset(f"stablehlo.{name}" for name in names.split())


# Each element of their results is an operand's, or comes from a region, whose own ops round.
_EXACT = {"func.func", "func.call", "func.return", "chlo.top_k"} | _stablehlo(
    "all_gather all_reduce all_to_all and broadcast broadcast_in_dim case clamp collective_broadcast "
    "collective_permute compare composite concatenate dynamic_broadcast_in_dim dynamic_gather dynamic_pad "
    "dynamic_reshape dynamic_slice dynamic_update_slice gather get_dimension_size get_tuple_element if is_finite map "
    "maximum minimum optimization_barrier or pad real real_dynamic_slice reduce reduce_scatter reduce_window reshape "
    "return reverse scatter select select_and_scatter set_dimension_size slice sort torch_index_select transpose "
    "tuple while xor"
)
_ROUNDED = _stablehlo(
    "abs add atan2 cbrt ceil convolution cosine divide dot dot_general dynamic_conv dynamic_iota exponential "
    "exponential_minus_one floor imag iota log log_plus_one logistic multiply negate not power reduce_precision "
    "remainder round_nearest_afz round_nearest_even rsqrt shift_left sign sine sqrt subtract tan tanh"
)
_ON_BITS = _stablehlo("count_leading_zeros popcnt shift_right_arithmetic shift_right_logical")


class _Format(NamedTuple):
    bits: int
    mantissa: int
    min_normal: float
    max: float
    overflow: float
    """What a value beyond `max` becomes: infinity, NaN, or `max` where the type has neither."""
    signed_zero: bool


def _format(narrow: str) -> _Format:
    import ml_dtypes

    element = dtypes.BY_MLIR[narrow]
    info = ml_dtypes.finfo(element.numpy)
    overflow = float(np.float32("inf").astype(element.numpy))
    return _Format(element.bits, info.nmant, float(info.tiny), float(info.max), overflow, not narrow.endswith("UZ"))


def carrier(narrow: str) -> str:
    return {"float": "f32", "signed": "i32", "unsigned": "ui32"}[dtypes.BY_MLIR[narrow].kind]


def _is_integer(narrow: str) -> bool:
    return dtypes.BY_MLIR[narrow].kind != "float"


def _with(operation: str, value: ir.Value, constant: float) -> ir.Value:
    return getattr(stablehlo, operation)(value, hlo.full_like(value, constant))


def _where(condition: ir.Value, constant: float, otherwise: ir.Value) -> ir.Value:
    return stablehlo.select(condition, hlo.full_like(otherwise, constant), otherwise)


def _bits(value: ir.Value) -> ir.Value:
    return hlo.bitcast(value, f"i{hlo.dtype(value).bits}")


def _clamp(value: ir.Value, low: float, high: float) -> ir.Value:
    return _with("minimum", _with("maximum", value, low), high)


def round_to(value: ir.Value, narrow: str) -> ir.Value:
    """What converting `value` to the type `narrow` gives, in that type's carrier."""
    if hlo.dtype(value).kind == "complex":
        value = stablehlo.real(value)
    if _is_integer(narrow):
        return _round_to_integer(value, dtypes.BY_MLIR[narrow])
    # Going through f32 would round an f64 twice.
    value = value if hlo.dtype(value).mlir == "f64" else hlo.convert(value, "f32")
    if narrow == "bf16":
        return _round_to_upper_half(hlo.convert(value, "f32"))
    if narrow == _POWERS_OF_TWO:
        return _round_to_power_of_two(hlo.convert(value, "f32"))
    return hlo.convert(_round_to_float(value, _format(narrow)), "f32")


def _round_to_integer(value: ir.Value, narrow: dtypes.DType) -> ir.Value:
    low = -(2 ** (narrow.bits - 1)) if narrow.kind == "signed" else 0
    if hlo.dtype(value).kind == "float":
        value = hlo.convert(value, "f64" if hlo.dtype(value).mlir == "f64" else "f32")
        value = _where(hlo.compare("NE", value, value), 0, _clamp(value, low, low + 2**narrow.bits - 1))
        return hlo.convert(hlo.convert(value, "i32"), carrier(narrow.mlir))
    value = hlo.convert(value, carrier(narrow.mlir))
    if not low:
        return _with("and_", value, 2**narrow.bits - 1)
    return _with("add", _with("and_", _with("subtract", value, low), 2**narrow.bits - 1), low)


def _spacing(magnitude: ir.Value, form: _Format) -> ir.Value:
    """The distance between the format's values around `magnitude`."""
    exponent_mask = 0x7FF << 52 if hlo.dtype(magnitude).bits == 64 else 0xFF << 23
    binade = hlo.bitcast(_with("and_", _bits(magnitude), exponent_mask), magnitude.type.element_type)
    return _with("multiply", _clamp(binade, form.min_normal, 2.0 ** math.floor(math.log2(form.max))), 2**-form.mantissa)


def _round_to_float(value: ir.Value, form: _Format) -> ir.Value:
    magnitude = stablehlo.abs(value)
    spacing = _spacing(magnitude, form)
    rounded = stablehlo.multiply(stablehlo.round_nearest_even(stablehlo.divide(magnitude, spacing)), spacing)
    rounded = _where(hlo.compare("GT", rounded, form.max), form.overflow, rounded)
    sign = _with("and_", _bits(value), -(2 ** (hlo.dtype(value).bits - 1)))
    signed = hlo.bitcast(stablehlo.or_(_bits(rounded), sign), value.type.element_type)
    if form.overflow == form.max:
        return _where(hlo.compare("NE", value, value), -0.0, signed)
    return signed if form.signed_zero else stablehlo.select(hlo.compare("EQ", rounded, 0), rounded, signed)


def _round_to_upper_half(value: ir.Value) -> ir.Value:
    bits = _bits(value)
    odd = _with("and_", _with("shift_right_logical", bits, 16), 1)
    rounded = stablehlo.add(bits, _with("add", odd, 0x7FFF))
    is_nan = hlo.compare("GT", _with("and_", bits, 2**31 - 1), _INFINITY)
    return hlo.bitcast(_with("and_", stablehlo.select(is_nan, _with("or_", bits, _NAN), rounded), -(2**16)), "f32")


# The least power of two, 2^-127, is subnormal in f32 and would be flushed by float arithmetic.
_LEAST_POWER, _INFINITY, _NAN = 1 << 22, 0xFF << 23, 0x7FC00000


def _round_to_power_of_two(value: ir.Value) -> ir.Value:
    bits = _bits(value)
    rounded = _with("and_", _with("add", bits, _LEAST_POWER), _INFINITY)
    rounded = _where(hlo.compare("LE", bits, _LEAST_POWER), _LEAST_POWER, rounded)
    invalid = stablehlo.or_(hlo.compare("LE", bits, 0), hlo.compare("GE", bits, _INFINITY - _LEAST_POWER))
    return hlo.bitcast(_where(invalid, _NAN, rounded), "f32")


def to_bits(carried: ir.Value, narrow: str) -> ir.Value:
    """The encoding of a carried value, in the low bits of a `ui32`."""
    if _is_integer(narrow):
        return _with("and_", hlo.convert(carried, "ui32"), 2 ** dtypes.BY_MLIR[narrow].bits - 1)
    if narrow in (_POWERS_OF_TWO, "bf16"):
        return _with("shift_right_logical", hlo.bitcast(carried, "ui32"), 16 if narrow == "bf16" else 23)
    form, magnitude = _format(narrow), stablehlo.abs(carried)
    spacing = _spacing(magnitude, form)
    least = 127 + int(math.log2(form.min_normal)) - form.mantissa
    binades = _with("subtract", _with("shift_right_logical", _bits(spacing), 23), least)
    steps = hlo.convert(stablehlo.divide(magnitude, spacing), "i32")
    code = stablehlo.add(_with("shift_left", binades, form.mantissa), steps)
    if form.overflow != form.max:
        special = np.array([np.inf, np.nan]).astype(dtypes.BY_MLIR[narrow].numpy)
        infinity, nan = special.view(f"u{special.itemsize}").tolist()
        code = _where(hlo.compare("GT", magnitude, form.max), infinity, code)
        code = _where(hlo.compare("NE", carried, carried), nan, code)
    sign = _with("shift_left", _with("shift_right_logical", _bits(carried), 31), form.bits - 1)
    return hlo.convert(stablehlo.or_(code, sign), "ui32")


def from_bits(bits: ir.Value, narrow: str) -> ir.Value:
    """The carried value that the low bits of an integer encode."""
    if _is_integer(narrow):
        return round_to(bits, narrow)
    code = _with("and_", hlo.convert(bits, "i32"), 2 ** dtypes.BY_MLIR[narrow].bits - 1)
    if narrow == "bf16":
        return hlo.bitcast(_with("shift_left", code, 16), "f32")
    if narrow == _POWERS_OF_TWO:
        power = _with("maximum", _with("shift_left", code, 23), _LEAST_POWER)
        return hlo.bitcast(_where(hlo.compare("EQ", code, 0xFF), _NAN, power), "f32")
    form = _format(narrow)
    unsigned = _with("and_", code, 2 ** (form.bits - 1) - 1)
    binades = _with("maximum", _with("subtract", _with("shift_right_logical", unsigned, form.mantissa), 1), 0)
    steps = stablehlo.subtract(unsigned, _with("shift_left", binades, form.mantissa))
    least = 127 + int(math.log2(form.min_normal)) - form.mantissa
    spacing = hlo.bitcast(_with("shift_left", _with("add", binades, least), 23), "f32")
    magnitude = stablehlo.multiply(hlo.convert(steps, "f32"), spacing)
    first_beyond = 2.0 ** math.ceil(math.log2(form.max))
    beyond = _where(hlo.compare("EQ", magnitude, first_beyond), form.overflow, hlo.full_like(magnitude, math.nan))
    magnitude = stablehlo.select(hlo.compare("GT", magnitude, form.max), beyond, magnitude)
    if not form.signed_zero:
        magnitude = _where(hlo.compare("EQ", code, 2 ** (form.bits - 1)), math.nan, magnitude)
    sign = _with("shift_left", _with("shift_right_logical", code, form.bits - 1), 31)
    return hlo.bitcast(stablehlo.or_(_bits(magnitude), sign), "f32")


def elements_of(type: ir.Type) -> set[str]:
    """The element types in a tensor, tuple or function type."""
    if isinstance(type, ir.TupleType):
        return {e for i in range(type.num_types) for e in elements_of(type.get_type(i))}
    if isinstance(type, ir.FunctionType):
        return {e for each in (*type.inputs, *type.results) for e in elements_of(each)}
    return {str(type.element_type)} if isinstance(type, ir.RankedTensorType) else set()


def widened(type: ir.Type, narrow: Collection[str]) -> ir.Type:
    if isinstance(type, ir.TupleType):
        return ir.TupleType.get_tuple([widened(type.get_type(i), narrow) for i in range(type.num_types)])
    if isinstance(type, ir.FunctionType):
        return ir.FunctionType.get(*([widened(t, narrow) for t in side] for side in (type.inputs, type.results)))
    if isinstance(type, ir.RankedTensorType) and str(type.element_type) in narrow:
        return ir.RankedTensorType.get(type.shape, hlo.element_type(carrier(str(type.element_type))), type.encoding)
    return type


def _defined_by(op: ir.Operation) -> list[ir.Value]:
    return [*op.results, *(argument for region in op.regions for block in region for argument in block.arguments)]


def ops_with(ops: Iterable[ir.Operation], narrow: Collection[str]) -> list[ir.Operation]:
    """The ops that take, give or declare one of these element types."""
    known: dict[ir.Type, bool] = {}

    def is_narrow(type: ir.Type) -> bool:
        if type not in known:
            known[type] = not elements_of(type).isdisjoint(narrow)
        return known[type]

    def types(op: ir.Operation) -> list[ir.Type]:
        if op.name == "func.func":
            return [op.attributes["function_type"].value]
        return [value.type for value in (*op.operands, *_defined_by(op))]

    return [op for op in ops if any(map(is_narrow, types(op)))]


def can_widen(op: ir.Operation) -> bool:
    if op.name == "stablehlo.bitcast_convert":
        return op.operands[0].type.shape == op.result.type.shape
    if op.name == "stablehlo.constant":
        return isinstance(op.attributes["value"], ir.DenseElementsAttr)
    return op.name in _EXACT or op.name in _ROUNDED or op.name in _ON_BITS or op.name == "stablehlo.convert"


class Storage(Protocol):
    """Moves between a carrier and the narrow type itself, where the program meets something that needs that."""

    def stored(self, type: ir.Type) -> ir.Type:
        """The type that a value of this type has in memory."""

    def load(self, stored: ir.Value, type: ir.Type) -> ir.Value:
        """The carried form of a value of this type."""

    def store(self, carried: ir.Value, type: ir.Type) -> ir.Value:
        """The inverse of `load`."""


def widen(module: ir.Module, narrow: Collection[str], storage: Storage | None = None) -> bool:
    """Replaces these element types by their carriers, and tells whether anything changed. Expand CHLO first.

    With a `storage`, public signatures and the ops that depend on how a type is stored keep that type.
    Without, public signatures change too, and such an op is refused before anything has changed.
    """
    ops = ops_with(mlir.walk(module), narrow)
    kept = _at_interface(module, ops) if storage else [False] * len(ops)
    changed = [op for op, keeps in zip(ops, kept, strict=True) if not keeps]
    refusals: list[Diagnostic] = []
    for op in changed:
        if not can_widen(op):
            found = sorted({e for v in (*op.operands, *op.results) for e in elements_of(v.type) if e in narrow})
            refusals += refuse(op, f"depends on how {', '.join(found)} is stored, so no wider type will do").diagnostics
    if refusals:
        raise Refusal(*refusals)

    def first_element(values: Iterable[ir.Value]) -> str:
        return next((e for value in values for e in elements_of(value.type)), "")

    before = [(op, first_element(op.operands), first_element(op.results)) for op in changed]
    interface = [
        (op, [v.type for v in op.operands], [v.type for v in _defined_by(op)]) for op in itertools.compress(ops, kept)
    ]
    with module.context, module.operation.location:
        for op in ops:
            for value in _defined_by(op):
                value.set_type(widened(value.type, narrow))
        for op in changed:
            if op.name == "func.func":
                op.attributes["function_type"] = ir.TypeAttr.get(widened(op.attributes["function_type"].value, narrow))
        for op, taken, given in interface:
            assert storage
            with op.location:
                _keep_stored(op, taken, given, narrow, storage)
        for op, source, target in before:
            if op.name not in _EXACT:
                with op.location, ir.InsertionPoint(op):
                    op.result.replace_all_uses_with(_carried(op, source, target, narrow))
                op.erase()
    return bool(ops)


def _at_interface(module: ir.Module, ops: Iterable[ir.Operation]) -> list[bool]:
    """For each op, whether its values must have their own types."""
    declared = (function for function in mlir.functions(module) if not len(function.regions[0].blocks))
    external = {mlir.symbol_name(function) for function in (*mlir.entry_points(module), *declared)}

    def is_interface(op: ir.Operation) -> bool:
        if op.name in ("func.func", "func.return"):
            return mlir.symbol_name(op if op.name == "func.func" else op.parent) in external
        if op.name == "func.call":
            return op.attributes["callee"].value in external
        return not can_widen(op) and not len(op.regions)

    return [is_interface(op) for op in ops]


def interpose(value: ir.Value, change: Callable[[ir.Value], ir.Value]) -> None:
    """Gives `change(value)`, built right after the value, to all its users."""
    if uses := [(use.owner, use.operand_number) for use in value.uses]:
        is_result = isinstance(value, ir.OpResult)
        with ir.InsertionPoint.after(value.owner) if is_result else ir.InsertionPoint.at_block_begin(value.owner):
            changed = change(value)
        for user, position in uses:
            user.operands[position] = changed


def _keep_stored(
    op: ir.Operation, taken: list[ir.Type], given: list[ir.Type], narrow: Collection[str], storage: Storage
) -> None:
    def is_narrow(type: ir.Type) -> bool:
        return not elements_of(type).isdisjoint(narrow)

    for i, type in enumerate(taken):
        if is_narrow(type):
            with ir.InsertionPoint(op):
                op.operands[i] = storage.store(op.operands[i], type)
    for value, type in zip(_defined_by(op), given, strict=True):
        if is_narrow(type):
            value.set_type(storage.stored(type))
            interpose(value, functools.partial(storage.load, type=type))
    if op.name == "func.func":
        old = op.attributes["function_type"].value
        sides = ([storage.stored(t) if is_narrow(t) else t for t in side] for side in (old.inputs, old.results))
        op.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(*sides))


def _carried(op: ir.Operation, source: str, target: str, narrow: Collection[str]) -> ir.Value:
    """The result of an op whose types are already wide. `source` and `target` are the element types that it had."""
    if op.name == "stablehlo.constant":
        return _constant(op.attributes["value"], target)
    if op.name == "stablehlo.bitcast_convert":
        value = op.operands[0]
        bits = to_bits(value, source) if source in narrow else hlo.bitcast(value, f"ui{dtypes.BY_MLIR[source].bits}")
        if target in narrow:
            return from_bits(bits, target)
        return hlo.bitcast(hlo.convert(bits, f"ui{dtypes.BY_MLIR[target].bits}"), target)
    if op.name in _ON_BITS:
        value = _on_bits(op, dtypes.BY_MLIR[source].bits)
    else:
        value = op.operands[0] if op.name == "stablehlo.convert" else op.clone().operation.result
    return round_to(value, target) if target in narrow else hlo.convert(value, op.result.type.element_type)


def _on_bits(op: ir.Operation, width: int) -> ir.Value:
    extension = "i" if op.name == "stablehlo.shift_right_arithmetic" else "ui"
    value = hlo.convert(round_to(op.operands[0], f"{extension}{width}"), op.result.type.element_type)
    result = ir.Operation.create(op.name, [value.type], [value, *list(op.operands)[1:]]).result
    return _with("subtract", result, 32 - width) if op.name == "stablehlo.count_leading_zeros" else result


def _constant(attribute: ir.DenseElementsAttr, narrow: str) -> ir.Value:
    # The bindings give no access to elements of these types, so they are read as MLIR prints them.
    element, literal = dtypes.BY_MLIR[narrow], str(attribute).removeprefix("dense<").partition(">")[0]
    unsigned = f"u{element.numpy.itemsize}"

    def decoded(codes: ArrayLike) -> np.ndarray:
        return (np.asarray(codes, unsigned) & 2**element.bits - 1).view(element.numpy)

    if literal.startswith('"0x'):
        values = decoded(np.frombuffer(bytes.fromhex(literal[3:-1]), unsigned))
    else:
        words = re.findall(r"[^][, ]+", literal)
        numbers = [float(decoded([int(w, 16)])[0]) if w.startswith("0x") else float(w) for w in words]
        values = np.array(numbers).astype(element.numpy)
    wide = values.astype(dtypes.BY_MLIR[carrier(narrow)].numpy)
    return stablehlo.constant(hlo.dense(wide, carrier(narrow), attribute.type.shape))
