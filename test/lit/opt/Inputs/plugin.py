from dataclasses import dataclass
from typing import Literal

import irkit
from irkit import core, hlo
from irkit.mlir import ir, stablehlo


@irkit.pattern("stablehlo.negate")
def scale(op, factor: float = -1.0, loudly: bool = False):
    """Turns a negation into a product."""
    if loudly:
        core.warn(op, f"is scaled by {factor}")
    return stablehlo.multiply(op.operand, hlo.full_like(op.operand, factor))


@dataclass(frozen=True)
class Stamp(irkit.Pass):
    """Appends to an attribute of the module."""

    name = "stamp"

    text: str
    times: int = 1
    case: Literal["lower", "upper"] = "lower"

    def apply(self, module):
        attributes = module.operation.attributes
        before = attributes["test.stamp"].value if "test.stamp" in attributes else ""
        attributes["test.stamp"] = ir.StringAttr.get(before + getattr(self.text, self.case)() * self.times)


@irkit.pattern("stablehlo.negate")
def wrong_type(op):
    return hlo.constant(1, "i32")


@irkit.pattern("stablehlo.negate")
def buggy(op):
    return 1 / 0
