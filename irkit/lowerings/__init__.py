"""What each custom call means, and how to carry it out on IREE or on another platform."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from irkit import extensions
from irkit.core import Replacement
from irkit.errors import did_you_mean
from irkit.lowerings import linalg, threefry
from irkit.lowerings.site import Site, target_of
from irkit.mlir import ir

__all__ = ["lower"]

Lowering: TypeAlias = "Callable[[Site, str], Sequence[ir.Value] | None]"

_THREEFRY = [f"{prefix}_threefry2x32{suffix}" for prefix in ("cu", "hip") for suffix in ("", "_ffi")]
LOWERINGS: dict[str, Lowering] = dict.fromkeys(linalg.BY_TARGET, linalg.lower) | dict.fromkeys(
    _THREEFRY, threefry.lower
)


def lower(op: ir.OpView, to: str) -> Replacement:
    target = target_of(op)
    if target in LOWERINGS:
        return LOWERINGS[target](Site(op), to)
    if to != "iree":
        return None
    raise Site(op).refuse(f"has no lowering{did_you_mean(target, [*LOWERINGS, *extensions.LOWERINGS])}")
