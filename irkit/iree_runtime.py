"""The only importer of IREE's runtime bindings, and their errors as irkit's."""

from __future__ import annotations

import ctypes
import functools
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

# `iree.runtime` is this extension module plus conveniences that take a hundred times as long to import.
from iree._runtime import libs
from iree._runtime.libs import _runtime

from irkit.errors import IrkitError, shorten

rt: Any = _runtime
# It would list the objects that `immortal` keeps.
rt.disable_leak_checker()

FAILURES = (RuntimeError, ValueError, IndexError, OSError)
"""What the bindings raise for a status."""

_T = TypeVar("_T")
_STATUS = re.compile(r"(?:\S+:\d+: )?\b[A-Z_]{7,}; (.*)")


def immortal(native: _T) -> _T:
    """Keeps an object from ever being destroyed.

    A buffer points into its device's pools without holding the device, and at exit Python frees them in any order.
    """
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(native))
    return native


@functools.cache
def instance() -> Any:
    return immortal(rt.VmInstance())


def version() -> str:
    from iree._runtime_libs.version import VERSION

    return str(VERSION)


def tool(name: str) -> Path:
    """A program that ships with the runtime."""
    return Path(libs.library_path, name)


def cause(message: str) -> str:
    """IREE's message without its own source lines and stack."""
    found = _STATUS.search(message)
    return shorten(re.split(r"; while (?:invoking|calling)", found[1] if found else message)[0].rstrip("; "))


@contextmanager
def failing_as(context: str) -> Iterator[None]:
    try:
        yield
    except FAILURES as error:
        raise IrkitError(f"{context}: {cause(str(error))}") from None
