"""What the commands share: standard streams, `--version`, and errors without tracebacks."""

from __future__ import annotations

import argparse
import gc
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NoReturn

import irkit
from irkit import source
from irkit.errors import Diagnostic, IrkitError, Position, UsageError, collecting_warnings, shorten
from irkit.files import write_atomically, writing

_MAX_SHOWN = 200


class Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str, epilog: str | None = None) -> None:
        super().__init__(prog, description=description, epilog=epilog, allow_abbrev=False)
        self.add_argument("--version", action="store_true", help="print the versions of irkit, StableHLO and IREE")

    def error(self, message: str) -> NoReturn:
        raise UsageError(message)

    def option_names(self) -> list[str]:
        return list(self._option_string_actions)


def run_command(name: str, command: Callable[[list[str]], int], argv: Sequence[str] | None) -> int:
    """Returns the exit status: 1 for a fault in the program or a file, 2 for one in the command line."""
    if argv is None:
        # The process is the command's own. Collecting the young objects of its imports takes a tenth of a short run.
        gc.set_threshold(100_000)
    try:
        with collecting_warnings() as warnings:
            try:
                status = command(list(sys.argv[1:] if argv is None else argv))
                sys.stdout.flush()
                return status
            finally:
                print_diagnostics(name, warnings)
    except IrkitError as error:
        print_diagnostics(name, error.diagnostics)
        return 2 if isinstance(error, UsageError) else 1
    except BrokenPipeError:
        _abandon_stdout()
        return 1
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if os.environ.get("IRKIT_TRACEBACK"):
            raise
        print_diagnostics(name, [_describe_bug(error)])
        for note in getattr(error, "__notes__", ()):
            print(note, file=sys.stderr)
        return 1


def _describe_bug(error: Exception) -> Diagnostic:
    """An exception from a plugin, or from a fault in irkit, at the line that raised it."""
    import traceback

    frame = traceback.extract_tb(error.__traceback__)[-1]
    message = f"{type(error).__name__}: {shorten(str(error))} (IRKIT_TRACEBACK=1 shows the calls)"
    return Diagnostic(message, Position(frame.filename, frame.lineno or 0))


def print_diagnostics(name: str, diagnostics: Iterable[Diagnostic]) -> None:
    diagnostics = list(diagnostics)
    # A person at a terminal wants the first ones; a log keeps them all.
    shown = diagnostics[:_MAX_SHOWN] if sys.stderr.isatty() else diagnostics
    for diagnostic in shown:
        print(diagnostic if diagnostic.position else f"{name}: {diagnostic}", file=sys.stderr)
    if len(shown) < len(diagnostics):
        print(f"{name}: and {len(diagnostics) - len(shown)} more", file=sys.stderr)


def read_input(path: str) -> source.Source:
    return source.Source("<stdin>", sys.stdin.buffer.read()) if path == "-" else source.read(Path(path))


def refuse_overwriting(outputs: Iterable[str | None], inputs: Iterable[str | None]) -> None:
    """Raises if an output is one of the inputs, or another of the outputs. None stands for one that was not given."""
    read = [path for path in inputs if path and os.path.isfile(path)]
    written = [path for path in outputs if path and path != "-"]
    for index, path in enumerate(written):
        if os.path.isfile(path) and any(os.path.samefile(path, other) for other in read):
            raise UsageError(f"the output '{path}' would overwrite the input")
        if os.path.realpath(path) in map(os.path.realpath, written[:index]):
            raise UsageError(f"two outputs are both '{path}'")


def write_output(path: str, data: bytes) -> None:
    if path != "-":
        write_atomically({Path(path): data})
        return
    try:
        sys.stdout.flush()
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        raise
    except OSError:
        _abandon_stdout()
        with writing("<stdout>"):
            raise


def _abandon_stdout() -> None:
    """Keeps the interpreter from failing on the same bytes again as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def print_version() -> None:
    from importlib.metadata import version

    from irkit.backend.compiler import inspect_session
    from irkit.mlir import stablehlo

    print(f"irkit {irkit.__version__}")
    print(f"StableHLO {stablehlo.get_current_version()} (jaxlib {version('jaxlib')})")
    print(f"IREE {inspect_session().version}")
