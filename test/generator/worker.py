"""A long-lived process that checks programs. When it crashes or hangs, one program fails and another process starts."""

import itertools
import os
import re
import subprocess
import sys
import tempfile
from multiprocessing.connection import Connection, Pipe
from typing import NamedTuple

import jax

from generator.check import Failure, check
from generator.draw import draw
from generator.values import Rejected

_BOOT = "import sys; sys.path[:] = sys.argv[2:]; from generator.worker import serve; serve(int(sys.argv[1]))"
_MAX_ATTEMPTS = 200
_ENVIRONMENT = {
    # A cache that cannot be read or written always misses.
    "IRKIT_CACHE_DIR": os.devnull,
    # XLA's answer is the same without LLVM's optimizations, and comes sooner.
    "XLA_FLAGS": "--xla_backend_optimization_level=0",
    "IRKIT_VERIFY_EACH": "1",
    "JAX_PLATFORMS": "cpu",
    "OPENBLAS_NUM_THREADS": "1",
}


class Outcome(NamedTuple):
    kind: str
    """One of passed, rejected, wrong, overwritten, unstable, error, crash and hang."""
    detail: str = ""

    @property
    def symptom(self):
        """What shrinking must keep: the kind, and an error's first words without its places, names and types."""
        words = [word for word in self.detail.split() if re.fullmatch(r"[A-Za-z]+", word)]
        return self.kind, words[:5] if self.kind == "error" else []


def serve(descriptor):
    connection = Connection(descriptor)
    for count in itertools.count(1):
        try:
            program, settings = connection.recv()
        except EOFError:
            return
        try:
            check(program, settings, lambda: connection.send("accepted"))
            connection.send(Outcome("passed"))
        except Rejected as error:
            connection.send(Outcome("rejected", str(error)))
        except Failure as failure:
            connection.send(Outcome(*failure.args))
        if count % 50 == 0:
            jax.clear_caches()


class Worker:
    def __init__(self, timeout=180):
        self.timeout, self.process = timeout, None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process:
            self._stop(patience=10)

    def _start(self):
        self.connection, theirs = Pipe()
        self.log = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the process
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-c", _BOOT, str(theirs.fileno()), *sys.path],
                env=os.environ | _ENVIRONMENT,
                pass_fds=[theirs.fileno()],
                stdout=self.log,
                stderr=self.log,
            )

    def _stop(self, patience):
        """Returns how the process ended."""
        process, self.process = self.process, None
        self.connection.close()
        try:
            process.wait(patience)
        except subprocess.TimeoutExpired:
            process.kill()
        with self.log:
            self.log.seek(0)
            return f"exit status {process.wait()} {' '.join(self.log.read().decode(errors='replace').split())[-200:]}"

    def check(self, program, settings):
        if not self.process:
            self._start()
        accepted = False
        try:
            self.connection.send((program, settings))
            while self.connection.poll(self.timeout):
                if (message := self.connection.recv()) != "accepted":
                    return message
                accepted = True
            self._stop(patience=0)
            outcome = Outcome("hang", f"no answer in {self.timeout} s")
        except (EOFError, ConnectionError):
            outcome = Outcome("crash", self._stop(patience=10))
        # Until the program is accepted, only JAX and XLA have run.
        return outcome if accepted else Outcome("rejected", f"{outcome.kind} of XLA: {outcome.detail}")

    def check_seed(self, seed, settings, symbolic=False):
        """The seed's first program that XLA runs, and its outcome."""
        for attempt in range(_MAX_ATTEMPTS):
            program = draw(seed, attempt, target=settings.target, symbolic=symbolic)
            if (outcome := self.check(program, settings)).kind != "rejected":
                break
        return program, outcome
