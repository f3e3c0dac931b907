"""The order of the repairs of types and arithmetic."""

from __future__ import annotations

from collections.abc import Sequence

from irkit.core import Pass
from irkit.passes.demote_f64 import DemoteF64
from irkit.passes.repair.accumulate_wide import AccumulateWide
from irkit.passes.repair.add_bool import AddBool
from irkit.passes.repair.compare_nan import CompareNan
from irkit.passes.repair.empty_product import empty_product
from irkit.passes.repair.expand_atan2 import ExpandAtan2
from irkit.passes.repair.expand_batch_norm_grad import expand_batch_norm_grad
from irkit.passes.repair.expand_cbrt import ExpandCbrt
from irkit.passes.repair.expand_chlo import ExpandChlo
from irkit.passes.repair.expand_convert import ExpandConvert
from irkit.passes.repair.expand_exponential import ExpandExponential
from irkit.passes.repair.expand_fft import ExpandFft
from irkit.passes.repair.expand_integer import ExpandInteger
from irkit.passes.repair.expand_power import ExpandPower
from irkit.passes.repair.expand_quantized import ExpandQuantized
from irkit.passes.repair.expand_remainder import ExpandRemainder
from irkit.passes.repair.expand_rng import ExpandRng
from irkit.passes.repair.expand_trigonometry import ExpandTrigonometry
from irkit.passes.repair.extend_unsigned import extend_unsigned
from irkit.passes.repair.flatten_tuples import FlattenTuples
from irkit.passes.repair.fold_f64_constants import FoldF64Constants
from irkit.passes.repair.isolate_constant_factor import IsolateConstantFactor
from irkit.passes.repair.isolate_strided import IsolateStrided
from irkit.passes.repair.promote_reduce import promote_reduce
from irkit.passes.repair.reinterpret_bitcast import reinterpret_bitcast
from irkit.passes.repair.reverse_unsigned import reverse_unsigned
from irkit.passes.repair.round_bf16 import RoundBf16
from irkit.passes.repair.saturate_convert import SaturateConvert
from irkit.passes.repair.size_unsigned import size_unsigned
from irkit.passes.repair.split_complex import SplitComplex
from irkit.passes.repair.split_int64 import SplitInt64
from irkit.passes.repair.trim_convolution import trim_convolution
from irkit.passes.repair.view_complex import ViewComplex
from irkit.passes.repair.widen_bool import WidenBool
from irkit.passes.repair.widen_carried import WidenCarried
from irkit.passes.repair.widen_types import WidenTypes
from irkit.targets import Target


def before_lowering(targets: Sequence[Target], demote_f64: bool) -> list[Pass]:
    # IREE's own demotion does not reach into kernels, so they must be built for f32.
    return [FlattenTuples(), ExpandQuantized(), *([DemoteF64()] if demote_f64 else [])]


def before_indexing(targets: Sequence[Target]) -> list[Pass]:
    names = tuple(target.name for target in targets)
    return [
        FoldF64Constants(targets=names),
        ExpandChlo(),
        ExpandRng(targets=names),
        expand_batch_norm_grad(),
        promote_reduce(),
        SplitComplex(),
        # Its kernels take the parts as they are.
        ExpandFft(targets=names),
        empty_product(),
        trim_convolution(),
        AddBool(),
        AccumulateWide(),
        # The conversions that later passes make are in range.
        SaturateConvert(),
        WidenTypes(targets=names),
        RoundBf16(),
        ExpandInteger(targets=names),
        SplitInt64(targets=names),
        extend_unsigned(),
    ]


def repairs(targets: Sequence[Target]) -> list[Pass]:
    names = tuple(target.name for target in targets)
    return [
        ExpandExponential(targets=names),
        ExpandPower(),
        ExpandTrigonometry(),
        ExpandAtan2(),
        ExpandCbrt(),
        ExpandRemainder(),
        # Kernels copy these formulas, out of reach of the same pass among the last ones.
        ExpandConvert(targets=names),
    ]


def last(targets: Sequence[Target]) -> list[Pass]:
    """What must also hold for the ops that the other repairs make."""
    names = tuple(target.name for target in targets)
    return [
        ExpandConvert(targets=names),
        CompareNan(targets=names),
        IsolateStrided(),
        IsolateConstantFactor(targets=names),
        reverse_unsigned(),
        reinterpret_bitcast(),
        ViewComplex(targets=names),
        WidenBool(targets=names),
        size_unsigned(),
        WidenCarried(targets=names),
    ]
