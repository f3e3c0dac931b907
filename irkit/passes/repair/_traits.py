"""Questions about a pass's `targets` option."""

from __future__ import annotations

from collections.abc import Iterable

SPIRV = ("vulkan", "metal")


def any_of(targets: Iterable[str], *kinds: str) -> bool:
    return any(target.partition(":")[0] in kinds for target in targets)
