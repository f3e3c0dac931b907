"""Rewrites a program for an old jaxlib, IREE or PJRT plugin."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from irkit.compatibility import consumers, driver
from irkit.core import Pass, Pipeline, Survey
from irkit.errors import in_file
from irkit.loader import load
from irkit.mlir import ir
from irkit.source import read
from irkit.writer import serialize


@dataclass(frozen=True)
class DowngradeStablehlo(Pass):
    """Rewrites a program so that an old consumer runs it, and has it written in that consumer's syntax."""

    name = "downgrade-stablehlo"

    consumer: str | None = None
    """A release such as `jaxlib-0.4.23`, `iree-20231113` or `pjrt-0.39`. With neither option, the oldest jaxlib."""
    version: str | None = None
    """A version of StableHLO, such as `1.0.0`."""

    def __post_init__(self) -> None:
        consumers.resolve(self.consumer, self.version)

    def apply_surveyed(self, module: ir.Module, survey: Survey) -> None:
        with module.context, module.operation.location:
            driver.downgrade(module, survey, consumers.resolve(self.consumer, self.version))


def downgrade(
    program: Any,
    consumer: str | None = None,
    *,
    version: str | None = None,
    bytecode: bool = False,
    debug_info: bool = False,
) -> str | bytes:
    """Returns a program as an old consumer reads it. The program itself stays as it is.

    Args:
      program: anything that `irkit.load` takes.
      consumer: a release such as `"jaxlib-0.4.23"`, `"iree-20231113"` or `"pjrt-0.39"`; by default the oldest jaxlib.
      version: instead of a consumer, a version of StableHLO such as `"1.0.0"`.
      bytecode: return the bytes of a portable artifact, and not text.
      debug_info: keep the locations in the text.

    Raises:
      IrkitError: with each op that has no exact rewrite for that consumer.
    """
    step, source = DowngradeStablehlo(consumer, version), read(program)
    module = load(source)
    with in_file(source.name):
        Pipeline(step).apply(module)
        written = serialize(module, bytecode=bytecode, debug_info=debug_info)
    return written if bytecode else written.decode()
