"""Applies the lowerings that users have registered."""

from __future__ import annotations

import traceback
from collections.abc import Iterable

from irkit import extensions
from irkit.core import Replacement, diagnose
from irkit.errors import Diagnostic, IrkitError, Position, Refusal, shorten
from irkit.lowerings.site import Site, target_of
from irkit.mlir import ir


def lower(op: ir.OpView) -> Replacement:
    if (function := extensions.LOWERINGS.get(target_of(op))) is None:
        return None
    site = Site(op)
    try:
        made = function(site.call)
    except Exception as error:
        raise _blame(op, function, error) from error
    if made is None:
        return None
    values = list(
        made.results if isinstance(made, ir.OpView | ir.Operation) else made if isinstance(made, Iterable) else [made]
    )
    if strays := [type(value).__name__ for value in values if not isinstance(value, ir.Value)]:
        raise site.refuse(f"has a lowering that gives a {strays[0]}, not an ir.Value")
    return site.replacement(values)


def _blame(op: ir.OpView, function: object, error: Exception) -> IrkitError:
    """An `IrkitError` is the lowering's way to refuse. Anything else is its own fault, at a line of its file."""
    if isinstance(error, Refusal):
        return error
    if isinstance(error, IrkitError):
        return Refusal(*(diagnose(op, f"cannot be lowered: {d.message}") for d in error.diagnostics))
    file = getattr(getattr(function, "__code__", None), "co_filename", None)
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    position = Position(frames[-1].filename, frames[-1].lineno or 0) if frames else None
    return IrkitError(
        Diagnostic(shorten(f"{type(error).__name__}: {error}"), position), diagnose(op, "was being lowered", "note")
    )
