"""A point in a device's work that the host, or later work, can wait for."""

from __future__ import annotations

from typing import Any

from irkit.runtime.bindings import failing_as, rt


class Event:
    """The end of an asynchronous call, or a signal from the host that `Device.event()` made."""

    __slots__ = ("_semaphore",)

    def __init__(self, semaphore: Any = None) -> None:
        """With no semaphore, the event has happened."""
        self._semaphore = semaphore

    def is_ready(self) -> bool:
        """Raises if the work failed."""
        with failing_as("the call failed"):
            return self._semaphore is None or bool(self._semaphore.query() >= 1)

    def wait(self, timeout: float | None = None) -> bool:
        """Returns False if `timeout` seconds passed first. Raises if the work failed."""
        # IREE's wait ignores signals, so a long one is cut into pieces between which Ctrl-C is seen.
        left = float("inf") if timeout is None else timeout
        while not self.is_ready():
            if left <= 0:
                return False
            with failing_as("the call failed"):
                self._semaphore.wait(1, timeout=int(min(left, 0.1) * 1e9))
            left -= 0.1
        return True

    def set(self) -> None:
        """Lets the work that waits for this event start."""
        if not self.is_ready():
            self._semaphore.signal(1)


def fence(events: list[Event]) -> Any:
    """IREE's fence for all of the events."""
    made = rt.HalFence(max(len(events), 1))
    for event in events:
        if event._semaphore is not None:
            made.insert(event._semaphore, 1)
    return made
