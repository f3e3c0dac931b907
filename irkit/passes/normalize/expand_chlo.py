"""CHLO's functions.

Form: any op of CHLO but `top_k`.
IREE: expands it after the repairs have run, into ops that need them.
Instead: StableHLO's own expansion, made first.
"""

from __future__ import annotations

from dataclasses import dataclass

from irkit import hlo, mlir
from irkit.core import Replacement, Survey, refuse, rewrite_each
from irkit.errors import IrkitError
from irkit.hlo.scalar_map import Expansion, Library, as_type, element, inline
from irkit.mlir import ir

_ELEMENTWISE = frozenset(
    f"chlo.{name}"
    for name in (
        "acos", "acosh", "asin", "asinh", "atan", "atanh", "bessel_i1e", "cosh", "digamma", "erf", "erf_inv", "erfc",
        "lgamma", "mulhi", "next_after", "polygamma", "sinh", "zeta",
    )
)  # fmt: skip


def _names(survey: Survey) -> list[str]:
    return [name for name in survey.names if name.startswith("chlo.") and name != "chlo.top_k"]


@dataclass(frozen=True)
class ExpandChlo(Expansion):
    """Expands CHLO's functions to StableHLO."""

    name = "expand-chlo"

    def needed(self, survey: Survey) -> bool:
        return bool(_names(survey))

    def apply_surveyed(self, module: ir.Module, survey: Survey) -> bool:
        library = Library(module)
        try:
            return rewrite_each(survey.ops(*_names(survey)), lambda op: self.expand(op, library))
        finally:
            library.drop_unused()

    def expand(self, op: ir.OpView, library: Library) -> Replacement:
        name, operands = op.operation.name, list(op.operands)
        if name == "chlo.constant":
            return mlir.stablehlo.constant(op.attributes["value"])
        if name == "chlo.tan":
            return as_type(mlir.stablehlo.tan(operands[0]), op.result.type)
        # An op with a region may use values from outside it, and so cannot move to a function. Its body is repaired.
        if len(op.regions):
            return None
        # A map cannot return the two parts of a complex number.
        scalar = name in _ELEMENTWISE and "complex" not in element(op.results[0])

        def types(values: list[ir.Value]) -> list[ir.Type]:
            return [hlo.tensor_type([], v.type.element_type) if scalar else v.type for v in values]

        attributes = {key: op.attributes[key] for key in op.attributes}

        def build(*arguments: ir.Value) -> list[ir.Value]:
            return list(ir.Operation.create(name, types(list(op.results)), list(arguments), attributes).results)

        def legalize(function: ir.Operation) -> None:
            try:
                with mlir.translating_errors():
                    mlir.passmanager.PassManager.parse("func.func(chlo-legalize-to-stablehlo)").run(function)
            except IrkitError:
                function.erase()
                raise refuse(op, "has no expansion to StableHLO for these types") from None

        label = name.partition(".")[2] + "".join(f" {value}" for value in attributes.values())
        function = library.function(label, types(operands), build, legalize)
        if scalar and operands[0].type.rank:
            return as_type(library.map_function(function, operands), op.result.type)
        return inline(function, operands)
