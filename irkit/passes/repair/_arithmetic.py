"""The order of the repairs of types and arithmetic."""

from __future__ import annotations

from collections.abc import Sequence

from irkit.core import Pass
from irkit.passes.demote_f64 import DemoteF64
from irkit.passes.repair.expand_atan2 import ExpandAtan2
from irkit.passes.repair.expand_cbrt import ExpandCbrt
from irkit.passes.repair.expand_chlo import ExpandChlo
from irkit.passes.repair.expand_f64_math import ExpandF64Math
from irkit.passes.repair.expand_power import ExpandPower
from irkit.passes.repair.expand_remainder import ExpandRemainder
from irkit.passes.repair.expand_trigonometry import ExpandTrigonometry
from irkit.targets import Target


def before_lowering(targets: Sequence[Target], demote_f64: bool) -> list[Pass]:
    # IREE's own demotion does not reach into kernels, so they must be built for f32.
    return [DemoteF64()] if demote_f64 else []


def before_indexing(targets: Sequence[Target]) -> list[Pass]:
    return [ExpandChlo()]


def repairs(targets: Sequence[Target]) -> list[Pass]:
    return [ExpandF64Math(), ExpandPower(), ExpandTrigonometry(), ExpandAtan2(), ExpandCbrt(), ExpandRemainder()]
