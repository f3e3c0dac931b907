"""How a call into IREE shares the machine's threads: with IREE's workers, and with Python's handlers of signals."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue

from irkit import processes

POLL_SECONDS = 0.1
"""A wait is cut into pieces of this length, between which Python sees Ctrl-C."""

_Job = tuple[Callable[[], None], SimpleQueue[BaseException | None]]
_idle_helpers: list[SimpleQueue[_Job | None]] = []
processes.after_fork(_idle_helpers.clear)


def interruptibly(call: Callable[[], None], abandon: Callable[[], None]) -> None:
    """Makes a call on a helper thread, so that the main one can still run the handlers of signals.

    IREE cannot stop a call. If a handler raises, `abandon` is called, and the call runs on with nobody waiting.
    """
    if _idle_helpers:
        jobs = _idle_helpers.pop()
    else:
        threading.Thread(target=_serve, args=(jobs := SimpleQueue(),), name="irkit-call", daemon=True).start()
    outcome: SimpleQueue[BaseException | None] = SimpleQueue()
    try:
        jobs.put((call, outcome))
        while True:
            with suppress(Empty):
                error = outcome.get(timeout=POLL_SECONDS)
                break
    except BaseException:
        jobs.put(None)
        abandon()
        raise
    _idle_helpers.append(jobs)
    if error is not None:
        raise error


def _serve(jobs: SimpleQueue[_Job | None]) -> None:
    for call, outcome in iter(jobs.get, None):
        failure = None
        try:
            call()
        except BaseException as error:
            failure = error
        # An idle helper must not keep the arguments alive.
        del call
        outcome.put(failure)


def without_preempting(invoke: Callable[..., None]) -> Callable[..., None]:
    """`invoke`, during which an ordinary thread has Linux's batch policy. Its share of the CPU stays the same.

    IREE's waiter spins until the worker that wakes it has finished doing so. If the kernel gives it that worker's own
    core, it spins for a whole time slice, some milliseconds. A thread of the batch policy never preempts on waking.
    """
    if not (hasattr(os, "SCHED_BATCH") and hasattr(os, "sched_setscheduler")):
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
