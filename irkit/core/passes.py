"""Passes, and the pipeline that runs them."""

from __future__ import annotations

import functools
import inspect
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

from irkit import mlir
from irkit.errors import BrokenContract, Diagnostic, IrkitError, Refusal, UsageError, shorten
from irkit.mlir import ir

Observer: TypeAlias = "Callable[[Pass, ir.Module], AbstractContextManager[object]]"


class Survey:
    """What a module holds. Passes share one for as long as none of them changes the module."""

    def __init__(self, module: ir.Module) -> None:
        self.all_ops = mlir.walk(module)
        self._indices: dict[str, list[int]] = defaultdict(list)
        for index, op in enumerate(self.all_ops):
            self._indices[op.name].append(index)
        self.names = frozenset(self._indices)
        self.verified: set[str] = set()
        """The stages whose contracts the module is known to keep."""

    def has(self, *names: str) -> bool:
        return not self.names.isdisjoint(names)

    def ops(self, *names: str) -> list[ir.Operation]:
        """The ops with these names; nested ops come before the op that holds them."""
        return [self.all_ops[i] for i in sorted(i for name in self.names & {*names} for i in self._indices[name])]

    @functools.cached_property
    def types(self) -> frozenset[ir.Type]:
        """The types of all results and function arguments."""
        types = {result.type for op in self.all_ops for result in op.results}
        for function in self.ops("func.func"):
            types.update(function.attributes["function_type"].value.inputs)
        return frozenset(types)

    @functools.cached_property
    def element_types(self) -> frozenset[str]:
        """The element types of the tensors, as MLIR spells them: `f32`, `ui8`, `complex<f64>`."""
        return frozenset(str(t.element_type) for t in self.types if isinstance(t, ir.RankedTensorType))


@dataclass(frozen=True)
class Pass:
    """A transformation of a module.

    A subclass is a frozen dataclass. Its `name` is its flag, its fields are its options, and the first
    line of its docstring is its summary.
    """

    name: ClassVar[str]

    @classmethod
    def summary(cls) -> str:
        return (inspect.getdoc(cls) or "").partition("\n")[0]

    def needed(self, survey: Survey) -> bool:
        """Whether the module holds anything for this pass. Saying no spares a walk and a verification."""
        return True

    def apply(self, module: ir.Module) -> bool | None:
        """Changes the module in place. May return False to say that nothing changed."""
        if type(self).apply_surveyed is Pass.apply_surveyed:
            raise NotImplementedError
        with module.context, module.operation.location:
            return self.apply_surveyed(module, Survey(module))

    def apply_surveyed(self, module: ir.Module, survey: Survey) -> bool | None:
        """What a pipeline calls; a pass that can use the survey instead of a walk writes this and not `apply`."""
        return self.apply(module)

    def run(self, module: ir.Module) -> ir.Module:
        """Returns the transformed and verified copy of a module, which itself stays as it is."""
        copy = ir.Module.parse(mlir.to_bytecode(module), mlir.new_context())
        Pipeline(self).apply(copy)
        return copy


@dataclass(frozen=True)
class Upstream(Pass):
    """Runs passes of MLIR or StableHLO, given as in a pass pipeline: `"symbol-dce,func.func(cse)"`."""

    pipeline: str
    only_with: tuple[str, ...] = ()
    """Op names. If there are any, a module that holds none of them is skipped."""

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.pipeline

    def needed(self, survey: Survey) -> bool:
        return not self.only_with or survey.has(*self.only_with)

    def apply(self, module: ir.Module) -> None:
        mlir.run_passes(module, self.anchored(module.context))

    def anchored(self, context: ir.Context) -> str:
        """The pipeline as a module runs it: a function pass is nested, as `mlir-opt` does for a flag."""
        reasons = []
        for candidate in (self.pipeline, f"func.func({self.pipeline})"):
            try:
                mlir.passmanager.PassManager.parse(f"builtin.module({candidate})", context)
            except ValueError as error:
                reasons.append(shorten(str(error).rpartition("error: ")[2] or "it has an unknown option"))
            else:
                return candidate
        raise UsageError(f"cannot run the upstream pass '{self.pipeline}': {reasons[-1]}")


class Pipeline(Pass):
    """Passes in order; a string stands for upstream passes. The module is verified after each change."""

    name = "pipeline"
    passes: tuple[Pass, ...]

    def __init__(self, *passes: Pass | type[Pass] | str) -> None:
        object.__setattr__(self, "passes", tuple(_flattened(passes)))

    def __repr__(self) -> str:
        return f"Pipeline({', '.join(map(repr, self.passes))})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pipeline) and self.passes == other.passes

    def __hash__(self) -> int:
        return hash(self.passes)

    def apply(self, module: ir.Module, observer: Observer | None = None) -> bool:
        """Runs the passes in place, each inside the context manager that `observer` gives for it."""
        survey: Survey | None = None
        changed = False
        refusals: list[Diagnostic] = []
        for step in self.passes:
            try:
                with module.context, module.operation.location, (observer or _unobserved)(step, module):
                    survey = survey or Survey(module)
                    if not step.needed(survey):
                        continue
                    try:
                        if step.apply_surveyed(module, survey) is False:
                            continue
                    except Refusal as refusal:
                        refusals += refusal.diagnostics
                    survey, changed = None, True
                    _verify(module, step)
            except IrkitError as error:
                # After a refusal, a failure may be no more than its consequence.
                if not refusals:
                    raise
                if not isinstance(error, BrokenContract):
                    break
        if refusals:
            raise Refusal(*sorted(refusals, key=lambda d: d.position or ()))
        return changed


def _unobserved(step: Pass, module: ir.Module) -> AbstractContextManager[object]:
    return nullcontext()


def _flattened(passes: Iterable[Pass | type[Pass] | str]) -> Iterator[Pass]:
    for given in passes:
        step = Upstream(given) if isinstance(given, str) else given() if isinstance(given, type) else given
        if not isinstance(step, Pass):
            raise UsageError(f"a pipeline takes passes and strings, not {type(step).__name__}")
        yield from step.passes if isinstance(step, Pipeline) else [step]


def _verify(module: ir.Module, step: Pass) -> None:
    try:
        with mlir.translating_errors():
            module.operation.verify()
    except IrkitError as error:
        blamed = (d._replace(message=f"invalid IR after '{step.name}': {d.message}") for d in error.diagnostics)
        raise IrkitError(*blamed) from None
