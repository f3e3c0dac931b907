"""How a row of the vendors' tables describes a call. The decoder and the encoder read the same row."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from irkit.custom_call import CustomCall
from irkit.hlo import Size
from irkit.lowerings.forms import FORMS, Perform
from irkit.lowerings.operations import SIGNATURES, Operation, Results

LAPACK_TYPES = {"s": "f32", "d": "f64", "c": "complex<f32>", "z": "complex<f64>"}


class Choice(NamedTuple):
    """A field with a few values, each of which sets some options."""

    name: str
    cases: Mapping[Any, Mapping[str, Any]]
    dtype: Callable[[Any], Any] = bool

    def read(self, stored: Any) -> Mapping[str, Any] | None:
        return self.cases.get(int(stored)) if isinstance(stored, int | np.integer) else self.cases.get(str(stored))

    def write(self, options: Mapping[str, Any]) -> Any:
        return self.dtype(next(stored for stored, sets in self.cases.items() if sets.items() <= options.items()))


class Number(NamedTuple):
    """A field that is the integer option of the same name."""

    name: str

    def read(self, stored: Any) -> Mapping[str, Any] | None:
        return {self.name: int(stored)} if isinstance(stored, int | np.integer) else None

    def write(self, options: Mapping[str, Any]) -> Any:
        return np.int32(options[self.name])


def flag(name: str, option: str | None = None, dtype: Callable[[Any], Any] = bool) -> Choice:
    return Choice(name, {value: {option or name: value} for value in (False, True)}, dtype)


def letters(name: str, option: str, **cases: Any) -> Choice:
    """One of LAPACK's character arguments."""
    return Choice(name, {ord(letter): {option: value} for letter, value in cases.items()}, np.uint8)


class Scratch(NamedTuple):
    """A result that is the handler's workspace."""

    element: str
    shape: Callable[..., list[Size]]
    """A function of the `Operation`."""


@dataclass(frozen=True)
class Spelling:
    """One target of one vendor."""

    operation: str
    target: str
    operands: str
    """Operands of the operation. A legacy CPU call has fields and sizes among them."""
    results: str
    """Results of the operation or their `FORMS`; `spent` is the first operand, destroyed. The rest is workspace."""
    fields: tuple[Choice | Number, ...] = ()
    aliases: Mapping[int, int] = field(default_factory=lambda: {0: 0})
    platform: str = ""
    legacy: bool = False
    elements: tuple[str, ...] = tuple(LAPACK_TYPES.values())
    """The element types that it takes; empty for any."""
    order: str = "column"
    """How the handler reads a matrix: by `column` or `row`, or `logical` if XLA itself expands the call."""
    implied: Mapping[str, Any] = field(default_factory=dict)
    """Options for which it has no field."""
    hints: Mapping[str, Any] = field(default_factory=dict)
    """Fields that change no result."""
    scratch: Mapping[str, Scratch] = field(default_factory=dict)
    unpack: Callable[[bytes], Mapping[str, Any]] | None = None
    """Finds the fields in a `backend_config` of bytes."""
    recognizes: Callable[[CustomCall], bool] = lambda _: True
    """Tells apart the rows that share a target."""
    suits: Callable[[Operation], bool] = lambda _: True
    """Whether the encoder may choose it; it takes the first row that suits."""
    adapt: Callable[[Operation, Perform], Results] = lambda operation, write: write(operation)
    """Encodes an operation by way of one that the handler accepts."""

    def signature_of(self, result: str) -> str | None:
        """None for a workspace."""
        signature = SIGNATURES[self.operation]
        if result == "spent":
            return next(iter(signature.operands.values()))
        return FORMS[result].signature if result in FORMS else signature.results.get(result)

    def sources_of(self, result: str) -> tuple[str, ...]:
        if result in FORMS:
            return FORMS[result].sources
        return (result,) if result in SIGNATURES[self.operation].results else ()


def never(operation: Operation) -> bool:
    """For a row that is only decoded."""
    return False
