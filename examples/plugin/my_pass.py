import irkit
from irkit.mlir import ir, stablehlo


@irkit.pattern("chlo.square")
def expand_square(op: ir.OpView) -> ir.Value:
    """Writes a square as a product."""
    return stablehlo.multiply(op.operand, op.operand)
