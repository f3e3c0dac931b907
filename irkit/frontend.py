"""`irkit.jit` and `irkit.device_put`: JAX functions, compiled by irkit and run on IREE."""

from __future__ import annotations

import functools
import inspect
import os
import threading
import types
import warnings
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from irkit import flags, pipeline, targets
from irkit.errors import IrkitError, UsageError

try:
    import jax
except ModuleNotFoundError:
    raise IrkitError("irkit.jit needs JAX: pip install 'irkit[jax]'") from None

from irkit import staging
from irkit.loader import load
from irkit.runtime import Buffer, Client, Device, Executable, buffer
from irkit.staging import Leaf, callbacks

TARGET_VARIABLE = "JAX_IREE_BACKEND"

_WEAK = "weak"
"""The tag of a buffer that JAX would give a weak type."""
_SCALARS = {
    kind: (np.dtype(narrow), np.dtype(wide))
    for kind, narrow, wide in ((bool, "?", "?"), (int, "i4", "i8"), (float, "f4", "f8"), (complex, "c8", "c16"))
}
"""Their dtypes without and with x64."""
_NUMPY_TYPES = (np.ndarray, np.generic)
_LARGEST_F32 = float(np.finfo(np.float32).max)

_flatten = jax.tree_util.default_registry.flatten
_X64, _PRECISION = jax.enable_x64, jax.default_matmul_precision
_PRNG, _PARTITIONABLE = jax.default_prng_impl, jax.threefry_partitionable


def jit(
    fun: Callable[..., Any] | None = None,
    /,
    *,
    target: str | None = None,
    static_argnums: int | Sequence[int] | None = None,
    static_argnames: str | Iterable[str] | None = None,
    donate_argnums: int | Sequence[int] | None = None,
    donate_argnames: str | Iterable[str] | None = None,
    keep_unused: bool = False,
    inline: bool = False,
    compiler_options: flags.Options = None,
    driver: str | None = None,
) -> Any:
    """Like `jax.jit`, at the top level of a program. The results are `irkit.runtime.Buffer`s.

    Args:
      target: by default that of `JAX_IREE_BACKEND`, or else `"cpu"`.
      keep_unused, inline: as in JAX, they change no result. An artifact keeps every argument.
      compiler_options: IREE's flags, as for `irkit.compile`.
      driver: as for `irkit.runtime.Client`.
    """

    def wrap(function: Callable[..., Any]) -> Jitted:
        if not callable(function):
            raise UsageError(f"irkit.jit takes a function, not {type(function).__name__}")
        static = _Selection.of(function, "static", static_argnums, static_argnames)
        donated = _Selection.of(function, "donate", donate_argnums, donate_argnames)
        if both := {*static.numbers, *static.names} & {*donated.numbers, *donated.names}:
            raise UsageError(f"the argument {min(both, key=str)!r} cannot be both static and donated")
        return Jitted(function, _target(target), static, donated, compiler_options, driver)

    return wrap if fun is None else wrap(fun)


def device_put(tree: Any, target: str | Device | None = None) -> Any:
    """A pytree of buffers, which `irkit.jit` takes without a copy. Typed PRNG keys stay JAX's own."""
    device = target if isinstance(target, Device) else Client(_target(target)).devices[0]

    def put(path: Any, value: Any) -> Any:
        if isinstance(value, jax.Array) and not isinstance(value, jax.core.Tracer) and staging.leaf_of(value).is_key:
            return value
        try:
            return _to_buffer(value, device, copy=True)
        except IrkitError as error:
            raise IrkitError(f"the value{jax.tree_util.keystr(path)} {error.diagnostics[0].message}") from None

    return jax.tree.map_with_path(put, tree)


def _target(name: str | None) -> str:
    if name is not None:
        return targets.resolve(name).name
    try:
        return targets.resolve(os.environ.get(TARGET_VARIABLE) or "cpu").name
    except UsageError as error:
        raise UsageError(f"{TARGET_VARIABLE}: {error.diagnostics[0].message}") from None


def _settings() -> tuple[Any, ...]:
    """The part of JAX's configuration on which a function's values depend."""
    return _X64.value, _PRECISION.value, _PRNG.value, _PARTITIONABLE.value


