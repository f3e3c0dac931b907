"""The one table of old names: the import paths and flags that a release had, and that still work."""

from __future__ import annotations

import dataclasses
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable

# For each package, the passes that had a file in it. The class was called `foo_bar` or `FooBar`.
_HOMES = {
    "irkit.passes": "check-program demote-f64 fix-platform remove-sharding",
    "irkit.passes.tune": "hoist-invariants unroll-loops",
    "irkit.passes.repair": """
        accumulate-wide add-bool clamp-indices compare-nan donate-safely dynamic-barrier dynamic-broadcast
        dynamic-concatenate dynamic-convolution dynamic-dot dynamic-gather dynamic-pad dynamic-precision dynamic-reduce
        dynamic-reshape dynamic-slice dynamic-unsigned empty-product expand-atan2 expand-batch-norm-grad expand-cbrt
        expand-chlo expand-convert expand-exponential expand-fft expand-integer expand-power expand-quantized
        expand-remainder expand-rng expand-trigonometry extend-unsigned fence-parts flatten-tuples fold-f64-constants
        host-control-flow host-shapes inline-calls isolate-constant-factor isolate-element isolate-strided
        limit-bindings lower-reduce-window lower-scatter lower-select-and-scatter lower-sort lower-update
        promote-reduce protect-arguments reinterpret-bitcast reverse-unsigned round-bf16 saturate-convert
        separate-generated shape-assertion size-unsigned split-complex split-int64 split-long-sum trim-convolution
        view-complex widen-bool widen-carried widen-types
    """,
}
_PATHS = {f"{home}.{name.replace('-', '_')}": name for home, names in _HOMES.items() for name in names.split()}

RETIRED: dict[str, str | None] = {
    **dict.fromkeys(["dynamic-unsigned", "extend-unsigned", "reverse-unsigned", "size-unsigned"], "make-signless"),
    "dynamic-reduce": None,
    "expand-batch-norm-grad": "expand-batch-norm",
    "fence-parts": "host-control-flow",
    "protect-arguments": "own-buffers",
    "separate-generated": "own-buffers",
}
"""Each pass that is merged or gone, with the pass that does its work now; None if none has to."""


@dataclasses.dataclass(frozen=True)
class _Finder:
    find_pass: Callable[[str], Any]

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        known = name in _PATHS or name in _HOMES
        return ModuleSpec(name, self, is_package=name in _HOMES) if known else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if name := _PATHS.get(module.__name__):
            for spelling in (name.replace("-", "_"), name.title().replace("-", "")):
                setattr(module, spelling, self.find_pass(name))


def install(find_pass: Callable[[str], Any]) -> None:
    """Makes the old paths importable. Python asks here only for a module that has no file."""
    sys.meta_path.append(_Finder(find_pass))
