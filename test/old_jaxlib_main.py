"""Run by the Python of an old jaxlib. Each argument is a folder with a `program` and its `inputs.npz`."""

import sys
from pathlib import Path

import numpy as np
from jaxlib import lapack, xla_client
from jaxlib.cpu import _lapack

# What importing jax would have set up.
assert lapack
_lapack.initialize()
jit = xla_client._xla.jax_jit
jit.set_thread_local_state_initialization_callback(lambda: None)
for option, value in {"enable_x64": True, "enable_memories": False}.items():
    if hasattr(jit.global_state(), option):
        setattr(jit.global_state(), option, value)
client = xla_client.make_cpu_client()

for folder in map(Path, sys.argv[1:]):
    program = (folder / "program").read_bytes()
    try:
        if program.startswith(b"ML\xefR"):
            program = xla_client._xla.mlir.deserialize_portable_artifact(program)
        inputs = [client.buffer_from_pyval(x) for x in np.load(folder / "inputs.npz").values()]
        np.savez(folder / "results.npz", *map(np.asarray, client.compile(program).execute(inputs)))
    except Exception as error:
        (folder / "error").write_text(str(error))
