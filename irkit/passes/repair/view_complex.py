"""Complex tensors in memory.

Form: `complex`, `real` and `imag`, which `--split-complex` leaves at arguments, results and kernels.
IREE: cannot load or store a complex number outside the CPU, and crashes on a `complex<f64>` that it has folded.
Instead: the same memory as reals, with a last axis of two.
"""

from __future__ import annotations

from irkit import hlo
from irkit.core import Replacement, pattern
from irkit.mlir import ir


@pattern("stablehlo.complex", "stablehlo.real", "stablehlo.imag")
def view_complex(op: ir.OpView) -> Replacement:
    """Takes complex tensors apart, and joins them, as pairs of reals."""
    from irkit.kernels import tensors
    from irkit.kernels.builder import Scalar, select
    from irkit.passes.repair._reinterpret import reinterpret

    name, operand, result = op.operation.name, op.operands[0], op.result.type
    if name != "stablehlo.complex" and hlo.dtype(operand).kind != "complex":
        return operand if name == "stablehlo.real" else hlo.full_like(operand, 0)
    shape = tensors.fixed_by(result, tensors.extents(operand))
    if 0 in result.shape:
        return tensors.empty(shape, result.element_type)
    if name != "stablehlo.complex":
        pairs, part = reinterpret(operand, [*shape, 2], result.element_type), int(name == "stablehlo.imag")
        return tensors.generate(shape, [result.element_type], lambda at: [tensors.extract(pairs, [*at, part])])[0]

    def either(parts: list[ir.Value], _: list[ir.Value]) -> list[ir.Value]:
        axis = {"dim": ir.IntegerAttr.get(ir.IntegerType.get_signless(64), result.rank)}
        last = Scalar(ir.Operation.create("linalg.index", [ir.IndexType.get()], attributes=axis).result)
        return [select(last == 0, *map(Scalar, parts)).value]

    inputs = [(part, tensors.loop_axes(result.rank)) for part in op.operands]
    (pairs,) = tensors.structured(inputs, [tensors.empty([*shape, 2], operand.type.element_type)], either)
    return reinterpret(pairs, shape, result.element_type)
