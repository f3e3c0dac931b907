"""The order of the repairs of symbolic shapes."""

from __future__ import annotations

from collections.abc import Sequence

from irkit.core import Pass
from irkit.targets import Target


def before_lowering(targets: Sequence[Target]) -> list[Pass]:
    return []


def repairs(targets: Sequence[Target]) -> list[Pass]:
    return []
