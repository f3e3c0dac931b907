"""The order of the repairs of symbolic shapes."""

from __future__ import annotations

from collections.abc import Sequence

from irkit.core import Pass
from irkit.passes.repair.dynamic_barrier import dynamic_barrier
from irkit.passes.repair.dynamic_broadcast import dynamic_broadcast
from irkit.passes.repair.dynamic_concatenate import dynamic_concatenate
from irkit.passes.repair.dynamic_convolution import dynamic_convolution
from irkit.passes.repair.dynamic_dot import dynamic_dot
from irkit.passes.repair.dynamic_gather import dynamic_gather
from irkit.passes.repair.dynamic_pad import dynamic_pad
from irkit.passes.repair.dynamic_precision import dynamic_precision
from irkit.passes.repair.dynamic_reduce import dynamic_reduce
from irkit.passes.repair.dynamic_reshape import dynamic_reshape
from irkit.passes.repair.dynamic_slice import dynamic_slice
from irkit.passes.repair.dynamic_unsigned import DynamicUnsigned
from irkit.passes.repair.host_shapes import HostShapes
from irkit.passes.repair.separate_generated import SeparateGenerated
from irkit.passes.repair.shape_assertion import shape_assertion
from irkit.targets import Target


def before_lowering(targets: Sequence[Target]) -> list[Pass]:
    return [shape_assertion()]


def repairs(targets: Sequence[Target]) -> list[Pass]:
    return [
        # It reads StableHLO, which the others replace.
        SeparateGenerated(),
        # A convolution pads its input.
        dynamic_convolution(),
        dynamic_pad(),
        dynamic_dot(),
        dynamic_gather(),
        dynamic_slice(),
        dynamic_reduce(),
        dynamic_barrier(),
        dynamic_precision(),
        DynamicUnsigned(),
        dynamic_broadcast(),
        dynamic_reshape(),
        # The repairs above read their sizes out of the ops that this one replaces.
        HostShapes(),
        dynamic_concatenate(),
    ]
