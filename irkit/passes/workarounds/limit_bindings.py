"""Expressions of very many arguments.

Form: ops that IREE can fuse and that read more than 24 of a function's arguments between them, as a long sum does.
IREE: makes one dispatch of them, which with more than 32 buffers compiles and does not load.
Instead: barriers cut the expression into parts.
"""

from __future__ import annotations

from dataclasses import dataclass

from irkit import hlo, mlir
from irkit.core import Pass, Survey
from irkit.mlir import ir

_MOST = 24
# IREE keeps its own temporaries in one buffer, so the results of these count for nothing.
_UNFUSED = frozenset(
    f"stablehlo.{name}" for name in ("dot_general", "convolution", "optimization_barrier", "while", "case", "if")
)


@dataclass(frozen=True)
class LimitBindings(Pass):
    """Keeps IREE from fusing more arguments into a dispatch than it can bind."""

    name = "limit-bindings"

    def needed(self, survey: Survey) -> bool:
        return any(
            len(function.attributes["function_type"].value.inputs) > _MOST for function in survey.ops("func.func")
        )

    def apply(self, module: ir.Module) -> bool:
        from irkit.iree_ops.tensors import opaque, signless

        changed = False
        for function in mlir.entry_points(module):
            reads = {argument: {argument.arg_number} for argument in function.regions[0].blocks[0].arguments}
            for op in mlir.walk(function):
                if op.name in _UNFUSED or not op.name.startswith(("stablehlo.", "linalg.")) or not len(op.results):
                    continue
                sources = {position: reads[x] for position, x in enumerate(op.operands) if x in reads}
                for position in sorted(sources, key=lambda position: -len(sources[position])):
                    if len(sources[position]) > 1 and len(set().union(*sources.values())) > _MOST:
                        with ir.InsertionPoint(op), op.location:
                            part = op.operands[position]
                            op.operands[position] = hlo.bitcast(opaque(signless(part)), part.type.element_type)
                        sources[position], changed = set(), True
                reads.update(dict.fromkeys(op.results, set().union(*sources.values())))
        return changed
