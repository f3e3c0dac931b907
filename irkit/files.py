"""Writes files so that a reader sees the old contents or the new, and a failure changes nothing."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from irkit.errors import Diagnostic, IrkitError, Position


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = (error.strerror or str(error)).lower()
        raise IrkitError(Diagnostic(f"cannot write: {cause}", Position(str(path)))) from None


def write_atomically(contents: Mapping[Path, bytes]) -> None:
    """Writes each file beside its destination, and renames them only when all are whole."""
    staged: list[tuple[Path, Path, Path]] = []
    try:
        for path, data in contents.items():
            with _blaming(path):
                # A rename would replace /dev/null or a pipe with a file. Writing to a folder fails here.
                if path.exists() and not path.is_file():
                    path.write_bytes(data)
                    continue
                destination = Path(os.path.realpath(path))
                temporary = destination.with_name(f".irkit-{os.urandom(8).hex()}.tmp")
                staged.append((path, temporary, destination))
                temporary.write_bytes(data)
                if destination.exists():
                    # The folder's permissions would let a rename get round a read-only file.
                    os.close(os.open(destination, os.O_WRONLY))
                    temporary.chmod(stat.S_IMODE(destination.stat().st_mode))
        for path, temporary, destination in staged:
            with _blaming(path):
                temporary.replace(destination)
    finally:
        for _, temporary, _ in staged:
            with suppress(OSError):
                temporary.unlink()


def make_folder(path: Path) -> None:
    with _blaming(path):
        path.mkdir(parents=True, exist_ok=True)
