"""Runs an artifact in another process, since a program that is compiled wrongly may crash the one that runs it."""

from __future__ import annotations

import io
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Sequence

import numpy as np

from irkit.errors import IrkitError

Outcome = list[np.ndarray] | str
"""The results, or how the call failed."""

_BOOT = "import sys; sys.path[:] = sys.argv[1:]; from irkit.runtime.isolated import serve; serve()"


def run(vmfb: bytes, calls: Sequence[Sequence[np.ndarray]], function: str | None, driver: str | None) -> list[Outcome]:
    """The outcome of each call, up to the first that fails. Raises if the artifact does not load."""
    command = [sys.executable, "-c", _BOOT, *map(os.path.abspath, sys.path)]
    done = subprocess.run(command, input=pickle.dumps((vmfb, calls, function, driver)), capture_output=True)
    replies, outcomes = io.BytesIO(done.stdout), []
    while True:
        try:
            outcomes.append(pickle.load(replies))
        except (EOFError, pickle.UnpicklingError):
            break
        if isinstance(outcomes[-1], IrkitError):
            raise outcomes[-1]
    if done.returncode < 0:
        return [*outcomes[: len(calls) - 1], f"IREE crashed ({signal.strsignal(-done.returncode)})"]
    if done.returncode:
        raise IrkitError(f"cannot run the program: {done.stderr.decode(errors='replace').strip().splitlines()[-1:]}")
    return outcomes


def serve() -> None:
    from irkit.runtime.client import load

    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)

    def reply(outcome: Outcome | IrkitError) -> None:
        pickle.dump(outcome, replies)
        replies.flush()

    vmfb, calls, function, driver = pickle.load(sys.stdin.buffer)
    try:
        executable = load(vmfb, driver=driver)
    except IrkitError as error:
        reply(error)
        return
    for inputs in calls:
        try:
            reply([result.to_host() for result in executable.execute(list(inputs), function)])
        except IrkitError as error:
            reply(f"IREE failed: {error.diagnostics[0].message}")
            return
