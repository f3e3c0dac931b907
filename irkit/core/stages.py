"""A stage is a list of passes with a contract: rules that hold after it, and after every later pass."""

from __future__ import annotations

from collections.abc import Callable, Collection, Container, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from irkit.core.diagnostics import diagnose, was_refused
from irkit.core.passes import Pass, Survey
from irkit.core.patterns import Condition
from irkit.errors import BrokenContract, Diagnostic
from irkit.mlir import ir
from irkit.targets import capabilities_of, targeting


class Rule(NamedTuple):
    statement: str
    by: str
    """The pass that makes it hold."""
    ops: Container[str]
    """The ops that it is about."""
    holds: Callable[[ir.Operation], bool] | None = None
    """Whether such an op is in order. With no test, none may remain."""
    when: Condition = lambda _: True


class Stage(NamedTuple):
    name: str
    passes: tuple[str, ...]
    contract: tuple[Rule, ...]


@dataclass(frozen=True)
class VerifyStages(Pass):
    """Checks the contracts of stages."""

    name = "verify-stages"

    stages: tuple[Stage, ...]
    targets: tuple[str, ...]
    after: str
    """The pass to blame."""
    disabled: Collection[str] = ()
    """The passes that were left out, whose rules do not hold."""
    by_name_only: bool = False
    """Whether to check only the rules that no op may remain, which costs nothing."""

    def apply_surveyed(self, module: ir.Module, survey: Survey) -> bool:
        unchecked = [stage for stage in self.stages if stage.name not in survey.verified]
        with targeting(self.targets):
            if errors := [error for stage in unchecked for error in self._errors(stage, survey)]:
                raise BrokenContract(*errors)
        survey.verified.update(stage.name for stage in unchecked if not self.by_name_only)
        return False

    def _errors(self, stage: Stage, survey: Survey) -> Iterator[Diagnostic]:
        for rule in stage.contract:
            if rule.by in self.disabled or not rule.when(capabilities_of(self.targets)):
                continue
            names = () if rule.holds and self.by_name_only else [name for name in survey.names if name in rule.ops]
            for op in survey.ops(*names):
                if not was_refused(op) and not (rule.holds and rule.holds(op)):
                    yield diagnose(
                        op, f"after '{self.after}' breaks a rule of the stage '{stage.name}': {rule.statement}"
                    )
                    break
