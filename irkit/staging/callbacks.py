"""Turns JAX's host callbacks into calls of functions that the program imports from the runtime."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax
from jax.extend import core
from jax.interpreters import mlir as jax_mlir

from irkit import mlir
from irkit.manifest import HOST_MODULE
from irkit.mlir import ir

_PUBLIC_NAMES = {
    "debug_print": "jax.debug.print",
    "debug_callback": "jax.debug.callback",
    "pure_callback": "jax.pure_callback",
    "io_callback": "jax.experimental.io_callback",
}

_host_call = core.Primitive("irkit_host_call")
_host_call.multiple_results = True
_host_call.def_effectful_abstract_eval(lambda *_, name, avals, effects: (avals, effects))


def public_name(callback: str) -> str:
    """What the user called to make this callback."""
    return _PUBLIC_NAMES[callback.rpartition("_")[0]]


def redirect(jaxpr: Any) -> tuple[Callable[..., Any], dict[str, Callable[..., Any]]]:
    """A function that computes the jaxpr, and the Python function for each name that it imports."""
    callbacks: dict[str, Callable[..., Any]] = {}
    done: dict[int, Any] = {}

    def rewrite(item: Any) -> Any:
        """Returns the item itself if it holds no callback."""
        if type(item) in (tuple, list):
            parts = [rewrite(part) for part in item]
            return item if _same(parts, item) else type(item)(parts)
        if isinstance(item, core.Jaxpr):
            if id(item) not in done:
                eqns = [rewrite_equation(eqn) for eqn in item.eqns]
                same = _same(eqns, item.eqns)
                done[id(item)] = item if same else item.replace(eqns=eqns, effects=_unordered(item.effects))
            return done[id(item)]
        if isinstance(item, core.ClosedJaxpr) and (inner := rewrite(item.jaxpr)) is not item.jaxpr:
            return core.ClosedJaxpr(inner, item.consts)
        return item

    def rewrite_equation(eqn: Any) -> Any:
        if eqn.primitive.name in _PUBLIC_NAMES:
            name = f"{eqn.primitive.name}_{len(callbacks)}"
            callbacks[name] = functools.partial(_run, eqn.primitive, eqn.params)
            effects = _unordered(eqn.effects)
            params = {"name": name, "avals": tuple(var.aval for var in eqn.outvars), "effects": effects}
            return eqn.replace(primitive=_host_call, params=params, effects=effects)
        params = {key: rewrite(value) for key, value in eqn.params.items()}
        if _same(params.values(), eqn.params.values()):
            return eqn
        return eqn.replace(params=params, effects=_unordered(eqn.effects))

    as_function = core.jaxpr_as_fun(rewrite(jaxpr))
    return lambda *arrays: as_function(*arrays), callbacks


def _same(new: Any, old: Any) -> bool:
    return all(a is b for a, b in zip(new, old, strict=True))


def _run(primitive: Any, params: dict[str, Any], *arrays: Any) -> Any:
    """Outside a trace, each of these primitives calls its callback as XLA would."""
    with jax.ensure_compile_time_eval():
        return primitive.bind(*arrays, **params)


def _unordered(effects: Any) -> frozenset[Any]:
    """IREE makes the calls in the program's order, so no effect needs the tokens that JAX would thread through it."""
    ordered, unordered = _callback_effects()
    return frozenset(unordered if effect in ordered else effect for effect in effects)


@functools.cache
def _callback_effects() -> tuple[frozenset[Any], Any]:
    from jax.experimental import io_callback

    def in_order() -> None:
        jax.debug.callback(print, ordered=True)
        io_callback(print, None, ordered=True)

    (unordered,) = jax.make_jaxpr(lambda: jax.debug.callback(print))().effects
    return frozenset(jax.make_jaxpr(in_order)().effects), unordered


def _lower(ctx: Any, *operands: Any, name: str, avals: Any, effects: Any) -> Any:
    symbol = f"{HOST_MODULE}.{name}"
    results = [
        ir.RankedTensorType.get(
            [n if isinstance(n, int) else ir.ShapedType.get_dynamic_size() for n in aval.shape],
            jax_mlir.dtype_to_ir_type(aval.dtype),
        )
        for aval in avals
    ]
    module = ctx.module_context.module
    if symbol not in map(mlir.symbol_name, mlir.functions(module)):
        with ir.InsertionPoint(module.body):
            mlir.func.FuncOp(symbol, ([value.type for value in operands], results), visibility="private")
    return mlir.func.CallOp(results, symbol, list(operands)).results


jax_mlir.register_lowering(_host_call, _lower)
