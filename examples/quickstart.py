"""Exports a JAX model that plain IREE refuses, compiles it for every kind of target, and checks the CPU's result.

The model draws from a Gaussian process: it takes a typed PRNG key, and factors a covariance with LAPACK.
"""

import subprocess
import sys
import sysconfig
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

TARGETS = ("cpu", "vmvx", "vulkan", "cuda", "rocm", "metal")
COMMANDS = Path(sysconfig.get_path("scripts"))


def sample(key: jax.Array, points: jax.Array) -> jax.Array:
    covariance = jnp.exp(-0.5 * (points[:, None] - points) ** 2) + 0.1 * jnp.eye(len(points))
    return jnp.linalg.cholesky(covariance) @ jax.random.normal(key, points.shape)


def run(folder: Path, command: str, *arguments: str) -> None:
    print("$", command, *arguments, flush=True)
    subprocess.run([COMMANDS / command, *arguments], cwd=folder, check=True)


def main(folder: Path) -> int:
    key, points = jax.random.key(7), np.linspace(0, 5, 8, dtype=np.float32)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.jaxexport").write_bytes(jax.export.export(jax.jit(sample))(key, points).serialize())
    np.save(folder / "key.npy", jax.random.key_data(key))
    np.save(folder / "points.npy", points)

    run(folder, "irkit-compile", "model.jaxexport", *(f"--target={target}" for target in TARGETS), "-o", ".")
    for target in TARGETS:
        print(f"  {folder / target}.vmfb: {(folder / f'{target}.vmfb').stat().st_size:,} bytes")
    inputs = ("--input=@key.npy", "--input=@points.npy")
    run(
        folder,
        "iree-run-module",
        "--module=cpu.vmfb",
        "--device=local-task",
        "--function=main",
        *inputs,
        "--output=@out.npy",
    )

    got, want = np.load(folder / "out.npy"), np.asarray(jax.jit(sample)(key, points))
    print(f"IREE: {got}\nXLA:  {want}")
    agrees = np.allclose(got, want, rtol=1e-5, atol=1e-5)
    print("The CPU's result equals XLA's." if agrees else "The CPU's result DIFFERS from XLA's.")
    return int(not agrees)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1] if len(sys.argv) > 1 else "build/quickstart")))
