"""Convolution with a symbolic size.

Form: `dynamic_conv`, and `convolution` with a symbolic size.
IREE: rejects a symbolic spatial size or padding, and groups with any symbolic size.
Instead: the input is padded first, and the convolution is one `linalg.generic` with the features last.
"""

from __future__ import annotations

from irkit import hlo
from irkit.core import Replacement, pattern
from irkit.hlo.sizes import elements, has_dynamic_shapes
from irkit.mlir import integers, ir, stablehlo


@pattern("stablehlo.dynamic_conv", "stablehlo.convolution")
def dynamic_convolution(op: ir.OpView) -> Replacement:
    """Lowers a convolution with a symbolic size."""
    rank = op.result.type.rank - 2
    padding: list[hlo.Size]
    if isinstance(op, stablehlo.DynamicConvOp):
        padding = elements(op.operands[2])
    elif has_dynamic_shapes(op):
        padding = list(integers(op, "padding", [0, 0] * rank))
    else:
        return None
    from irkit.iree_ops import tensors
    from irkit.iree_ops.contraction import contract
    from irkit.kernels.builder import maximum

    axes, result = stablehlo.ConvDimensionNumbers(op.dimension_numbers), op.result.type
    strides, spacings, dilations = (
        integers(op, n, [1] * rank) for n in ("window_strides", "lhs_dilation", "rhs_dilation")
    )
    image = hlo.transpose(
        op.lhs, [axes.input_batch_dimension, *axes.input_spatial_dimensions, axes.input_feature_dimension]
    )
    edges = ([0, *amounts, 0] for amounts in (padding[::2], padding[1::2], [n - 1 for n in spacings]))
    image = hlo.pad(image, 0, *edges)
    features = [axes.kernel_input_feature_dimension, axes.kernel_output_feature_dimension]
    kernel = hlo.transpose(op.rhs, [*axes.kernel_spatial_dimensions, *features])
    if flipped := [axis for axis, flip in enumerate(integers(op, "window_reversal")) if flip]:
        kernel = stablehlo.reverse(kernel, flipped)

    (batch, *sizes, _), (*window, inputs, outputs) = tensors.dims(image), tensors.dims(kernel)
    counts = [
        maximum(n - ((w - 1) * dilation + 1) + stride, 0) // stride
        for n, w, dilation, stride in zip(sizes, window, dilations, strides, strict=True)
    ]
    order = [axes.output_batch_dimension, *axes.output_spatial_dimensions, axes.output_feature_dimension]
    wanted = ir.RankedTensorType.get([result.shape[axis] for axis in order], result.element_type)
    batch_groups, groups = op.batch_group_count.value, op.batch_group_count.value * op.feature_group_count.value
    shape = tensors.fixed_by(wanted, [batch // batch_groups, *counts, outputs])

    # With groups, one more loop picks the group: of the output's features, and of the input's features or batch.
    loop_shape = shape if groups == 1 else [*shape[:-1], groups, outputs // groups]
    loops = tensors.loop_axes(len(loop_shape) + rank + 1)
    group, feature = loops[rank + 1 : len(loop_shape) - 1], loops[len(loop_shape) - 1]
    *taps, channel = loops[len(loop_shape) :]
    pixel = [i * s + tap * d for i, s, tap, d in zip(loops[1:], strides, taps, dilations, strict=False)]
    position = [*group, loops[0], *pixel, channel] if batch_groups > 1 else [loops[0], *pixel, *group, channel]
    if groups > 1:
        image = tensors.reshape(
            image, [groups, shape[0], *sizes, inputs] if batch_groups > 1 else [batch, *sizes, groups, inputs]
        )
        kernel = tensors.reshape(kernel, [*window, inputs, *loop_shape[-2:]])
    value = contract(
        (image, position), (kernel, [*taps, channel, *group, feature]), loop_shape, result.element_type, rank + 1
    )
    value = tensors.reshape(value, shape) if groups > 1 else value
    value = hlo.cast(value, wanted)
    return hlo.transpose(value, [order.index(axis) for axis in range(rank + 2)])
