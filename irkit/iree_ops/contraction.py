"""A sum of products as one `linalg.generic`, which IREE recognises as a matmul or a convolution."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from irkit import hlo
from irkit.iree_ops import tensors
from irkit.iree_ops.functions import maximum
from irkit.iree_ops.scalars import Index
from irkit.mlir import arith, integers, ir, stablehlo


class Factor(NamedTuple):
    value: ir.Value
    position: Callable[[Sequence[Any], Sequence[Any]], Sequence[Any]]
    """Of the element to take, from the position in the result and that among the terms."""


def contract(lhs: Factor, rhs: Factor, shape: Sequence[Index], summed: Sequence[Index], element: ir.Type) -> ir.Value:
    """Each element of a tensor of `shape` is a sum over all the positions in `summed`."""
    # A narrow float would be rounded at each step, and LLVM takes a minute over a matmul of narrow integers.
    is_float = isinstance(element, ir.FloatType)
    wide = element if element.width >= 32 else hlo.element_type("f32" if is_float else "i32")
    add, multiply = (arith.addf, arith.mulf) if is_float else (arith.addi, arith.muli)
    loops = tensors.loop_axes(len(shape) + len(summed))
    at, steps = loops[: len(shape)], loops[len(shape) :]
    # IREE fails to pack a factor of symbolic depth in the dispatch that computes and reshapes it.
    inputs = [
        (tensors.unfused(tensors.signless(hlo.convert(x.value, wide))), x.position(at, steps)) for x in (lhs, rhs)
    ]
    zeros = tensors.zeros(shape, inputs[0][0].type.element_type)
    (total,) = tensors.structured(inputs, [zeros], lambda x, so_far: [add(so_far[0], multiply(*x))], len(summed))
    # Fused with its users, the result would need a tile of symbolic size on the stack.
    return hlo.convert(hlo.bitcast(tensors.unfused(total), wide), element)


def convolve(op: ir.OpView, contraction: Callable[..., ir.Value] = contract) -> ir.Value:
    """A `convolution` or a `dynamic_conv` as a contraction of the padded input, with the features last."""
    axes, result = stablehlo.ConvDimensionNumbers(op.dimension_numbers), op.result.type
    rank = result.rank - 2
    padding = hlo.elements(op.operands[2]) if len(op.operands) > 2 else integers(op, "padding", [0, 0] * rank)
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

    # With groups, one more axis picks the group: of the output's features, and of the input's features or batch.
    def in_image(at: Sequence[Any], steps: Sequence[Any]) -> list[Any]:
        pixel = [i * s + tap * d for i, s, tap, d in zip(at[1:], strides, steps, dilations, strict=False)]
        group = at[rank + 1 : -1]
        return [*group, at[0], *pixel, steps[-1]] if batch_groups > 1 else [at[0], *pixel, *group, steps[-1]]

    grouped = shape if groups == 1 else [*shape[:-1], groups, outputs // groups]
    if groups > 1:
        image = tensors.reshape(
            image, [groups, shape[0], *sizes, inputs] if batch_groups > 1 else [batch, *sizes, groups, inputs]
        )
        kernel = tensors.reshape(kernel, [*window, inputs, *grouped[-2:]])
    factors = Factor(image, in_image), Factor(kernel, lambda at, steps: [*steps, *at[rank + 1 :]])
    value = contraction(*factors, grouped, [*window, inputs], result.element_type)
    value = hlo.cast(tensors.reshape(value, shape) if groups > 1 else value, wanted)
    return hlo.transpose(value, [order.index(axis) for axis in range(rank + 2)])
