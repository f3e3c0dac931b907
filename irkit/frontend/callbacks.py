"""Turns JAX's host callbacks into calls of functions that the program imports from the runtime."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.extend import core
from jax.interpreters import mlir as jax_mlir

from irkit import mlir
from irkit.artifact.manifest import HOST_MODULE
from irkit.core import Replacement, rewrite_each
from irkit.errors import IrkitError
from irkit.frontend import tokens
from irkit.mlir import ir, stablehlo

_PUBLIC_NAMES = {
    "debug_print": "jax.debug.print",
    "debug_callback": "jax.debug.callback",
    "pure_callback": "jax.pure_callback",
    "io_callback": "jax.experimental.io_callback",
}

_host_call = core.Primitive("irkit_host_call")
_host_call.multiple_results = True
_host_call.def_effectful_abstract_eval(lambda *_, name, avals, host_effects: (avals, host_effects))


def public_name(callback: str) -> str:
    """What the user called to make this callback."""
    return _PUBLIC_NAMES[callback.rpartition("_")[0]]


def redirect(jaxpr: Any) -> tuple[Any, dict[str, Callable[..., Any]]]:
    """The jaxpr with its callbacks replaced, and the Python function for each name that it imports."""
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
                done[id(item)] = item if _same(eqns, item.eqns) else item.replace(eqns=eqns)
            return done[id(item)]
        if isinstance(item, core.ClosedJaxpr) and (inner := rewrite(item.jaxpr)) is not item.jaxpr:
            return core.ClosedJaxpr(inner, item.consts)
        return item

    def rewrite_equation(eqn: Any) -> Any:
        if eqn.primitive.name in _PUBLIC_NAMES:
            name = f"{eqn.primitive.name}_{len(callbacks)}"
            callbacks[name] = functools.partial(_run, eqn, jax.enable_x64.value)
            avals = tuple(var.aval for var in eqn.outvars)
            params = {"name": name, "avals": avals, "host_effects": frozenset(eqn.effects)}
            return eqn.replace(primitive=_host_call, params=params)
        params = {key: rewrite(value) for key, value in eqn.params.items()}
        return eqn if _same(params.values(), eqn.params.values()) else eqn.replace(params=params)

    return rewrite(jaxpr), callbacks


def _same(new: Any, old: Any) -> bool:
    return all(a is b for a, b in zip(new, old, strict=True))


def _run(eqn: Any, x64: bool, token: np.ndarray, *arrays: np.ndarray) -> list[np.ndarray]:
    # The program may have been called while JAX traces some other function, or on a thread with other settings.
    with jax.ensure_compile_time_eval(), jax.enable_x64(x64):
        if "callback" in eqn.params:
            # As under XLA, it gets JAX's arrays, and a 64-bit result stands for a narrower one.
            returned = eqn.params["callback"](*jax.device_put(arrays))
        else:
            returned = eqn.primitive.bind(*arrays, **eqn.params)
        results = [np.asarray(result) for result in returned or ()]
        results = [result.astype(jax.dtypes.canonicalize_dtype(result.dtype), copy=False) for result in results]
    got, expected = ([(x.dtype.name, x.shape) for x in each] for each in (results, [v.aval for v in eqn.outvars]))
    # The runtime checks symbolic sizes, as far as it can.
    if got != expected and not any(jax.export.is_symbolic_dim(n) for _, shape in expected for n in shape):
        described = [", ".join(f"{dtype}{list(shape)}" for dtype, shape in each) for each in (got, expected)]
        raise IrkitError(
            "the callback of {} returned {}; expected {}".format(_PUBLIC_NAMES[eqn.primitive.name], *described)
        )
    return [token, *results]


def _lower(ctx: Any, *operands: Any, name: str, avals: Any, host_effects: Any) -> Any:
    """A custom call, for now: JAX crashes on a module with a function that has no body.

    Its first operand and result are a token. JAX threads one only through the callbacks that are ordered.
    """
    types = [
        ir.RankedTensorType.get(
            [n if isinstance(n, int) else ir.ShapedType.get_dynamic_size() for n in aval.shape],
            jax_mlir.dtype_to_ir_type(aval.dtype),
        )
        for aval in avals
    ]
    ordered = list(ctx.tokens_in.effects())
    token = ctx.tokens_in.get(ordered[0]) if ordered else stablehlo.create_token()
    call = stablehlo.CustomCallOp(
        [token.type, *types], [token, *operands], f"{HOST_MODULE}.{name}", has_side_effect=True
    )
    token, *results = call.results
    if ordered:
        ctx.set_tokens_out(type(ctx.tokens_in)({ordered[0]: token}))
    return results


jax_mlir.register_lowering(_host_call, _lower)


def import_from_host(module: ir.Module) -> None:
    """Finishes the lowering of the jaxpr that `redirect` gave."""
    declared = set()

    def rewrite(op: ir.OpView) -> Replacement:
        symbol, results = op.call_target_name.value, [result.type for result in op.results]
        if not symbol.startswith(f"{HOST_MODULE}."):
            return None
        if symbol not in declared:
            declared.add(symbol)
            types = ([operand.type for operand in op.operands], results)
            mlir.func.FuncOp(symbol, types, visibility="private", ip=ir.InsertionPoint(module.body))
        return list(mlir.func.CallOp(results, symbol, list(op.operands)).results)

    tokens.turn_into_data(module)
    rewrite_each(mlir.walk(module, "stablehlo.custom_call"), rewrite)
