"""The order of the repairs of shapes, indexing and memory."""

from __future__ import annotations

from collections.abc import Sequence

from irkit.core import Pass
from irkit.passes.repair.clamp_indices import clamp_indices
from irkit.passes.repair.donate_safely import DonateSafely
from irkit.passes.repair.fence_parts import FenceParts
from irkit.passes.repair.host_control_flow import host_control_flow
from irkit.passes.repair.inline_calls import InlineCalls
from irkit.passes.repair.isolate_element import isolate_element
from irkit.passes.repair.lower_reduce_window import LowerReduceWindow
from irkit.passes.repair.lower_scatter import LowerScatter
from irkit.passes.repair.lower_select_and_scatter import LowerSelectAndScatter
from irkit.passes.repair.lower_sort import LowerSort
from irkit.passes.repair.lower_update import LowerUpdate
from irkit.passes.repair.protect_arguments import ProtectArguments
from irkit.passes.tune.choose_flags import ChooseFlags
from irkit.passes.tune.fuse_small_work import FuseSmallWork
from irkit.passes.tune.hoist_invariants import hoist_invariants
from irkit.passes.tune.tile_contractions import TileContractions
from irkit.passes.tune.unroll_loops import unroll_loops
from irkit.targets import Target


def before_lowering(targets: Sequence[Target]) -> list[Pass]:
    return [InlineCalls(), DonateSafely()]


def after_lowering() -> list[Pass]:
    return [unroll_loops(), hoist_invariants()]


def repairs(targets: Sequence[Target]) -> list[Pass]:
    names = tuple(target.name for target in targets)
    return [
        clamp_indices(),
        LowerScatter(names),
        LowerSort(names),
        LowerReduceWindow(names),
        LowerSelectAndScatter(names),
    ]


def last(targets: Sequence[Target]) -> list[Pass]:
    names = tuple(target.name for target in targets)
    return [FuseSmallWork(names), TileContractions(names), LowerUpdate(names)]


def very_last(targets: Sequence[Target]) -> list[Pass]:
    return [
        isolate_element(),
        FenceParts(),
        host_control_flow(),
        ProtectArguments(),
        ChooseFlags(tuple(t.name for t in targets)),
    ]
