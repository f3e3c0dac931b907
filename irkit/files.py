"""Writes files so that a reader sees the old contents or the new, and a failure changes nothing."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from irkit.errors import Diagnostic, IrkitError, Position

StrPath = str | os.PathLike[str]
Contents = bytes | Callable[[Path], None]
"""The bytes, or a function that writes them to the file that it is given."""


@contextmanager
def writing(path: StrPath) -> Iterator[None]:
    """Blames the file for an `OSError`."""
    try:
        yield
    except OSError as error:
        cause = (error.strerror or str(error)).lower()
        raise IrkitError(Diagnostic(f"cannot write: {cause}", Position(str(path)))) from None


def write_atomically(files: Mapping[Path, Contents]) -> None:
    """Writes all the files or none. Each is made beside its destination, and renamed when all are whole."""
    with ExitStack() as cleanup, ExitStack() as undo:

        def beside(destination: Path) -> Path:
            temporary = destination.with_name(f".irkit-{os.urandom(8).hex()}.tmp")
            cleanup.callback(_remove, temporary)
            return temporary

        staged: list[tuple[Path, Path, Path]] = []
        for path, contents in files.items():
            with writing(path):
                # A rename would replace /dev/null or a pipe with a file. Writing to a folder fails here.
                if path.exists() and not path.is_file():
                    if callable(contents):
                        raise OSError("it is not a regular file")
                    path.write_bytes(contents)
                    continue
                destination = Path(os.path.realpath(path))
                staged.append((path, temporary := beside(destination), destination))
                temporary.write_bytes(b"" if callable(contents) else contents)
                if callable(contents):
                    contents(temporary)
                if destination.exists():
                    # The folder's permissions would let a rename get round a read-only file.
                    os.close(os.open(destination, os.O_WRONLY))
                    temporary.chmod(stat.S_IMODE(destination.stat().st_mode))
        for path, temporary, destination in staged:
            existed, old = destination.exists(), beside(destination)
            # A second name keeps the old file, in case a later rename fails.
            if existed and len(staged) > 1:
                with suppress(OSError):
                    old.hardlink_to(destination)
            with writing(path):
                temporary.replace(destination)
            undo.callback(_restore, destination, old if existed else None)
        undo.pop_all()


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _restore(destination: Path, old: Path | None) -> None:
    with suppress(OSError):
        old.replace(destination) if old else destination.unlink()


def make_folder(path: Path) -> None:
    with writing(path):
        path.mkdir(parents=True, exist_ok=True)
