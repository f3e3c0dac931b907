"""IREE's ops for the memory under a tensor. They know signless integers only."""

from __future__ import annotations

from collections.abc import Sequence

from irkit import hlo
from irkit.iree_ops.tensors import dims, dynamic, opaque, plane_types, signless
from irkit.kernels.builder.kernel import copied
from irkit.mlir import ir


def keep_alive(tensors: Sequence[ir.Value]) -> None:
    """A use that IREE cannot remove. It updates a tensor in place, whoever owns it, unless a use follows."""
    for tensor in map(signless, tensors):
        ir.Operation.create("util.optimization_barrier", [tensor.type], [tensor])


def fresh_copy(tensor: ir.Value) -> ir.Value:
    """A copy that is made on each call. IREE would make that of a constant once, and copy it again at each update."""
    return copied(opaque(signless(tensor)))


def export_view(tensor: ir.Value) -> ir.Value:
    """A counted reference to the tensor's memory, once that is computed."""
    tensor = signless(tensor)
    sizes = dynamic(dims(tensor))
    attributes = {"source_encoding": ir.TypeAttr.get(tensor.type)}
    return ir.Operation.create(
        "hal.tensor.export", [ir.Type.parse("!hal.buffer_view")], [tensor, *sizes], attributes
    ).result


def import_view(view: ir.Value, of: ir.Type, *, consume: bool = False) -> ir.Value:
    """With `consume`, nothing else will read the memory, so IREE may update it."""
    index, element = ir.IndexType.get(), of.element_type
    plain = ir.RankedTensorType.get(of.shape, *plane_types(element)) if isinstance(element, ir.IntegerType) else of
    sizes = [
        ir.Operation.create("hal.buffer_view.dim", [index], [view], {"index": ir.IntegerAttr.get(index, axis)}).result
        for axis in range(of.rank)
        if of.is_dynamic_dim(axis)
    ]
    attributes = {
        "target_encoding": ir.TypeAttr.get(plain),
        "operandSegmentSizes": ir.DenseI32ArrayAttr.get([1, len(sizes), 0, 0]),
        **({"consume": ir.UnitAttr.get()} if consume else {}),
    }
    tensor = ir.Operation.create("hal.tensor.import", [plain], [view, *sizes], attributes).result
    return tensor if plain == of else hlo.bitcast(tensor, of.element_type)
