"""CUDA works in the calling thread's current context, which IREE sets only on the thread that opens a device."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable


def context_setter() -> Callable[[], object]:
    """A function that gives the thread that calls it the context which is current now."""
    library = ctypes.CDLL("nvcuda.dll" if hasattr(ctypes, "windll") else "libcuda.so.1")
    context = ctypes.c_void_p()
    library.cuCtxGetCurrent(ctypes.byref(context))
    return functools.partial(library.cuCtxSetCurrent, context)


def in_context(enter: Callable[[], object], invoke: Callable[..., None]) -> Callable[..., None]:
    def call(*arguments: object) -> None:
        enter()
        invoke(*arguments)

    return call
