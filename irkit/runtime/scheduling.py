"""Keeps the calling thread from taking the core of the worker that wakes it.

IREE's waiter spins until that worker has finished waking it. If the kernel gives it the worker's own core, it spins
for a whole time slice, some milliseconds. A thread of Linux's batch policy never preempts on waking.
"""

from __future__ import annotations

import os
from collections.abc import Callable


def without_preempting(invoke: Callable[..., None]) -> Callable[..., None]:
    """`invoke`, during which an ordinary thread has the batch policy. Its share of the CPU stays the same."""
    if not hasattr(os, "SCHED_BATCH"):
        return invoke
    priority = os.sched_param(0)

    def call(*arguments: object) -> None:
        try:
            changed = os.sched_getscheduler(0) == os.SCHED_OTHER
            if changed:
                os.sched_setscheduler(0, os.SCHED_BATCH, priority)
        except OSError:  # A sandbox may forbid it.
            changed = False
        try:
            invoke(*arguments)
        finally:
            if changed:
                os.sched_setscheduler(0, os.SCHED_OTHER, priority)

    return call
