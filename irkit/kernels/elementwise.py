"""StableHLO's elementwise ops on a kernel's values, scalars or vectors: a comparator, a combiner, a fused loop."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

from irkit import hlo, mlir
from irkit.core import refuse
from irkit.dtypes import DType
from irkit.iree_ops.scalars import emit, unify
from irkit.kernels import builder
from irkit.kernels.builder import Scalar, const, copysign, is_nan, make_complex, math, select
from irkit.mlir import enum, ir
from irkit.numerics.integers import power
from irkit.targets import capabilities

Rule = Callable[..., Scalar]

_COMPARISONS = {
    "EQ": operator.eq, "NE": operator.ne, "LT": operator.lt, "LE": operator.le, "GT": operator.gt, "GE": operator.ge,
}  # fmt: skip
_MATH = {
    "atan2": "atan2", "cbrt": "cbrt", "ceil": "ceil", "cosine": "cos", "exponential": "exp",
    "exponential_minus_one": "expm1", "floor": "floor", "log": "log", "log_plus_one": "log1p", "power": "powf",
    "round_nearest_afz": "round", "round_nearest_even": "roundeven", "rsqrt": "rsqrt", "sine": "sin",
    "sqrt": "sqrt", "tan": "tan", "tanh": "tanh",
}  # fmt: skip
# On one element these move nothing.
_MOVES = frozenset({"reshape", "broadcast_in_dim", "transpose", "optimization_barrier"})


def _math(name: str) -> Rule:
    return lambda *operands: math(name, *operands)


def _float_extreme(name: str) -> Rule:
    def rule(x: Scalar, y: Scalar) -> Scalar:
        # Only LLVM is sure to propagate a NaN, and only its op orders the two zeros.
        if not capabilities().is_cpu:
            return getattr(builder, name)(x, y)
        x, y = unify(x, y)
        return Scalar(emit(f"arith.{name}f", x.value.type, x.value, y.value))

    return rule


def _unsigned(x: Scalar) -> Scalar:
    return x.bitcast(f"ui{x.dtype.bits}")


def _signed(x: Scalar) -> Scalar:
    return x.bitcast(f"i{x.dtype.bits}")


def _safe_divisor(x: Scalar, y: Scalar) -> Scalar:
    """The hardware traps on a zero divisor and on the one quotient that overflows; XLA defines both."""
    traps = y == 0
    if x.dtype.kind == "signed":
        traps = traps | ((x == 1 << (x.dtype.bits - 1)) & (y == -1))
    return select(traps, 1, y)


def _shift(shift: Rule) -> Rule:
    def rule(x: Scalar, y: Scalar) -> Scalar:
        amount, last = _unsigned(y), x.dtype.bits - 1
        return select(amount <= last, shift(_unsigned(x), amount & last), 0).bitcast(x.dtype)

    return rule


def _shift_signed(x: Scalar, y: Scalar) -> Scalar:
    return (_signed(x) >> _signed(builder.minimum(_unsigned(y), x.dtype.bits - 1))).bitcast(x.dtype)


def _lexical(direction: str, x: Scalar, y: Scalar) -> Scalar:
    test = _COMPARISONS[direction]
    return select(x.real == y.real, test(x.imag, y.imag), test(x.real, y.real))


_RING: dict[str, Rule] = {
    "add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "negate": operator.neg, "abs": abs,
}  # fmt: skip
_BITWISE: dict[str, Rule] = {"and": operator.and_, "or": operator.or_, "xor": operator.xor, "not": operator.invert}
_PARTS: dict[str, Rule] = {"real": lambda x: x.real, "imag": lambda x: x.imag}
_FLOAT: dict[str, Rule] = {
    "logistic": lambda x: 1 / (1 + math("exp", -x)),
    "sign": lambda x: select(abs(x) > 0, copysign(1, x), x),
    "is_finite": builder.is_finite,
}
_INTEGER: dict[str, Rule] = {
    **_RING,
    **_BITWISE,
    "maximum": builder.maximum,
    "minimum": builder.minimum,
    "divide": lambda x, y: select(y == 0, -1, x // _safe_divisor(x, y)),
    "remainder": lambda x, y: select(y == 0, x, x % _safe_divisor(x, y)),
    "sign": lambda x: (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype),
    "power": lambda x, y: power(x, y, select),
    "popcnt": _math("ctpop"),
    "count_leading_zeros": _math("ctlz"),
    "shift_left": _shift(operator.lshift),
    "shift_right_logical": _shift(operator.rshift),
    "shift_right_arithmetic": _shift_signed,
}
# For each kind of element, the ops that need nothing but their operands.
_RULES: dict[str, dict[str, Rule]] = {
    "bool": {
        **_BITWISE,
        **dict.fromkeys(["add", "maximum"], operator.or_),
        **dict.fromkeys(["multiply", "minimum"], operator.and_),
    },
    "signed": _INTEGER,
    "unsigned": _INTEGER,
    "float": {
        **_RING,
        **_PARTS,
        **{name: _math(scalar) for name, scalar in _MATH.items()},
        "divide": operator.truediv,
        "maximum": _float_extreme("maximum"),
        "minimum": _float_extreme("minimum"),
        **_FLOAT,
        "complex": make_complex,
    },
    "complex": {
        **_RING,
        **_PARTS,
        "divide": operator.truediv,
        "maximum": lambda x, y: select(_lexical("GE", x, y), x, y),
        "minimum": lambda x, y: select(_lexical("LE", x, y), x, y),
    },
}
_ANY_KIND = frozenset({"select", "convert", "compare", "clamp"})


def supports(op: ir.Operation) -> bool:
    """Whether `apply` takes the op."""
    dialect, _, name = op.name.partition(".")
    if dialect != "stablehlo" or not len(op.operands) or len(op.results) != 1:
        return False
    try:
        source, target = hlo.dtype(op.operands[0]), hlo.dtype(op.result)
    except (AttributeError, KeyError):
        return False
    if name == "bitcast_convert":
        return source.bits == target.bits and "complex" not in (source.kind, target.kind)
    if name == "reduce_precision":
        return source.mlir in ("f16", "bf16", "f32", "f64")
    return name in _ANY_KIND or name in _RULES[source.kind]


def apply(op: ir.Operation, operands: Sequence[Scalar], *, widen: bool = False) -> Scalar:
    """One element of the op's result, from the same element of each operand.

    With `widen`, an f32 stands for each narrower float, and nothing is rounded to those.
    """
    name, result = op.name.partition(".")[2], hlo.dtype(op.result)
    wanted = widened(result) if widen else result
    if name == "select":
        return select(*operands)
    if name == "convert":
        return convert(operands[0], wanted)
    if name in ("bitcast_convert", "reduce_precision"):
        exact = operands[0].astype(hlo.dtype(op.operands[0]))
        return (exact.bitcast(result) if name == "bitcast_convert" else _reduce_precision(op, exact)).astype(wanted)
    values = [x.astype(widened(x.dtype)) for x in operands]
    if name == "compare":
        return compare(enum(op, "comparison_direction"), *values, total=enum(op, "compare_type") == "TOTALORDER")
    rules = _RULES[values[0].dtype.kind]
    if name == "clamp":
        return rules["minimum"](rules["maximum"](values[1], values[0]), values[2]).astype(wanted)
    return rules[name](*values).astype(wanted)


def evaluate(region: ir.Region, arguments: Sequence[Scalar], *, widen: bool = False) -> list[Scalar]:
    """What a region of scalars returns for these arguments. Raises a refusal of an op that is in the way."""
    block = region.blocks[0]
    evaluation = Evaluation(dict(zip(block.arguments, arguments, strict=True)), widen)
    *body, terminator = block.operations
    # In order, so that the recursion is only as deep as the constants that the region captures.
    for op in body:
        for result in op.results:
            evaluation[result]
    return [evaluation[value] for value in terminator.operands]


class Evaluation:
    """The scalars of StableHLO's values, computed on demand from the known ones."""

    def __init__(self, known: dict[ir.Value, Scalar], widen: bool = False) -> None:
        self._known, self._widen = known, widen

    def __getitem__(self, value: ir.Value) -> Scalar:
        if value not in self._known:
            if not isinstance(value, ir.OpResult):
                raise refuse(value.owner.owner, "has an argument that a comparator or a combiner in it uses")
            op = value.owner.operation
            self._known.update(zip(op.results, self._results(op), strict=True))
        return self._known[value]

    def _results(self, op: ir.Operation) -> list[Scalar]:
        if not _is_scalar_op(op):
            raise refuse(op, "cannot be evaluated on one element, as it must be in a comparator or a combiner")
        if op.name == "stablehlo.constant":
            dtype = hlo.dtype(op.result)
            return [const(hlo.splat(op.result), widened(dtype) if self._widen else dtype)]
        operands = [self[value] for value in op.operands]
        if (inner := _inner_region(op)) is not None:
            return evaluate(inner, operands, widen=self._widen)
        return operands if op.name.partition(".")[2] in _MOVES else [apply(op, operands, widen=self._widen)]


