"""Random numbers.

Form: `rng` and `rng_bit_generator`.
IREE: rejects integers and most states, gives other bits than XLA, and draws the same `rng` values every time.
Instead: XLA's Threefry and Philox as kernels. `rng` advances a Philox state that the loaded module keeps.
"""

from __future__ import annotations

import math

from irkit import hlo, mlir
from irkit.core import Replacement, pattern, refuse
from irkit.hlo import Array, where
from irkit.hlo.sizes import elements
from irkit.mlir import enum, ir
from irkit.numerics.floats import format_of
from irkit.numerics.integers import multiply_high


@pattern("stablehlo.rng", "stablehlo.rng_bit_generator", targets=("cpu",))
def expand_rng(op: ir.OpView) -> Replacement:
    """Generates XLA's random bits, and fresh values for each `rng`."""
    if hlo.dtype(op.results[-1]).kind == "complex":
        raise refuse(op, "cannot draw complex numbers")
    return hlo.cast(_draw(op), op.result.type) if op.operation.name == "stablehlo.rng" else _bits(op)


def _bits(op: ir.OpView) -> Replacement:
    from irkit.kernels.random import bit_generator, state_problem

    algorithm, result = enum(op, "rng_algorithm"), op.output.type
    if problem := state_problem(algorithm, op.initial_state):
        raise refuse(op, problem)
    if not result.has_static_shape:
        raise refuse(op, "has a symbolic size that no operand gives")
    return bit_generator(algorithm, op.initial_state, result.shape, result.element_type)


def _draw(op: ir.OpView) -> ir.Value:
    dtype, result = hlo.dtype(op.result), op.result.type
    shape = result.shape if result.has_static_shape else elements(op.operands[2])
    width = max(dtype.bits, 32)
    a, b = (Array(hlo.broadcast(bound, shape)) for bound in (op.a, op.b))

    def words() -> Array:
        return Array(_fresh_bits(op, shape, f"ui{width}"))

    if dtype.kind != "float":
        a, b = (bound.to(f"i{width}").bitcast(f"ui{width}") for bound in (a, b))
        return (a + multiply_high(words(), b - a)).to(dtype.mlir)

    def unit() -> Array:
        """Uniform in [0, 1)."""
        bits = words()
        form = format_of(bits)
        return ((bits >> (width - form.mantissa)) | (form.bias << form.mantissa)).bitcast(form.name) - 1

    low, high = a.to(f"f{width}"), b.to(f"f{width}")
    if enum(op, "rng_distribution") == "NORMAL":
        # Box and Muller.
        normal = (-2 * (1 - unit()).apply("log")).apply("sqrt") * (2 * math.pi * unit()).apply("cosine")
        return (low + high * normal).to(dtype.mlir)
    value = (low + (high - low) * unit()).to(dtype.mlir)
    # Rounding may reach the upper end, which the interval excludes.
    return where(value < b, value, a)


def _fresh_bits(op: ir.OpView, shape: list[hlo.Size], element: str) -> ir.Value:
    from irkit.kernels.random import bit_generator

    # Each use has a state and a key of its own: in a loop, IREE moves a second load of a global above a store.
    body, state_type = mlir.enclosing_module(op.operation).regions[0].blocks[0], hlo.tensor_type([6], "i32")
    number = sum(inner.operation.name == "util.global" for inner in body)
    name = f"irkit_rng_state_{number}"
    attributes = {
        "sym_name": ir.StringAttr.get(name),
        "sym_visibility": ir.StringAttr.get("private"),
        "type": ir.TypeAttr.get(state_type),
        "is_mutable": ir.UnitAttr.get(),
        "initial_value": hlo.dense([number, 0, 0, 0, 0, 0], "i32"),
    }
    ir.Operation.create("util.global", attributes=attributes, ip=ir.InsertionPoint(body))
    symbol = {"global": ir.FlatSymbolRefAttr.get(name)}
    state = ir.Operation.create("util.global.load", [state_type], [], symbol).result
    state, bits = bit_generator("PHILOX", state, shape, element)
    ir.Operation.create("util.global.store", [], [state], symbol)
    return bits
