"""Checks and times programs on a GPU, beside XLA on the same GPU. The machine with the GPU needs no compiler.

    python bench/gpu.py build KIT --target cuda --target vulkan    # where the compiler is
    python bench/gpu.py run KIT                                    # with JAX and IREE's runtime

A program is right if it agrees with XLA on the CPU, leaves its arguments alone, and gives the same bits again.
A time is that of the fastest call, with the arguments on the device and every result waited for.
"""

import argparse
import functools
import importlib
import math
import multiprocessing
import os
import pickle
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

import irkit
from irkit import processes
from irkit.targets import resolve

_TOLERANCES = {"bfloat16": 2e-2, "float64": 1e-10}
_TOLERANCE = 2e-4
"""Of a result's largest element."""
_SECONDS_OF_CALLS = 0.15

Call = Callable[[], Any]


def _factories(module: str) -> dict[str, Callable[[], Any]]:
    """A module lists its programs in `PROGRAMS`, or by name in `WORKLOADS`."""
    found = importlib.import_module(module)
    return dict(getattr(found, "WORKLOADS", None) or {factory.__name__: factory for factory in found.PROGRAMS})


def _program(name: str) -> tuple[Any, Any]:
    import jax

    module, _, short = name.rpartition(".")
    jax.config.update("jax_enable_x64", short.startswith("f64_"))
    return _factories(module)[short]()


def build(kit: Path, targets: Sequence[str], module: str, match: str) -> bool:
    """Writes KIT/TARGET/MODULE.NAME.vmfb, which is empty if the program does not compile."""
    failed = False
    for name in (f"{module}.{short}" for short in _factories(module) if re.search(match, short)):
        function, arguments = _program(name)
        for target in targets:
            if ".f64_" in name and not resolve(target).capabilities.has_f64:
                continue
            path = kit / target / f"{name}.vmfb"
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                irkit.jit(function, target=target).save(path, *arguments)
            except irkit.IrkitError as error:
                path.write_bytes(b"")
                print(f"{target} {name}: {error}", flush=True)
                failed = True
    return not failed


def _on_xla(name: str, answers: Path) -> Call:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax

    function, arguments = _program(name)
    compiled = jax.jit(function)
    expected = compiled(*jax.device_put(arguments, jax.devices("cpu")[0]))
    leaves = [list(map(np.asarray, jax.tree.leaves(tree))) for tree in (arguments, expected)]
    (answers / name).write_bytes(pickle.dumps(leaves))
    on_device = jax.device_put(arguments)
    return lambda: jax.block_until_ready(compiled(*on_device))


def _on_irkit(artifact: Path, answers: Path) -> Call:
    from irkit import runtime

    if not artifact.stat().st_size:
        raise ValueError("it did not compile")
    arguments, expected = pickle.loads((answers / artifact.stem).read_bytes())
    client = runtime.Client(artifact.parent.name)
    call = functools.partial(client.load(artifact).execute, buffers := list(map(client.buffer, arguments)))
    first = [np.array(result) for result in call()]
    for place, (got, want) in enumerate(zip(first, expected, strict=True)):
        exact = want.dtype.kind in "biu"
        scale = np.abs(want[np.isfinite(want)]).max(initial=0)
        allowance = 0 if exact else _TOLERANCES.get(want.dtype.name, _TOLERANCE) * float(scale)
        got, want = (x if exact else x.astype(complex) for x in (got, want))
        np.testing.assert_allclose(got, want, rtol=0, atol=allowance, err_msg=f"result {place}", strict=True)
    for what, now, before in (("an argument", buffers, arguments), ("the second call's result", call(), first)):
        if [np.asarray(x).tobytes() for x in now] != [x.tobytes() for x in before]:
            raise ValueError(f"{what} changed")
    return call


def _serve(prepare: Callable[[], Call], parent: Connection) -> None:
    try:
        call = prepare()
        call()
        parent.send(None)
        parent.recv()
        best, deadline = math.inf, time.perf_counter() + _SECONDS_OF_CALLS
        while (start := time.perf_counter()) < deadline:
            call()
            best = min(best, time.perf_counter() - start)
        parent.send(best)
    except Exception as error:
        parent.send(" ".join(str(error).split())[:400] or repr(error))


def _measure(jobs: Sequence[Callable[[], Call]], timeout: float) -> Iterator[float | str]:
    """Seconds, or what went wrong. Each job has a process. Several get ready at once; one at a time is timed."""

    def answer(child: Connection, deadline: float) -> Any:
        try:
            return child.recv() if child.poll(max(deadline - time.monotonic(), 0)) else "it timed out"
        except EOFError:
            return "it crashed"

    context, width = multiprocessing.get_context("spawn"), processes.cores()
    for first in range(0, len(jobs), width):
        started = []
        for job in jobs[first : first + width]:
            ours, theirs = context.Pipe()
            with theirs:
                (process := context.Process(target=_serve, args=(job, theirs))).start()
            started.append((process, ours))
        deadline = time.monotonic() + timeout
        failures = [answer(child, deadline) for _, child in started]
        for (process, _), failure in zip(started, failures, strict=True):
            if failure:
                process.kill()
        for (_, child), failure in zip(started, failures, strict=True):
            yield failure or child.send(None) or answer(child, time.monotonic() + timeout)
        for process, _ in started:
            process.kill()


def run(kit: Path, match: str, timeout: float) -> bool:
    artifacts = sorted(path for path in kit.glob("*/*.vmfb") if re.search(match, f"{path.parent.name}/{path.stem}"))
    names = sorted({path.stem for path in artifacts})
    ratios: dict[str, list[float]] = {path.parent.name: [] for path in artifacts}
    with tempfile.TemporaryDirectory() as folder:
        jobs = [functools.partial(_on_xla, name, Path(folder)) for name in names]
        xla = dict(zip(names, _measure(jobs, timeout), strict=True))
        jobs = [functools.partial(_on_irkit, path, Path(folder)) for path in artifacts]
        for path, ours in zip(artifacts, _measure(jobs, timeout), strict=True):
            target, theirs = path.parent.name, xla[path.stem]
            if isinstance(ours, str) or isinstance(theirs, str):
                line = f"FAILED: {ours}" if isinstance(ours, str) else f"right, but XLA failed: {theirs}"
            else:
                ratios[target].append(ours / theirs)
                line = f"{ours / theirs:9.2f} ({ours * 1e6:.0f} us, XLA {theirs * 1e6:.0f} us)"
            print(f"{target:14}{path.stem:36}{line}", flush=True)
    for target, each in ratios.items():
        mean = statistics.geometric_mean(each or [math.nan])
        total = sum(path.parent.name == target for path in artifacts)
        print(f"{target}: {len(each)} of {total} right and timed; time over XLA's {mean:.2f}")
    return 0 < len(artifacts) == sum(map(len, ratios.values()))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=("build", "run"))
    parser.add_argument("kit", type=Path, help="a folder")
    parser.add_argument("--target", action="append", help="to build for (cuda)")
    parser.add_argument("--programs", default="programs", metavar="MODULE", help="to build; run imports it too")
    parser.add_argument("--match", default="", metavar="REGEX")
    parser.add_argument("--timeout", type=float, default=60, metavar="SECONDS", help="for each program that is run")
    options = parser.parse_args()
    if options.action == "build":
        return int(not build(options.kit, options.target or ["cuda"], options.programs, options.match))
    return int(not run(options.kit, options.match, options.timeout))


if __name__ == "__main__":
    sys.exit(main())
