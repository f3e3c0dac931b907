"""IREE's ops for the memory under a tensor. They know signless integers only."""

from __future__ import annotations

from collections.abc import Sequence

from irkit import hlo
from irkit.mlir import ir


def signless_type(of: ir.Type) -> ir.Type:
    element = of.element_type
    return (
        ir.RankedTensorType.get(of.shape, ir.IntegerType.get_signless(element.width))
        if isinstance(element, ir.IntegerType)
        else of
    )


def signless(tensor: ir.Value) -> ir.Value:
    wanted = signless_type(tensor.type)
    return tensor if wanted == tensor.type else hlo.bitcast(tensor, wanted.element_type)


def keep_alive(tensors: Sequence[ir.Value]) -> None:
    """A use that IREE cannot remove. It updates a tensor in place, whoever owns it, unless a use follows."""
    if tensors := [signless(tensor) for tensor in tensors]:
        ir.Operation.create("util.optimization_barrier", [tensor.type for tensor in tensors], tensors)


def opaque(tensor: ir.Value) -> ir.Value:
    """The same tensor, whose origin IREE cannot see."""
    plain = signless(tensor)
    result = ir.Operation.create("util.optimization_barrier", [plain.type], [plain]).result
    return result if result.type == tensor.type else hlo.bitcast(result, tensor.type.element_type)


def fresh_copy(tensor: ir.Value) -> ir.Value:
    """A copy that is made on each call. IREE would make that of a constant once, and copy it again at each update."""
    from irkit.kernels.builder.kernel import copied

    return copied(opaque(signless(tensor)))


def _dynamic_axes(of: ir.Type) -> list[int]:
    return [axis for axis in range(of.rank) if of.is_dynamic_dim(axis)]


def export_view(tensor: ir.Value) -> ir.Value:
    """A counted reference to the tensor's memory, once that is computed."""
    tensor, index = signless(tensor), ir.IndexType.get()
    axes = (
        ir.Operation.create("arith.constant", [index], [], {"value": ir.IntegerAttr.get(index, a)})
        for a in _dynamic_axes(tensor.type)
    )
    sizes = [ir.Operation.create("tensor.dim", [index], [tensor, axis.result]).result for axis in axes]
    attributes = {"source_encoding": ir.TypeAttr.get(tensor.type)}
    return ir.Operation.create(
        "hal.tensor.export", [ir.Type.parse("!hal.buffer_view")], [tensor, *sizes], attributes
    ).result


def import_view(view: ir.Value, of: ir.Type, *, consume: bool = False) -> ir.Value:
    """With `consume`, nothing else will read the memory, so IREE may update it."""
    index, plain = ir.IndexType.get(), signless_type(of)
    sizes = [
        ir.Operation.create("hal.buffer_view.dim", [index], [view], {"index": ir.IntegerAttr.get(index, axis)}).result
        for axis in _dynamic_axes(of)
    ]
    attributes = {
        "target_encoding": ir.TypeAttr.get(plain),
        "operandSegmentSizes": ir.DenseI32ArrayAttr.get([1, len(sizes), 0, 0]),
        **({"consume": ir.UnitAttr.get()} if consume else {}),
    }
    tensor = ir.Operation.create("hal.tensor.import", [plain], [view, *sizes], attributes).result
    return tensor if plain == of else hlo.bitcast(tensor, of.element_type)
