"""Runs a module on XLA's CPU backend."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from irkit import mlir
from irkit.errors import IrkitError, shorten
from irkit.mlir import ir

try:
    import jax
    import jax.extend.backend
except ModuleNotFoundError:
    raise IrkitError("a comparison with XLA needs JAX: pip install 'irkit[jax]'") from None


class Reference:
    """The module's `main`, whose shapes are static."""

    def __init__(self, module: ir.Module) -> None:
        if mlir.walk(module, "stablehlo.custom_call"):
            _register_lapack()
        with _on_xla():
            backend = jax.extend.backend.get_backend("cpu")
            self._device = backend.devices()[0]
            self._executable = backend.compile_and_load(mlir.to_bytecode(module), [self._device])

    def __call__(self, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        with _on_xla():
            return [np.asarray(result) for result in self.execute(self.put(inputs))]

    def put(self, inputs: Sequence[np.ndarray]) -> list[Any]:
        with jax.enable_x64(True):
            return [jax.device_put(array.copy(), self._device) for array in inputs]

    def execute(self, arguments: Sequence[Any]) -> list[Any]:
        return [result.block_until_ready() for result in self._executable.execute(arguments)]


def prefer_latency() -> None:
    """Before XLA's first use: makes it run a small program on the calling thread, which is its faster way."""
    jax.config.update("jax_cpu_enable_async_dispatch", False)


@contextmanager
def _on_xla() -> Iterator[None]:
    try:
        with jax.enable_x64(True):
            yield
    except (RuntimeError, ValueError, TypeError) as error:
        raise IrkitError(f"XLA cannot run the program: {shorten(str(error))}") from None


@functools.cache
def _register_lapack() -> None:
    """JAX binds LAPACK's routines when it first lowers a call of one."""
    jax.jit(jax.numpy.linalg.cholesky).trace(np.eye(2, dtype=np.float32)).lower(lowering_platforms=("cpu",))
