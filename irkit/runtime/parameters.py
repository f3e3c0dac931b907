"""IREE's parameter archives, which hold a program's large constants outside its artifact."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from irkit.errors import Diagnostic, IrkitError, Position, in_file
from irkit.runtime.bindings import failing_as, instance, rt


def write(path: Path, contents: Mapping[str, Any]) -> None:
    """Writes buffers under their keys."""
    index = rt.ParameterIndex()
    for key, data in contents.items():
        index.add_buffer(key, data)
    with _replacing(path) as temporary, in_file(str(path)), failing_as("cannot write"):
        index.create_archive_file(str(temporary))


def copy(archive: Path, path: Path) -> None:
    with _replacing(path) as temporary:
        shutil.copyfile(archive, temporary)


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """A file that takes the place of `path` once it is whole. A process that has mapped the old one is undisturbed."""
    destination = Path(os.path.realpath(path))
    temporary = destination.with_name(f".irkit-{os.urandom(8).hex()}.tmp")
    try:
        if destination.exists() and not destination.is_file():
            raise OSError(None, "it is not a regular file")
        temporary.touch()
        yield temporary
        temporary.replace(destination)
    except OSError as error:
        raise IrkitError(Diagnostic(f"cannot write: {str(error.strerror).lower()}", Position(str(path)))) from None
    finally:
        with suppress(OSError):
            temporary.unlink()


def vm_module(path: Path) -> Any:
    """The VM module that serves an archive's contents from a mapping of the file."""
    if not path.is_file():
        raise IrkitError(f"the program's parameter archive '{path}' does not exist; give its path as the parameters")
    index = rt.ParameterIndex()
    with failing_as(f"cannot read the parameter archive '{path}'"):
        index.load(str(path), format="irpa")
    return rt.create_io_parameters_module(instance(), index.create_provider())
