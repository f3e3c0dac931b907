"""Complex tensors in memory.

Form: `complex`, `real` and `imag`, which `--split-complex` leaves at arguments, results and kernels.
IREE: cannot load or store a complex number outside the CPU, and there vectorises nothing that is fused with one.
Instead: the same memory as reals with a last axis of two; on the CPU, kernels that shuffle whole vectors.
"""

from __future__ import annotations

from dataclasses import dataclass

from irkit import hlo, mlir
from irkit.core import Pattern, Replacement, Survey, rewrite_each
from irkit.hlo.scalar_map import as_type
from irkit.mlir import ir
from irkit.targets import capabilities_of, targeting

_PARTS = {"stablehlo.real": "real", "stablehlo.imag": "imag"}


@dataclass(frozen=True)
class ViewComplex(Pattern):
    """Takes complex tensors apart, and joins them, with no complex op left for IREE."""

    name = "view-complex"
    ops = ("stablehlo.complex", *_PARTS)

    targets: tuple[str, ...] = ("cpu",)

    def apply_surveyed(self, module: ir.Module, survey: Survey) -> bool:
        # A kernel that joins may read complex operands itself, and leave the ops that took them apart unused.
        rewrite_each(survey.ops("stablehlo.complex"), self.rewrite)
        _erase_dead(module)
        rewrite_each(mlir.walk(module, *_PARTS), self.rewrite)
        return True

    def rewrite(self, op: ir.OpView) -> Replacement:
        from irkit.iree_ops.reinterpret import half, join_halves
        from irkit.kernels import complex_parts

        part, operand, result = _PARTS.get(op.operation.name), op.operands[0], op.result.type
        if part and hlo.dtype(operand).kind != "complex":
            return operand if part == "real" else hlo.full_like(operand, 0)
        if not capabilities_of(self.targets).is_cpu or not result.rank or not any(True for _ in op.result.uses):
            if not part:
                return join_halves(list(op.operands), result)
            return as_type(half(operand, int(part == "imag"), result.element_type), result)
        with targeting(self.targets):
            if not part:
                return as_type(complex_parts.join(op.operation), result)
            # One pass over the memory serves this op and those after it in its block.
            users = [use.owner.operation for use in operand.uses]
            readers = [user for user in users if user.name in _PARTS and user.block == op.operation.block]
            wanted = sorted({_PARTS[reader.name] for reader in readers})
            values = dict(zip(wanted, complex_parts.take_apart(operand, wanted), strict=True))
        for reader in readers:
            reader.result.replace_all_uses_with(as_type(values[_PARTS[reader.name]], reader.result.type))
        return as_type(values[part], result)


def _erase_dead(module: ir.Module) -> None:
    from irkit.kernels import elementwise

    ops = [op for op in mlir.walk(module) if op.name == "stablehlo.map" or elementwise.supports(op)]
    for op in reversed([op for op in ops if op.parent.name != "stablehlo.map"]):
        if not any(True for _ in op.result.uses):
            op.erase()
