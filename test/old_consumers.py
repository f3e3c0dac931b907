"""Runs programs on the real old consumers that `.ci/install-old-consumers` installs."""

import os
import subprocess
from pathlib import Path

import numpy as np

from harness import RunError

HOME = Path(os.environ.get("IRKIT_CONSUMERS", Path.home() / ".cache" / "irkit-consumers"))
OLD_IREE = "iree-20231113.707"


def _tool(consumer, name):
    assert (HOME / consumer / "ready").exists(), f"{consumer} is missing: run .ci/install-old-consumers"
    return HOME / consumer / "bin" / name


def on_old_jaxlib(consumer, cases, folder):
    """Runs all of `{name: (program, inputs)}` in one process. Gives for each its results or a `RunError`."""
    folders = {name: folder / str(number) for number, name in enumerate(cases)}
    for name, (program, inputs) in cases.items():
        folders[name].mkdir()
        (folders[name] / "program").write_bytes(program.encode() if isinstance(program, str) else program)
        np.savez(folders[name] / "inputs.npz", *inputs)
    command = [_tool(consumer, "python"), Path(__file__).with_name("old_jaxlib_main.py"), *folders.values()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)

    def outcome(case):
        if (case / "results.npz").exists():
            return list(np.load(case / "results.npz").values())
        return RunError((case / "error").read_text() if (case / "error").exists() else done.stderr[-2000:])

    return {name: outcome(case) for name, case in folders.items()}


def on_old_iree(text, inputs, like, folder):
    """`like` has the dtype of each result: this IREE forgets which integers were unsigned."""
    (folder / "in.mlir").write_text(text)
    for number, array in enumerate(inputs):
        np.save(folder / f"in{number}.npy", array)
    results = [folder / f"out{number}.npy" for number in range(len(like))]
    build = ["--iree-input-type=stablehlo", "--iree-hal-target-backends=llvm-cpu", "in.mlir", "-o", "out.vmfb"]
    run = ["--device=local-sync", "--module=out.vmfb", "--function=main", *(f"--output=@{path}" for path in results)]
    run += [f"--input=@in{number}.npy" for number in range(len(inputs))]
    for tool, arguments in {"iree-compile": build, "iree-run-module": run}.items():
        done = subprocess.run([_tool(OLD_IREE, tool), *arguments], cwd=folder, capture_output=True, timeout=300)
        if done.returncode:
            raise RunError(done.stderr.decode(errors="replace")[:2000])
    return [np.load(path).view(want.dtype) for path, want in zip(results, like, strict=True)]
