"""A pool of reusable compile workers.

They are new interpreters that import only the compiler. Forking would deadlock after a compile, and
`multiprocessing` would run the user's script again where it has no `__main__` guard.
"""

from __future__ import annotations

import atexit
import math
import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from typing import NamedTuple

from irkit import processes
from irkit.backend import protocol
from irkit.backend.protocol import Job, Reply

_BOOT = "import sys; sys.path[:] = sys.argv[2:]; from irkit.backend.worker import serve; serve(int(sys.argv[1]))"
_POLL_SECONDS = 0.1


class Outcome(NamedTuple):
    reply: Reply | None
    """None if the worker died or ran out of time."""
    payload: bytes
    printed: str
    exit_code: int = 0
    timed_out: bool = False


class _Worker:
    def __init__(self) -> None:
        self._log = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115 - it lives as long as the process
        self.process = subprocess.Popen(
            [sys.executable, "-c", _BOOT, str(os.getpid()), *map(os.path.abspath, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            start_new_session=True,
        )
        self.surroundings = _surroundings()

    def run(self, job: Job, module: bytes, timeout: float | None, cancelled: threading.Event) -> Outcome:
        assert self.process.stdin and self.process.stdout
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        done, expired = threading.Event(), threading.Event()

        def watch() -> None:
            while not done.wait(min(_POLL_SECONDS, deadline - time.monotonic())):
                if cancelled.is_set() or time.monotonic() >= deadline:
                    expired.set()
                    self.kill()
                    return

        (watcher := threading.Thread(target=watch, daemon=True)).start()
        try:
            protocol.send(self.process.stdin, job, module)
            reply, payload = protocol.receive(self.process.stdout)
        except (EOFError, BrokenPipeError):
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(1)
            self.kill()
            return Outcome(None, b"", self._printed(), self.process.wait(), expired.is_set())
        finally:
            done.set()
            watcher.join()
        reply.retire |= expired.is_set()
        return Outcome(reply, payload, self._printed())

    def _printed(self) -> str:
        self._log.seek(0)
        text = self._log.read().decode(errors="replace")
        self._log.truncate(0)
        return text

    def kill(self) -> None:
        """Ends the linker too, if the worker has started one."""
        processes.kill(self.process.pid)

    def close(self) -> None:
        if self.process.poll() is None:
            self.kill()
        self.process.wait()
        for stream in (self.process.stdin, self.process.stdout, self._log):
            with suppress(OSError):
                assert stream
                stream.close()


def _surroundings() -> object:
    """What a worker inherits and a compile may depend on: flags hold relative paths, and IREE reads variables."""
    with suppress(FileNotFoundError):
        return os.getcwd(), {name: value for name, value in os.environ.items() if name.startswith("IREE_")}
    return None


class _Pool:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._slots = threading.Semaphore(processes.cores())
        self._idle: list[_Worker] = []
        self._busy: set[_Worker] = set()

    def warm(self, count: int = 1) -> None:
        """Starts workers ahead of need, so that they import the compiler while the passes run."""
        with self._lock:
            while len(self._idle) + len(self._busy) < min(count, processes.cores()):
                self._idle.append(_Worker())

    def run(
        self, job: Job, module: bytes = b"", timeout: float | None = None, cancelled: threading.Event | None = None
    ) -> Outcome:
        """Runs a job on a worker, from any thread. Another thread may end it by setting `cancelled`."""
        with self._slots:
            worker = self._take()
            reusable = False
            try:
                outcome = worker.run(job, module, timeout, cancelled or threading.Event())
                reusable = outcome.reply is not None and not outcome.reply.retire
                return outcome
            finally:
                with self._lock:
                    self._busy.discard(worker)
                    if reusable:
                        self._idle.append(worker)
                if not reusable:
                    worker.close()

    def _take(self) -> _Worker:
        with self._lock:
            while self._idle:
                worker = self._idle.pop()
                if worker.process.poll() is None and worker.surroundings == _surroundings():
                    break
                worker.close()
            else:
                worker = _Worker()
            self._busy.add(worker)
            return worker

    def shut_down(self) -> None:
        """Ends every worker. The next job starts a new one."""
        with self._lock:
            for worker in self._busy:
                worker.kill()
            while self._idle:
                self._idle.pop().close()


_pool = _Pool()
warm, run, shut_down = _pool.warm, _pool.run, _pool.shut_down
atexit.register(shut_down)
# A forked child must not share the parent's pipes, nor end the parent's workers when it exits.
processes.after_fork(_pool.reset)
