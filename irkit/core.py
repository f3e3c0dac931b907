"""Passes, patterns, and the pipeline that runs them."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import typing
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

from irkit import mlir
from irkit.errors import Diagnostic, IrkitError, Refusal, UsageError, report_warning, shorten
from irkit.mlir import ir

Replacement: TypeAlias = "ir.Value | Sequence[ir.Value] | None"
Observer: TypeAlias = "Callable[[Pass, ir.Module], AbstractContextManager[object]]"

# Marks an op that has its error already, so that the passes that follow do not report it again.
_REFUSED = "irkit.refused"


def describe(op: ir.Operation | ir.OpView) -> str:
    """How a message names an op."""
    if op.operation.name == "stablehlo.custom_call":
        return f"custom call '{op.attributes['call_target_name'].value}'"
    return f"'{op.operation.name}' op"


def diagnose(op: ir.Operation | ir.OpView, message: str, severity: str = "error") -> Diagnostic:
    """A diagnostic at the op's source line. `message` continues a sentence that starts with the op's name."""
    located = op.operation
    while not (position := mlir.position(located.location)) and located.parent is not None:
        located = located.parent
    return Diagnostic(f"{describe(op)} {message}", position, severity)


def refuse(op: ir.Operation | ir.OpView, message: str) -> Refusal:
    """The error to raise for an op that has no right translation: `raise refuse(op, "has a dynamic shape")`."""
    return Refusal(diagnose(op, message))


def warn(op: ir.Operation | ir.OpView, message: str) -> None:
    report_warning(diagnose(op, message, "warning"))


def was_refused(op: ir.Operation | ir.OpView) -> bool:
    return _REFUSED in op.attributes


class Survey:
    """What a module holds. Passes share one for as long as none of them changes the module."""

    def __init__(self, module: ir.Module) -> None:
        self.all_ops = mlir.walk(module)
        self._indices: dict[str, list[int]] = defaultdict(list)
        for index, op in enumerate(self.all_ops):
            self._indices[op.name].append(index)
        self.names = frozenset(self._indices)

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
        raise NotImplementedError

    def apply_surveyed(self, module: ir.Module, survey: Survey) -> bool | None:
        """What a pipeline calls; a pass that can use the survey instead of a walk overrides it."""
        return self.apply(module)

    def run(self, module: ir.Module) -> ir.Module:
        """Returns the transformed and verified copy of a module, which itself stays as it is."""
        copy = ir.Module.parse(mlir.to_bytecode(module), mlir.new_context())
        Pipeline(self).apply(copy)
        return copy


@dataclass(frozen=True)
class Pattern(Pass):
    """A pass that replaces ops of the kinds in `ops`, one at a time. It does not visit the ops that it builds."""

    ops: ClassVar[tuple[str, ...]]

    def rewrite(self, op: ir.OpView) -> Replacement:
        """Builds values to stand for the op's results, or returns None to leave the op alone.

        New ops go before `op` and take its location. After a change in place, return `op.results`.
        Erase nothing: the driver erases `op`, and other ops may be waiting for their turn.
        """
        raise NotImplementedError

    def needed(self, survey: Survey) -> bool:
        return survey.has(*self.ops)

    def apply(self, module: ir.Module) -> bool:
        return self.apply_surveyed(module, Survey(module))

    def apply_surveyed(self, module: ir.Module, survey: Survey) -> bool:
        return rewrite_each(survey.ops(*self.ops), self.rewrite)


def rewrite_each(ops: Iterable[ir.Operation], rewrite: Callable[[ir.OpView], Replacement]) -> bool:
    """Applies a function like `Pattern.rewrite` to each op. Tells whether any changed, or raises all refusals."""
    changed = False
    refusals: list[Diagnostic] = []
    for op in ops:
        if was_refused(op):
            continue
        try:
            with op.context, op.location, ir.InsertionPoint(op):
                replacement = rewrite(op.opview)
        except Refusal as refusal:
            refusals += refusal.diagnostics
            op.attributes[_REFUSED] = ir.UnitAttr.get(op.context)
            continue
        except Exception as error:
            error.add_note(str(diagnose(op, "was being rewritten", "note")))
            raise
        if isinstance(replacement, ir.OpResultList) and replacement.owner.operation == op:
            changed = True
        elif replacement is not None:
            replace(op, [replacement] if isinstance(replacement, ir.Value) else list(replacement))
            changed = True
    if refusals:
        raise Refusal(*refusals)
    return changed


def replace(op: ir.Operation | ir.OpView, values: Sequence[ir.Value]) -> None:
    """Gives the uses of the op's results to `values` and erases it, unless they are its own results."""
    results = list(op.results)
    if len(values) != len(results):
        raise IrkitError(diagnose(op, f"has {len(results)} results, but was replaced by {len(values)} values"))
    if any(value == result for value, result in zip(values, results, strict=True)):
        return
    for result, value in zip(results, values, strict=True):
        result.replace_all_uses_with(value)
    op.operation.erase()


def inline_block(block: ir.Block, arguments: Sequence[ir.Value]) -> list[ir.Value]:
    """Moves a block's ops to the insertion point, and returns the values that its terminator yields."""
    for argument, value in zip(block.arguments, arguments, strict=True):
        argument.replace_all_uses_with(value)
    *body, terminator = block.operations
    for op in body:
        ir.InsertionPoint.current.insert(op.detach_from_parent())
    return list(terminator.operands)


def pattern(*ops: str, name: str | None = None) -> Callable[[Callable[..., Replacement]], type[Pattern]]:
    """Makes a `Pattern` class of a function from an op to its replacement.

    The pass is named after the function, and the function's further parameters are its options.
    """

    def define(function: Callable[..., Replacement]) -> type[Pattern]:
        options = list(inspect.signature(function).parameters.values())[1:]
        hints = typing.get_type_hints(function) if options else {}

        def rewrite(self: Pattern, op: ir.OpView) -> Replacement:
            return function(op, **{option.name: getattr(self, option.name) for option in options})

        def field(option: inspect.Parameter) -> tuple[str, Any, Any]:
            if option.default is option.empty:
                return option.name, hints.get(option.name, str), dataclasses.field()
            return option.name, hints.get(option.name, type(option.default)), option.default

        namespace = {
            "name": name or function.__name__.replace("_", "-"),
            "ops": ops,
            "rewrite": rewrite,
            "__doc__": function.__doc__ or f"Rewrites {', '.join(ops)}.",
        }
        fields = [field(option) for option in options]
        made = dataclasses.make_dataclass(
            function.__name__, fields, bases=(Pattern,), namespace=namespace, frozen=True, kw_only=True
        )
        made.__module__ = function.__module__
        return made

    return define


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
            except IrkitError:
                # After a refusal, a failure may be no more than its consequence.
                if refusals:
                    break
                raise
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
