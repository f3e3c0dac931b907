"""Large matrix products and convolutions, on a CPU. IREE's own code for them takes about twice as long as XLA's."""

from __future__ import annotations

import functools
from dataclasses import dataclass

from irkit import hlo
from irkit.core import Replacement, Survey
from irkit.mlir import ir, stablehlo
from irkit.passes.repair._kernel import ToKernel
from irkit.targets import all_cpu

_FEWEST_PRODUCTS = 1 << 14


@dataclass(frozen=True)
class TileContractions(ToKernel):
    """Computes products and convolutions of a known shape in tiles that fill the CPU's vector registers."""

    name = "tile-contractions"
    ops = ("stablehlo.dot_general", "stablehlo.convolution")

    targets: tuple[str, ...] = ("cpu",)

    def needed(self, survey: Survey) -> bool:
        return all_cpu(self.targets) and super().needed(survey)

    def rewrite(self, op: ir.OpView) -> Replacement:
        from irkit.kernels import contraction, matmul
        from irkit.kernels.elementwise import widened
        from irkit.kernels.fusion.limits import is_plain

        values = (*op.operands, op.result)
        if (contraction.count_products(op.operation) or 0) < _FEWEST_PRODUCTS or not all(map(is_plain, values)):
            return None
        lhs, rhs = op.operands
        result = hlo.tensor_type(op.result.type.shape, widened(hlo.dtype(op.result)).mlir)
        if op.operation.name == "stablehlo.dot_general":
            numbers = stablehlo.DotDimensionNumbers(op.dot_dimension_numbers)
            name, plan = "matmul", functools.partial(contraction.of_dot, numbers)
        else:
            if any(map(any, padding := contraction.image_padding(op.operation))):
                lhs = stablehlo.pad(lhs, hlo.constant(0, lhs.type.element_type), *padding)
            name, plan = "convolution", functools.partial(contraction.of_convolution, op.operation)
        return hlo.convert(matmul.compute(name, plan, lhs, rhs, result), op.result.type.element_type)
