"""Compiled artifacts on disk: one checksummed file for each key, the least recently used evicted.

An entry appears by an atomic rename and never changes, so processes need no lock. The cache only saves
time: one that cannot be read or written is a miss, never an error.
"""

from __future__ import annotations

import functools
import hashlib
import importlib.util
import json
import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from irkit.errors import Diagnostic, IrkitError, Position, UsageError
from irkit.files import write_atomically
from irkit.flags import Flag

DEFAULT_MEGABYTES = 1024

_ENTRY = re.compile(r"[0-9a-f]{64}\.irkit")
_CHECKSUM_SIZE = hashlib.sha256().digest_size
# A flag that makes the compiler print, or read or write a file, has an effect that no key covers.
_HAS_SIDE_EFFECTS = re.compile(
    r"--(?!iree-)|[^=]*(dump|print|import|export|splat|listing|statistics|keep|file|path|-dir|-from|substitute|link-object)"
)


class Entry(NamedTuple):
    vmfb: bytes
    warnings: Sequence[Diagnostic]
    program_flags: Sequence[Flag] = ()
    """Those that the passes chose, which a hit does not run."""


def can_cache(flags: Sequence[str]) -> bool:
    return not any(_HAS_SIDE_EFFECTS.match(flag) for flag in flags)


def key(program: bytes, *settings: object) -> str:
    """Covers the program, the `repr` of the settings, irkit's code, its libraries and the host's CPU."""
    variables = sorted(item for item in os.environ.items() if item[0].startswith("IREE_"))
    digest = hashlib.sha256(_installation() + repr((settings, variables)).encode(errors="backslashreplace"))
    digest.update(program)
    return digest.hexdigest()


@functools.cache
def _installation() -> bytes:
    digest = hashlib.sha256(repr((sys.version_info[:2], _host_cpu())).encode())
    package = Path(__file__).parents[1]
    for path in sorted(package.rglob("*.py")):
        digest.update(os.fsencode(path.relative_to(package)) + hashlib.sha256(path.read_bytes()).digest())
    # Each library's version file, which is read without the cost of importing the library.
    for name, file in (("jaxlib", "version.py"), ("numpy", "version.py"), ("iree", "compiler/version.py")):
        spec = importlib.util.find_spec(name)
        for folder in (spec and spec.submodule_search_locations) or ():
            with suppress(OSError):
                digest.update(Path(folder, file).read_bytes())
    return digest.digest()


def _host_cpu() -> str:
    with suppress(OSError), open("/proc/cpuinfo") as info:
        first_core = info.read(16384).partition("\n\n")[0]
        return repr(re.findall(r"(?m)^(?:vendor_id|cpu family|model|flags|Features|CPU \w+|isa|uarch)\b.*", first_core))
    import platform
    import subprocess

    with suppress(OSError):
        brand = subprocess.run(["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"], capture_output=True).stdout
        return repr((platform.machine(), brand))
    return repr(platform.uname())


def folder() -> Path:
    if chosen := os.environ.get("IRKIT_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "irkit")


def _limit() -> int:
    megabytes = os.environ.get("IRKIT_CACHE_MEGABYTES") or str(DEFAULT_MEGABYTES)
    if not re.fullmatch(r"\d+(\.\d*)?", megabytes):
        raise UsageError(f"IRKIT_CACHE_MEGABYTES is '{megabytes}', which is not a size")
    return int(float(megabytes) * 2**20)


def _checksum(key: str, *parts: bytes) -> bytes:
    digest = hashlib.sha256(key.encode())
    for part in parts:
        digest.update(part)
    return digest.digest()


def get(key: str) -> Entry | None:
    path = folder() / f"{key}.irkit"
    try:
        with path.open("rb") as file:
            checksum, notes, vmfb = file.read(_CHECKSUM_SIZE), file.readline(), file.read()
    except OSError:
        return None
    if checksum != _checksum(key, notes, vmfb):
        return None
    with suppress(OSError):
        os.utime(path)
    warnings, program_flags = json.loads(notes)
    return Entry(
        vmfb,
        [Diagnostic(text, at and Position(*at), severity) for text, at, severity in warnings],
        tuple(Flag(*flag) for flag in program_flags),
    )


def put(key: str, entry: Entry) -> None:
    limit = _limit()
    if len(entry.vmfb) > limit:
        return
    notes = json.dumps([list(entry.warnings), list(entry.program_flags)]).encode() + b"\n"
    with suppress(OSError, IrkitError):
        # An artifact is code that its reader will run, so other users may not plant one.
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically({folder() / f"{key}.irkit": _checksum(key, notes, entry.vmfb) + notes + entry.vmfb})
        _evict(limit)


def _evict(limit: int) -> None:
    entries = []
    for found in os.scandir(folder()):
        # The folder may be one that holds the user's own files too.
        if _ENTRY.fullmatch(found.name):
            with suppress(FileNotFoundError):
                entries.append((found.stat().st_mtime_ns, found.stat().st_size, found.path))
    for _, size, path in sorted(entries, reverse=True):
        limit -= size
        if limit < 0:
            with suppress(FileNotFoundError):
                os.unlink(path)
