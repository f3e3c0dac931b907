"""Complex tensors in memory.

Form: `complex`, `real` and `imag`, which `--split-complex` leaves at arguments, results and kernels.
IREE: cannot load or store a complex number outside the CPU, and there vectorises nothing that is fused with one.
Instead: the same memory as reals with a last axis of two; on the CPU, kernels that shuffle whole vectors.
"""

from __future__ import annotations

from irkit import hlo, mlir
from irkit.analysis import traits
from irkit.core import Replacement, Survey, erase_unused, module_pass, rewrite_each
from irkit.iree_ops.halves import half, join_halves
from irkit.kernels import complex_parts
from irkit.mlir import ir
from irkit.targets import capabilities

_PARTS = {"stablehlo.real": "real", "stablehlo.imag": "imag"}


@module_pass("stablehlo.complex", *_PARTS, targets=("cpu",))
def view_complex(module: ir.Module, survey: Survey) -> None:
    """Takes complex tensors apart, and joins them, with no complex op left for IREE."""
    # A kernel that joins may read complex operands itself, and leave the ops that took them apart unused.
    rewrite_each(survey.ops("stablehlo.complex"), _view)
    erase_unused(module, traits.ELEMENTWISE | {"stablehlo.map"})
    rewrite_each(mlir.walk(module, *_PARTS), _view)


def _view(op: ir.OpView) -> Replacement:

    part, operand, result = _PARTS.get(op.operation.name), op.operands[0], op.result.type
    if part and hlo.dtype(operand).kind != "complex":
        return operand if part == "real" else hlo.full_like(operand, 0)
    if not capabilities().is_cpu or not result.rank or not mlir.is_used(op.result):
        if not part:
            return join_halves(list(op.operands), result)
        return hlo.cast(half(operand, int(part == "imag"), result.element_type), result)
    if not part:
        return hlo.cast(complex_parts.join(op.operation), result)
    # One pass over the memory serves this op and those after it in its block.
    users = [use.owner.operation for use in operand.uses]
    readers = [user for user in users if user.name in _PARTS and user.block == op.operation.block]
    wanted = sorted({_PARTS[reader.name] for reader in readers})
    values = dict(zip(wanted, complex_parts.take_apart(operand, wanted), strict=True))
    for reader in readers:
        reader.result.replace_all_uses_with(hlo.cast(values[_PARTS[reader.name]], reader.result.type))
    return hlo.cast(values[part], result)
