"""What a kernel may assume of the hardware. Unless a pass says otherwise, it assumes nothing."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from irkit.dtypes import DType
from irkit.targets import Target


class Machine(NamedTuple):
    vector_bits: int
    """0 where kernels must be scalar: VMVX has no vectors, and SPIR-V none that are long or masked."""
    workgroups: int
    """The most that one dispatch launches. Further work is a loop in each of them."""
    narrowest_integer: int
    """In bits. Narrower integers cross a kernel's boundary widened to this."""

    def lanes(self, dtype: DType) -> int:
        return max(1, self.vector_bits // max(dtype.bits, 32))


PORTABLE = Machine(vector_bits=0, workgroups=65535, narrowest_integer=32)
# LLVM splits a vector that is longer than the CPU's, which amounts to unrolling.
CPU = Machine(vector_bits=256, workgroups=256, narrowest_integer=8)
AVX512 = CPU._replace(vector_bits=512)

_machine = ContextVar("machine", default=PORTABLE)


def machine() -> Machine:
    return _machine.get()


@functools.cache
def _of(target: str) -> Machine:
    kind, _, architecture = target.partition(":")
    if kind != "cpu":
        return PORTABLE
    if architecture in ("", "host"):
        features = Path("/proc/cpuinfo")
        return AVX512 if features.exists() and "avx512f" in features.read_text() else CPU
    return AVX512 if architecture in ("x86-64-v4", "znver4", "znver5") else CPU


@contextmanager
def tuned_for(targets: Iterable[Target | str]) -> Iterator[None]:
    """Kernels built in this block need to compile for these targets only."""
    machines = [_of(target if isinstance(target, str) else target.name) for target in targets]
    token = _machine.set(min(machines, default=PORTABLE))
    try:
        yield
    finally:
        _machine.reset(token)
