"""Stages a JAX function out as a StableHLO program that takes and returns plain arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax

from irkit import mlir, source
from irkit.loader import load
from irkit.mlir import ir
from irkit.staging import callbacks, tokens


class Leaf(NamedTuple):
    """The JAX type of an argument or a result."""

    shape: tuple[Any, ...]
    dtype: Any
    weak: bool = False

    @property
    def is_key(self) -> bool:
        return bool(jax.dtypes.issubdtype(self.dtype, jax.dtypes.prng_key))

    def as_data(self) -> Any:
        """The array that stands for it in the program: a typed key is passed as its bits."""
        struct = jax.ShapeDtypeStruct(self.shape, self.dtype, weak_type=self.weak)
        return jax.eval_shape(jax.random.key_data, struct) if self.is_key else struct


class Program(NamedTuple):
    source: source.Source
    results: tuple[Leaf, ...]
    result_tree: Any
    callbacks: dict[str, Callable[..., Any]]


def leaf_of(value: Any) -> Leaf:
    """Takes an array, a tracer, a Python scalar or a `jax.ShapeDtypeStruct`."""
    if isinstance(value, jax.ShapeDtypeStruct):
        dtype = jax.dtypes.canonicalize_dtype(value.dtype, allow_extended_dtype=True)
        return Leaf(value.shape, dtype, value.weak_type)
    aval = jax.typeof(value)
    return Leaf(aval.shape, aval.dtype, aval.weak_type)


def stage(
    function: Callable[[list[Any]], Any],
    name: str,
    arguments: Sequence[Leaf],
    argument_names: Sequence[str],
    donated: Sequence[int],
    platform: str,
) -> Program:
    """`function` takes the list of its arguments, and returns a pytree."""
    results: list[Leaf] = []
    trees = []

    def on_arrays(*arrays: Any) -> list[Any]:
        given = [
            jax.random.wrap_key_data(array, dtype=leaf.dtype) if leaf.is_key else array
            for array, leaf in zip(arrays, arguments, strict=True)
        ]
        values, tree = jax.tree.flatten(function(given))
        trees.append(tree)
        results[:] = map(leaf_of, values)
        return [jax.random.key_data(v) if leaf.is_key else v for v, leaf in zip(values, results, strict=True)]

    def jitted(flat: Callable[..., Any]) -> Any:
        flat.__name__ = flat.__qualname__ = name
        return jax.jit(flat, keep_unused=True, donate_argnums=tuple(donated))

    specs = [leaf.as_data() for leaf in arguments]
    staged = jitted(on_arrays)
    traced = staged.trace(*specs)
    replaced, host_callbacks = callbacks.redirect(traced.jaxpr)
    if host_callbacks:
        staged = jitted(replaced)
        traced = staged.trace(*specs)
    module = _lower(staged, traced, specs, platform)
    if host_callbacks:
        callbacks.import_from_host(module)
    (main,) = mlir.entry_points(module)
    for argument, argument_name in zip(main.regions[0].blocks[0].arguments, argument_names, strict=True):
        argument.set_location(ir.Location.name(argument_name, context=module.context))
    program = source.Source(f"<{name}>", mlir.to_bytecode(module))
    return Program(program, tuple(results), trees[0], host_callbacks)


def _lower(staged: Any, traced: Any, specs: Sequence[Any], platform: str) -> ir.Module:
    """A module whose `main` takes the arguments and nothing else."""
    module = traced.lower(lowering_platforms=(platform,)).compiler_ir("stablehlo")
    (main,) = mlir.entry_points(module)
    if sum(not tokens.is_token(type_) for type_ in main.attributes["function_type"].value.inputs) == len(specs):
        return module
    # It takes symbolic sizes or closed-over constants as well, which only an export keeps inside. An export also
    # refuses the calls that XLA may change; here they are lowered at once, by the same JAX.
    calls = {op.attributes["call_target_name"].value for op in mlir.walk(module, "stablehlo.custom_call")}
    unchecked = [jax.export.DisabledSafetyCheck.custom_call(target) for target in sorted(calls)]
    return load(jax.export.export(staged, platforms=(platform,), disabled_checks=unchecked)(*specs))
