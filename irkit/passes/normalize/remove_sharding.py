"""Sharding, and collectives with one participant."""

from __future__ import annotations

from irkit.core import Survey, module_pass
from irkit.lowerings import sharding
from irkit.mlir import ir


@module_pass()
def remove_sharding(module: ir.Module, survey: Survey) -> bool:
    """Removes one-device sharding and collectives; refuses a program for several devices."""
    return sharding.remove(module, survey)
