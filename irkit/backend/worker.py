"""The main loop of a compile worker: jobs on standard input, replies on standard output."""

from __future__ import annotations

import os
import sys
import threading
import time

from irkit import processes
from irkit.backend import protocol


def serve(parent: int) -> None:
    # The compiler and its linker print where they like; none of that may land among the replies.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    threading.Thread(target=_die_with, args=(parent,), daemon=True).start()

    from irkit.backend import session

    while True:
        try:
            job, module = protocol.receive(sys.stdin.buffer)
        except EOFError:
            os._exit(0)
        protocol.send(replies, *session.run(job, module))
        del module


def _die_with(parent: int) -> None:
    """Ends a compile that may never finish, and its linker, if the parent is killed."""
    while os.getppid() == parent:
        time.sleep(0.25)
    processes.kill(os.getpid())