class _Selection(NamedTuple):
    """Some of a function's parameters, each by its position and by its name where it has both."""

    numbers: frozenset[int]
    names: frozenset[str]

    @staticmethod
    def of(function: Callable[..., Any], kind: str, numbers: Any, names: Any) -> _Selection:
        by_number = {numbers} if isinstance(numbers, int) else set(numbers or ())
        by_name = {names} if isinstance(names, str) else set(names or ())
        if not all(isinstance(n, int) for n in by_number) or not all(isinstance(n, str) for n in by_name):
            raise UsageError(f"{kind}_argnums takes integers, and {kind}_argnames takes strings")
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except (TypeError, ValueError):
            return _Selection(frozenset(by_number), frozenset(by_name))
        kinds = {p.kind for p in parameters}
        positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        if inspect.Parameter.VAR_POSITIONAL not in kinds:
            for number in by_number - set(range(-len(positional), len(positional))):
                raise UsageError(f"{kind}_argnums holds {number}, but the function takes {len(positional)} by position")
        if inspect.Parameter.VAR_KEYWORD not in kinds:
            for name in by_name - {p.name for p in parameters}:
                raise UsageError(f"{kind}_argnames holds '{name}', which is not a parameter of the function")
        # As in JAX, either form implies the other only if the other was not given.
        if names is None:
            by_name = {p.name for i, p in enumerate(positional) if i in by_number and p.kind != p.POSITIONAL_ONLY}
        if numbers is None:
            by_number = {i for i, p in enumerate(positional) if p.name in by_name}
        return _Selection(frozenset(by_number), frozenset(by_name))

    def places(self, count: int) -> tuple[int, ...]:
        """The positions among `count` arguments, in order."""
        return _places(self.numbers, count)


@functools.lru_cache(maxsize=256)
def _places(numbers: frozenset[int], count: int) -> tuple[int, ...]:
    return tuple(sorted({number % count for number in numbers if -count <= number < count}))


class _Call(NamedTuple):
    """The arguments of one call, taken apart."""

    leaves: list[Any]
    tree: Any
    """Of `(args, kwargs)`, with None for each static argument."""
    static: tuple[tuple[int | str, type, Hashable], ...]


