"""IREE's parameter archives, which hold a program's large constants outside its artifact."""

from __future__ import annotations

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from irkit.errors import Diagnostic, IrkitError, Position, in_file
from irkit.runtime.bindings import failing_as, instance, rt


class Writer:
    """Gathers an archive's contents in a temporary file, so that they need not all be in memory at once."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._places: dict[str, tuple[int, int]] = {}
        with _blaming(path):
            self._spool = tempfile.TemporaryFile(dir=path.absolute().parent)  # noqa: SIM115 - see `close`

    def add(self, data: Any) -> str:
        """Returns the key, which is a digest: a program fails to load with an archive of other values."""
        key = hashlib.sha256(data).hexdigest()[:32]
        if key not in self._places:
            with _blaming(self.path):
                self._places[key] = self._spool.tell(), self._spool.write(data)
        return key

    def write(self) -> None:
        with _replacing(self.path) as temporary, in_file(str(self.path)), failing_as("cannot write"):
            self._spool.flush()
            index, file = rt.ParameterIndex(), rt.FileHandle.wrap_fd(self._spool.fileno())
            for key, (offset, length) in self._places.items():
                index.add_from_file_handle(key, file, length, offset=offset)
            index.create_archive_file(str(temporary))

    def close(self) -> None:
        with suppress(OSError):
            self._spool.close()


def copy(archive: Path, path: Path) -> None:
    with _replacing(path) as temporary:
        shutil.copyfile(archive, temporary)


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """A file that takes the place of `path` once it is whole. A process that has mapped the old one is undisturbed."""
    destination = Path(os.path.realpath(path))
    temporary = destination.with_name(f".irkit-{os.urandom(8).hex()}.tmp")
    try:
        with _blaming(path):
            if destination.exists() and not destination.is_file():
                raise OSError(None, "it is not a regular file")
            temporary.touch()
            yield temporary
            temporary.replace(destination)
    finally:
        with suppress(OSError):
            temporary.unlink()


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise IrkitError(Diagnostic(f"cannot write: {str(error.strerror).lower()}", Position(str(path)))) from None


def vm_module(path: Path) -> Any:
    """The VM module that serves an archive's contents from a mapping of the file."""
    if not path.is_file():
        raise IrkitError(f"the program's parameter archive '{path}' does not exist; give its path as the parameters")
    index = rt.ParameterIndex()
    with failing_as(f"cannot read the parameter archive '{path}'"):
        index.load(str(path), format="irpa")
    return rt.create_io_parameters_module(instance(), index.create_provider())
