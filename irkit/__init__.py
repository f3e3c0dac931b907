"""MLIR passes that take a StableHLO program to any consumer."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from irkit.core import Pass, Pattern, Pipeline, Upstream, pattern, refuse
    from irkit.errors import IrkitError, IrkitWarning
    from irkit.loader import load
    from irkit.pipeline import Artifact, compile

__version__ = "0.1.0"

__all__ = [
    "Artifact",
    "IrkitError",
    "IrkitWarning",
    "Pass",
    "Pattern",
    "Pipeline",
    "Upstream",
    "compile",
    "load",
    "pattern",
    "refuse",
]

# Names load on first use: a cache hit, a compile worker and the runtime never pay for importing jaxlib.
_HOMES = {
    "irkit.core": ("Pass", "Pattern", "Pipeline", "Upstream", "pattern", "refuse"),
    "irkit.errors": ("IrkitError", "IrkitWarning"),
    "irkit.loader": ("load",),
    "irkit.pipeline": ("Artifact", "compile"),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(importlib.import_module(home), name)
            return globals()[name]
    raise AttributeError(f"module 'irkit' has no attribute '{name}'")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