class Jitted:
    """What `irkit.jit` returns."""

    def __init__(
        self,
        function: Callable[..., Any],
        target: str,
        static: _Selection,
        donated: _Selection,
        options: flags.Options,
        driver: str | None,
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self.target = target
        self._function, self._static, self._donated = function, static, donated
        self._donates = bool(donated.numbers or donated.names)
        self._options, self._driver = options, driver
        self._name = getattr(getattr(function, "func", function), "__name__", type(function).__name__)
        self._compiled: dict[Hashable, Compiled] = {}
        self._trees: set[Any] = set()
        self._compiling = threading.RLock()
        self._recent: Compiled | None = None
        """That of the last call, if the next one can be tried on it without taking its arguments apart."""

    def __repr__(self) -> str:
        return f"<irkit.jit of {self._name} for {self.target}>"

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        # This is all the Python that most calls run, and each step of it shows in the time of a small program.
        recent = self._recent
        if (
            recent is not None
            and not kwargs
            and recent._settings == (_X64.value, _PRECISION.value, _PRNG.value, _PARTITIONABLE.value)
        ):
            try:
                leaves = args if recent._take_leaves is None else recent._take_leaves(args)
            except ValueError:
                pass
            else:
                results = recent._shortcut(leaves)
                if results is not None:
                    return results[0] if recent._is_single else recent._finish(results)
        return self._call(args, kwargs)

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        call = self._split(args, kwargs)
        buffers = self._buffers(call)
        key = (call.tree, call.static, _settings(), *[b._type for b in buffers])
        compiled = self._compiled.get(key)
        if compiled is None:
            with self._compiling:
                if (compiled := self._compiled.get(key)) is None:
                    compiled = self._compiled[key] = Lowered(self, call, list(map(_leaf, buffers))).compile()
                    self._trees.add(call.tree)
        # JAX is slow to say that a tree does not match.
        guessable = not kwargs and not call.static and len(self._trees) == 1
        self._recent = compiled if guessable else None
        return compiled._run(buffers)

    def lower(self, /, *args: Any, **kwargs: Any) -> Lowered:
        """Stages the function for these arguments, which may be `jax.ShapeDtypeStruct`s, with symbolic shapes too."""
        call = self._split(args, kwargs)
        leaves = []
        for index, value in enumerate(call.leaves):
            try:
                leaves.append(_leaf(value) if type(value) is Buffer else staging.leaf_of(value))
            except TypeError:
                raise self._blame(call, index, _not_an_array(value)) from None
        return Lowered(self, call, leaves)

    def save(self, path: str | os.PathLike[str], /, *args: Any, **kwargs: Any) -> None:
        """Writes the artifact for these arguments; with none, that of the one signature that has been called."""
        if args or kwargs or not self._compiled:
            self.lower(*args, **kwargs).save(path)
        elif len(self._compiled) == 1:
            next(iter(self._compiled.values())).save(path)
        else:
            raise UsageError(f"{self._name} has {len(self._compiled)} signatures; give save the arguments of one")

    def clear_cache(self) -> None:
        """Unloads the programs of all signatures."""
        with self._compiling:
            self._compiled, self._trees, self._recent = {}, set(), None

    @functools.cached_property
    def _client(self) -> Client:
        return Client(self.target, driver=self._driver)

    def _split(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Call:
        static = []
        if self._static.numbers:
            dynamic = list(args)
            for place in self._static.places(len(args)):
                static.append(self._static_entry(place, args[place]))
                dynamic[place] = None
            args = tuple(dynamic)
        if kwargs and (names := self._static.names & kwargs.keys()):
            static += [self._static_entry(name, kwargs[name]) for name in sorted(names)]
            kwargs = kwargs | dict.fromkeys(names)
        leaves, tree = _flatten((args, kwargs))
        return _Call(leaves, tree, tuple(static))

    def _static_entry(self, place: int | str, value: Any) -> tuple[int | str, type, Hashable]:
        try:
            hash(value)
        except TypeError:
            if isinstance(value, jax.core.Tracer):
                raise IrkitError(f"the static argument {place!r} of {self._name} {_UNDER_TRANSFORMATION}") from None
            kind = type(value).__name__
            raise UsageError(f"the static argument {place!r} of {self._name} is an unhashable {kind}") from None
        return place, type(value), value

    def _buffers(self, call: _Call) -> list[Buffer]:
        buffers: list[Buffer] = []
        device = self._client.devices[0]
        try:
            for value in call.leaves:
                buffers.append(made := _to_buffer(value, device))
                if made is not value and not self._donates:
                    made._share()
        except IrkitError as error:
            raise self._blame(call, len(buffers), error.diagnostics[0].message) from None
        return buffers

    def _blame(self, call: _Call, index: int, message: str) -> IrkitError:
        return IrkitError(f"the argument {self._leaf_names(call)[index]} of {self._name} {message}")

    def _leaf_names(self, call: _Call) -> list[str]:
        try:
            parameters = inspect.signature(self._function).parameters.values()
            names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        except (TypeError, ValueError):
            names = []
        found = []
        for (_, place, *rest), _ in jax.tree.leaves_with_path(call.tree.unflatten(call.leaves)):
            if isinstance(place, jax.tree_util.DictKey):
                name = str(place.key)
            else:
                name = names[place.idx] if place.idx < len(names) else f"args[{place.idx}]"
            found.append(name + jax.tree_util.keystr(tuple(rest)))
        return found


class Lowered:
    """A function staged for one signature. Nothing here needs the target's device until `compile`."""

    def __init__(self, jitted: Jitted, call: _Call, arguments: Sequence[Leaf]) -> None:
        self._jitted, self._tree, self._arguments, self._settings = jitted, call.tree, tuple(arguments), _settings()
        self._static = call.static

        def function(leaves: list[Any]) -> Any:
            args, kwargs = call.tree.unflatten(leaves)
            static = {place: value for place, _, value in call.static}
            return jitted._function(
                *(static.get(i, value) for i, value in enumerate(args)),
                **{name: static.get(name, value) for name, value in kwargs.items()},
            )

        platform = targets.resolve(jitted.target).platform
        names = jitted._leaf_names(call)
        self._program = staging.stage(function, jitted._name, arguments, names, self._donated_leaves(), platform)

    def _donated_leaves(self) -> list[int]:
        selection = self._jitted._donated
        args, kwargs = self._tree.children()
        places = selection.places(len(args.children()))
        marks = [
            *((i in places, tree) for i, tree in enumerate(args.children())),
            *zip((name in selection.names for name in kwargs.node_data()[1]), kwargs.children(), strict=True),
        ]
        each_leaf = [donated for donated, tree in marks for _ in range(tree.num_leaves)]
        return [index for index, donated in enumerate(each_leaf) if donated]

    def as_text(self) -> str:
        """The StableHLO, before irkit's passes."""
        return str(self.compiler_ir())

    def compiler_ir(self, dialect: str = "stablehlo") -> Any:
        if dialect != "stablehlo":
            raise UsageError(f"the dialect is 'stablehlo', not '{dialect}'")
        return load(self._program.source)

    def compile(self, compiler_options: flags.Options = None) -> Compiled:
        client = self._jitted._client
        return Compiled(self, client.load(self._artifact(compiler_options), callbacks=self._program.callbacks))

    def save(self, path: str | os.PathLike[str], *, parameters: str | os.PathLike[str] | None = None) -> None:
        """Writes a `.vmfb` whose `main` takes the leaves of the arguments and returns those of the results.

        `parameters` names an archive for the large closed-over arrays, as in `irkit.compile`.
        """
        self._refuse_callbacks()
        self._artifact(parameters=parameters).save(path)

    def _artifact(self, options: flags.Options = None, **settings: Any) -> pipeline.Artifact:
        target = self._jitted.target
        return pipeline.compile(self._program.source, target, options or self._jitted._options, **settings)[target]

    def _refuse_callbacks(self) -> None:
        if names := sorted(set(map(callbacks.public_name, self._program.callbacks))):
            raise IrkitError(
                f"cannot save {self._jitted._name}: it uses {' and '.join(names)}, which needs this Python process"
            )


class Compiled:
    """A function loaded for one signature. As in JAX, it is called without the static arguments."""

    def __init__(self, lowered: Lowered, executable: Executable) -> None:
        self.executable = executable
        self._lowered, self._settings = lowered, lowered._settings
        self._results, self._result_tree = lowered._program.results, lowered._program.result_tree
        self._entry = executable._function(None)
        self._entry.retag(list(map(_tag, lowered._arguments)), list(map(_tag, self._results)))
        self._shortcut = self._entry.shortcut

        args = lowered._tree.children()[0]
        self._take_leaves = None if all(map(_is_leaf, args.children())) else args.flatten_up_to
        has_keys = any(leaf.is_key for leaf in self._results)
        self._is_single = _is_leaf(self._result_tree) and not has_keys
        self._finish = self._with_keys if has_keys else self._result_tree.unflatten

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        lowered, given = self._lowered, list(args)
        for place, _, _ in lowered._static:
            if isinstance(place, int):
                given.insert(place, None)
            else:
                kwargs[place] = None
        leaves, tree = _flatten((tuple(given), kwargs))
        if tree != lowered._tree:
            raise IrkitError(f"{lowered._jitted._name} was compiled for the arguments {lowered._tree}, not {tree}")
        return self._run(self._entry.check(lowered._jitted._buffers(_Call(leaves, tree, ()))))

    def save(self, path: str | os.PathLike[str]) -> None:
        self._lowered._refuse_callbacks()
        self.executable.save(path)

    def cost_analysis(self) -> dict[str, int]:
        """An estimate, under the names that JAX uses."""
        cost = self.executable.signature().cost
        return {"flops": cost.flops, "bytes accessed": cost.bytes}

    def _run(self, buffers: list[Buffer]) -> Any:
        results = self._shortcut(buffers)
        return self._finish(self._entry.call(buffers) if results is None else results)

    def _with_keys(self, results: list[Buffer]) -> Any:
        return self._result_tree.unflatten(
            jax.random.wrap_key_data(result.to_host(), dtype=leaf.dtype) if leaf.is_key else result
            for result, leaf in zip(results, self._results, strict=True)
        )


def _is_leaf(tree: Any) -> bool:
    return bool(tree.num_nodes == tree.num_leaves == 1)


def _tag(leaf: Leaf) -> Hashable:
    return Leaf((), leaf.dtype) if leaf.is_key else _WEAK if leaf.weak else None


def _leaf(value: Buffer) -> Leaf:
    """The inverse of `_tag`."""
    tag = value._type.tag
    if isinstance(tag, Leaf):
        return Leaf(value.shape[: value.ndim - len(tag.as_data().shape)], tag.dtype)
    return Leaf(value.shape, jax.dtypes.canonicalize_dtype(value.dtype), tag == _WEAK)


_UNDER_TRANSFORMATION = (
    "is being traced, and irkit.jit cannot run under a JAX transformation; "
    "put it outermost, as in irkit.jit(jax.grad(f)), and use jax.jit inside"
)


def _not_an_array(value: Any) -> str:
    return f"is a {type(value).__name__}, not an array; if it is no data, name it in static_argnums or static_argnames"


def _to_buffer(value: Any, device: Device, copy: bool | None = None) -> Buffer:
    """The value with the type that JAX would give it. An error's message continues a sentence about the value."""
    kind, tag = type(value), None
    if kind is Buffer:
        if value._reference is None:
            raise IrkitError(f"was {value._fate}, and cannot be used")
        if value._type.element.bits < 64 or _X64.value or value.dtype == jax.dtypes.canonicalize_dtype(value.dtype):
            return value if value.device is device else value.copy_to(device)
        array, tag = value.to_host(), value._type.tag
    elif kind in _SCALARS:
        dtype = _SCALARS[kind][_X64.value]
        try:
            # Setting NumPy's error state takes longer than the rest of a small call.
            array = np.array(value, dtype) if abs(value) < _LARGEST_F32 else _narrowed(value, dtype)
            return buffer.put(array, device, True, None if kind is bool else _WEAK)
        except OverflowError:
            raise IrkitError(f"is {value}, which does not fit in {dtype}") from None
    elif isinstance(value, _NUMPY_TYPES):
        # Its owner may change it, and a result may have an argument's memory.
        array, copy = buffer.host_array(value), True
    elif isinstance(value, jax.core.Tracer):
        raise IrkitError(_UNDER_TRANSFORMATION)
    else:
        try:
            leaf = staging.leaf_of(value)
        except (TypeError, ValueError):
            raise IrkitError(_not_an_array(value)) from None
        if isinstance(value, jax.ShapeDtypeStruct):
            raise IrkitError("has a type and no value; give it to lower")
        array, tag = np.asarray(jax.random.key_data(value) if leaf.is_key else value), _tag(leaf)
        array = array if leaf.is_key else array.astype(leaf.dtype, copy=False)
    if array.dtype.kind not in "biufcV" or array.dtype.names is not None:
        raise IrkitError(f"has the dtype {array.dtype}, which no buffer can hold")
    if array.itemsize >= 8 and not _X64.value:
        array = _narrowed(array, jax.dtypes.canonicalize_dtype(array.dtype))
    return buffer.put(array, device, copy, tag)


def _narrowed(value: Any, dtype: np.dtype) -> np.ndarray:
    """As in JAX, a float that is too large becomes infinite."""
    with np.errstate(over="ignore"):
        return np.asarray(value, dtype)


def _let_jax_take_buffers() -> None:
    """Makes a buffer a valid argument of `jnp` functions and `jax.jit`. `jnp.asarray` takes one in any case."""
    from jax.interpreters import xla

    def abstract(value: Buffer) -> Any:
        leaf = _leaf(value)
        return jax.core.ShapedArray(leaf.shape, leaf.dtype, weak_type=leaf.weak)

    def concrete(value: Buffer) -> np.ndarray:
        return value.to_host().astype(jax.dtypes.canonicalize_dtype(value.dtype), copy=False)

    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        if (abstractions := getattr(jax.core, "pytype_aval_mappings", None)) is not None:
            abstractions[Buffer] = abstract
            xla.canonicalize_dtype_handlers[Buffer] = concrete


_let_jax_take_buffers()