def _inner_region(op: ir.Operation) -> ir.Region | None:
    if op.name == "func.call":
        return mlir.callee(op).regions[0]
    return op.regions[0] if op.name == "stablehlo.map" else None


def _is_scalar_op(op: ir.Operation) -> bool:
    if any(n != 1 for value in (*op.operands, *op.results) for n in getattr(value.type, "shape", [0])):
        return False
    if op.name == "stablehlo.constant":
        return hlo.splat(op.result) is not None
    if (inner := _inner_region(op)) is not None:
        return bool(len(inner.blocks))
    return op.name.removeprefix("stablehlo.") in _MOVES or supports(op)


def count_ops(region: ir.Region) -> int | None:
    """How many ops `evaluate` goes through; None if it would refuse."""
    total, (*body, terminator) = 0, region.blocks[0].operations
    own = {*region.blocks[0].arguments, *(result for op in body for result in op.results)}
    for value in {value for op in (*body, terminator) for value in op.operands} - own:
        if not isinstance(value, ir.OpResult) or value.owner.operation.name != "stablehlo.constant":
            return None
    for op in (op.operation for op in body):
        if not _is_scalar_op(op):
            return None
        count = 1 if (inner := _inner_region(op)) is None else count_ops(inner)
        if count is None:
            return None
        total += count * (op.name != "stablehlo.constant")
    return total


