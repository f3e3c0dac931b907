"""Inlines a dispatch of one of irkit's kernels, so that a loop may sort, scatter, transform and solve."""

from __future__ import annotations

import math

from irkit import mlir
from irkit.iree_ops.scalars import emit, lift
from irkit.kernels.builder import View
from irkit.kernels.fusion.arrays import Tensor
from irkit.kernels.fusion.frame import Frame
from irkit.mlir import ir


def executable_of(op: ir.Operation) -> ir.Operation | None:
    return mlir.lookup(op, op.attributes["entry_points"][0].value[0])


def workgroups(op: ir.Operation) -> int | None:
    """How many a dispatch launches; None unless it is of a kernel that takes nothing but tensors."""
    count, *operands = op.operands
    constant, executable = mlir.producer(count, "arith.constant"), executable_of(op)
    if constant is None or executable is None or executable.name != "stream.executable":
        return None
    return (
        constant.attributes["value"].value if all(isinstance(x.type, ir.RankedTensorType) for x in operands) else None
    )


def inline(frame: Frame, op: ir.Operation) -> list[Tensor]:
    operands, ties = list(op.operands)[1:], [tie.value for tie in op.attributes["tied_operands"]]
    results = [
        frame.place_for(result) if tie < 0 else frame.claim(operands[tie], result)
        for tie, result in zip(ties, op.results, strict=True)
    ]
    bindings = [results[ties.index(i)] if i in ties else frame.dense(frame[x]) for i, x in enumerate(operands)]
    bindings += [result for tie, result in zip(ties, results, strict=True) if tie < 0]

    executable, count = executable_of(op), workgroups(op)
    assert executable is not None and count is not None
    function = mlir.walk(executable, "func.func")[0].clone(ip=False).operation
    for workgroup in frame.k.range(count):
        for subspan in mlir.walk(function, "stream.binding.subspan"):
            view = bindings[ir.BlockArgument(subspan.operands[0]).arg_number]
            subspan.result.replace_all_uses_with(_as_memref(view, subspan.result.type))
            subspan.erase()
        for query in mlir.walk(function, "stream.dispatch.workgroup.id"):
            query.result.replace_all_uses_with(lift(0 if query.attributes["dimension"].value else workgroup).value)
            query.erase()
        for inner in list(function.regions[0].blocks[0].operations)[:-1]:
            ir.InsertionPoint.current.insert(inner.detach_from_parent())
    function.erase()
    return [Tensor.of(result) for result in results]


def _as_memref(view: View, wanted: ir.Type) -> ir.Value:
    whole = view.buffer.memref
    assert whole is not None
    if whole.type == wanted:
        return whole
    return emit(
        "memref.subview",
        wanted,
        whole,
        lift(view.offset * view.buffer.width).value,
        static_offsets=ir.DenseI64ArrayAttr.get([ir.ShapedType.get_dynamic_stride_or_offset()]),
        static_sizes=ir.DenseI64ArrayAttr.get([math.prod(wanted.shape)]),
        static_strides=ir.DenseI64ArrayAttr.get([1]),
        operandSegmentSizes=ir.DenseI32ArrayAttr.get([1, 1, 0, 0]),
    )


def binds_as_declared(op: ir.Operation) -> bool:
    """Whether the kernel reads each tensor as the elements that it has. Some unpack one as words."""
    executable = executable_of(op)
    assert executable is not None
    ties = [tie.value for tie in op.attributes["tied_operands"]]
    tensors = [*list(op.operands)[1:], *(result for tie, result in zip(ties, op.results, strict=True) if tie < 0)]
    for subspan in mlir.walk(executable, "stream.binding.subspan"):
        element = tensors[ir.BlockArgument(subspan.operands[0]).arg_number].type.element_type
        part = element.element_type if isinstance(element, ir.ComplexType) else element
        if not subspan.result.type.has_static_shape or str(subspan.result.type.element_type) != (
            str(part) if part.width > 1 else "i8"
        ):
            return False
    return True
