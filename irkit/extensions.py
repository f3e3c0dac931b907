"""What users have registered. The cache looks here to know whether irkit's own code alone decides a result."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from irkit.errors import UsageError

Lowering = TypeVar("Lowering", bound=Callable[..., Any])

LOWERINGS: dict[str, Callable[..., Any]] = {}
"""Users' lowerings, by the target of the custom call."""

compile: Callable[..., dict[str, Any]]
"""`irkit.compile`, which the package lends to the runtime's client: the runtime itself imports no compiler."""


def lowering(*targets: str) -> Callable[[Lowering], Lowering]:
    """Registers a function as the lowering of the custom calls with these targets, in place of any other.

    The function takes the `CustomCall`, builds ops, and returns a value for each result, or None to leave the call
    alone. The calls that it builds are lowered in turn. To refuse a call, it raises `IrkitError`.
    """
    if not targets or not all(isinstance(target, str) and target for target in targets):
        raise UsageError("@irkit.lowering takes the targets of the calls, as in @irkit.lowering('my_target')")

    def register(function: Lowering) -> Lowering:
        LOWERINGS.update(dict.fromkeys(targets, function))
        return function

    return register