def widened(dtype: DType) -> DType:
    return builder.as_dtype("f32") if dtype.kind == "float" and dtype.bits < 32 else dtype


def total_order(x: Scalar) -> Scalar:
    """A signed integer that orders floats as -NaN < -inf < -0 < +0 < inf < NaN."""
    bits = _signed(x.astype(widened(x.dtype)))
    return bits ^ ((bits >> (bits.dtype.bits - 1)) & ((1 << (bits.dtype.bits - 1)) - 1))


def compare(direction: str, x: Scalar, y: Scalar, *, total: bool = False) -> Scalar:
    if x.is_complex and direction not in ("EQ", "NE"):
        return _lexical(direction, x, y)
    if total and x.dtype.kind == "float":
        x, y = total_order(x), total_order(y)
    return _COMPARISONS[direction](x, y)


def convert(x: Scalar, target: DType) -> Scalar:
    """XLA's conversion. It drops an imaginary part; a float becomes the nearest integer in range, and NaN 0."""
    x = x if target.kind == "complex" else x.real
    if x.dtype.kind != "float" or target.kind not in ("signed", "unsigned"):
        return x.astype(target)
    x = x.astype(widened(x.dtype))
    end = 1 << (target.bits - (target.kind == "signed"))
    low = -end if target.kind == "signed" else 0
    inside = select((x > float(low)) & (x < float(end)), x, 0).astype(target)
    return select(x >= float(end), end - 1, select(x <= float(low), low, inside))


def _reduce_precision(op: ir.Operation, x: Scalar) -> Scalar:
    own_mantissa = {"f16": 10, "bf16": 7, "f32": 23, "f64": 52}[x.dtype.mlir]
    own_exponent = x.dtype.bits - 1 - own_mantissa
    exponent, mantissa = (op.attributes[f"{name}_bits"].value for name in ("exponent", "mantissa"))
    bits = _unsigned(x)
    if (dropped := own_mantissa - mantissa) > 0:
        bits = (bits + ((bits >> dropped) & 1) + ((1 << (dropped - 1)) - 1)) & -(1 << dropped)
    if exponent < own_exponent:
        bias, reach = (1 << (own_exponent - 1)) - 1, (1 << (exponent - 1)) - 1
        field, sign = ((1 << own_exponent) - 1) << own_mantissa, bits & (1 << (x.dtype.bits - 1))
        too_large, too_small = (
            bits & field > (bias + reach) << own_mantissa,
            bits & field <= (bias - reach) << own_mantissa,
        )
        bits = select(too_large, sign | field, select(too_small, sign, bits))
    return select(is_nan(x.astype(widened(x.dtype))), x, bits.bitcast(x.dtype))
