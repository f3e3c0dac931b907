"""What differs between operating systems: cores, forks and process groups."""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def after_fork(reset: Callable[[], object]) -> None:
    """Calls `reset` in each forked child, which has its parent's objects but none of its threads."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=reset)


inherited_modules: set[str] = set()
"""In a forked child, those that its parent had imported, and that may wait for threads which they started there."""
after_fork(lambda: inherited_modules.update(sys.modules))


def kill(leader: int) -> None:
    """Ends a process at once, with its group where there are groups."""
    with suppress(OSError):
        getattr(os, "killpg", os.kill)(leader, getattr(signal, "SIGKILL", signal.SIGTERM))


class Lock:
    """A reentrant lock that a forked child finds free, whichever of its parent's threads held it."""

    def __init__(self) -> None:
        self._by_process: dict[int, threading.RLock] = {}

    def __call__(self) -> threading.RLock:
        return self._by_process.setdefault(os.getpid(), threading.RLock())
