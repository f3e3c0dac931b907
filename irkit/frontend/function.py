"""A function as `irkit.jit` was given it: which arguments are static or donated, and how a call is taken apart."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import jax

from irkit import flags
from irkit.errors import IrkitError, UsageError
from irkit.frontend.leaves import UNDER_TRANSFORMATION, Leaf, to_buffer, to_jax
from irkit.runtime import Buffer, Client

flatten = jax.tree_util.default_registry.flatten


class Selection(NamedTuple):
    """Some of a function's parameters, each by its position and by its name where it has both."""

    numbers: frozenset[int]
    names: frozenset[str]

    @staticmethod
    def of(function: Callable[..., Any], kind: str, numbers: Any, names: Any) -> Selection:
        by_number = {numbers} if isinstance(numbers, int) else set(numbers or ())
        by_name = {names} if isinstance(names, str) else set(names or ())
        if not all(isinstance(n, int) for n in by_number) or not all(isinstance(n, str) for n in by_name):
            raise UsageError(f"{kind}_argnums takes integers, and {kind}_argnames takes strings")
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except (TypeError, ValueError):
            return Selection(frozenset(by_number), frozenset(by_name))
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
        return Selection(frozenset(by_number), frozenset(by_name))

    def places(self, count: int) -> tuple[int, ...]:
        """The positions among `count` arguments, in order."""
        return _places(self.numbers, count)


@functools.lru_cache(maxsize=256)
def _places(numbers: frozenset[int], count: int) -> tuple[int, ...]:
    return tuple(sorted({number % count for number in numbers if -count <= number < count}))


class Call(NamedTuple):
    """The arguments of one call, taken apart."""

    leaves: list[Any]
    tree: Any
    """Of `(args, kwargs)`, with None for each static argument."""
    static: tuple[tuple[int | str, type, Hashable], ...]


class Function:
    def __init__(
        self,
        python: Callable[..., Any],
        static: Selection,
        donated: Selection,
        target: str,
        options: flags.Options,
        driver: str | None,
    ) -> None:
        if both := {*static.numbers, *static.names} & {*donated.numbers, *donated.names}:
            raise UsageError(f"the argument {min(both, key=str)!r} cannot be both static and donated")
        self._python, self._static, self._donated = python, static, donated
        self.target, self.options, self._driver = target, options, driver
        self.donates = bool(donated.numbers or donated.names)
        self.name = getattr(getattr(python, "func", python), "__name__", type(python).__name__)

    @functools.cached_property
    def client(self) -> Client:
        return Client(self.target, driver=self._driver)

    def split(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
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
        leaves, tree = flatten((args, kwargs))
        return Call(leaves, tree, tuple(static))

    def _static_entry(self, place: int | str, value: Any) -> tuple[int | str, type, Hashable]:
        try:
            hash(value)
        except TypeError:
            if isinstance(value, jax.core.Tracer):
                raise IrkitError(f"the static argument {place!r} of {self.name} {UNDER_TRANSFORMATION}") from None
            kind = type(value).__name__
            raise UsageError(f"the static argument {place!r} of {self.name} is an unhashable {kind}") from None
        return place, type(value), value

    def apply(self, call: Call, leaves: Sequence[Any]) -> Any:
        """Calls the Python function, with these leaves in the place of the call's own."""
        args, kwargs = call.tree.unflatten(leaves)
        static = {place: value for place, _, value in call.static}
        return self._python(
            *(static.get(i, value) for i, value in enumerate(args)),
            **{name: static.get(name, value) for name, value in kwargs.items()},
        )

    def apply_eagerly(self, call: Call) -> Any:
        """Op by op, on JAX's own backend."""
        return self.apply(call, list(map(to_jax, call.leaves)))

    def buffers(self, call: Call) -> list[Buffer]:
        buffers: list[Buffer] = []
        device = self.client.devices[0]
        try:
            for value in call.leaves:
                buffers.append(made := to_buffer(value, device))
                if made is not value and not self.donates:
                    made._share()
        except IrkitError as error:
            raise self.blame(call, len(buffers), error.diagnostics[0].message) from None
        return buffers

    def types(self, call: Call) -> list[Leaf]:
        types: list[Leaf] = []
        try:
            for value in call.leaves:
                types.append(Leaf.of(value))
        except IrkitError as error:
            raise self.blame(call, len(types), error.diagnostics[0].message) from None
        return types

    def donated_leaves(self, call: Call) -> list[int]:
        args, kwargs = call.tree.children()
        places = self._donated.places(len(args.children()))
        marks = [
            *((i in places, tree) for i, tree in enumerate(args.children())),
            *zip((name in self._donated.names for name in kwargs.node_data()[1]), kwargs.children(), strict=True),
        ]
        each_leaf = [donated for donated, tree in marks for _ in range(tree.num_leaves)]
        return [index for index, donated in enumerate(each_leaf) if donated]

    def blame(self, call: Call, index: int, message: str) -> IrkitError:
        return IrkitError(f"the argument {self.leaf_names(call)[index]} of {self.name} {message}")

    def leaf_names(self, call: Call) -> list[str]:
        try:
            parameters = inspect.signature(self._python).parameters.values()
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
