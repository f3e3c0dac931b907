"""One use of IREE's compiler. It runs only in a worker, because the compiler can end its process."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence

from iree.compiler import api
from iree.compiler.api import ctypes_dl

from irkit.backend.protocol import Job, Reply

_SEVERITIES = {1: "warning", 2: "error"}
_DiagnosticCallback = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p)

# These are in IREE's stable C API, but `iree.compiler.api` does not wrap them.
_library = ctypes_dl._dylib
_library.ireeCompilerGetRevision.restype = ctypes.c_char_p
_library.ireeCompilerGetAPIVersion.restype = ctypes.c_int
_enable_diagnostics = _library.ireeCompilerInvocationEnableCallbackDiagnostics
_enable_diagnostics.argtypes = [ctypes.c_void_p, ctypes.c_int, _DiagnosticCallback, ctypes.c_void_p]
_dump_phases = _library.ireeCompilerInvocationSetDumpCompilationPhasesTo
_dump_phases.argtypes = [ctypes.c_void_p, ctypes.c_char_p]


def describe_version() -> str:
    major, minor = divmod(_library.ireeCompilerGetAPIVersion(), 1 << 16)
    return f"{_library.ireeCompilerGetRevision().decode()}, API {major}.{minor}"


def _names(flags: Sequence[str]) -> set[str]:
    return {flag.partition("=")[0] for flag in flags}


def run(job: Job, module: bytes) -> tuple[Reply, bytes]:
    """Compiles a module to VM bytecode. With no module, only reads the flags back."""
    # Each job has a new session, because list flags append: a reused one would keep its first target.
    session = api.Session()
    process_wide = not _names(job.flags) <= _names(session.get_flags())
    reply = Reply(retire=process_wide)
    if process_wide:
        # All the flags go this way, since only then do those of the optimisation level take effect.
        # On a bad flag LLVM says why and exits; it can parse its command line only once.
        session.close()
        api._initializeGlobalCL("irkit", *job.flags)
        session = api.Session()
    with session:
        try:
            if not process_wide:
                session.set_flags(*job.flags)
        except ValueError as error:
            reply.bad_flags = str(error).removeprefix("Error parsing flags:")
            return reply, b""
        if module:
            return reply, _compile(session, job, module, reply.diagnostics)
        reply.flags, reply.version = sorted(session.get_flags()), describe_version()
        return reply, b""


def _compile(session: api.Session, job: Job, module: bytes, diagnostics: list[tuple[str, str]]) -> bytes:
    def record(severity: int, message: int, length: int, _: int) -> None:
        if severity in _SEVERITIES:
            # What follows the first line quotes IR, constants and all.
            start = ctypes.string_at(message, min(length, 4096)).partition(b"\n")[0]
            diagnostics.append((_SEVERITIES[severity], start.decode(errors="replace")))

    callback = _DiagnosticCallback(record)
    with session.invocation() as invocation:
        _enable_diagnostics(invocation._inv_p, 0, callback, None)
        if job.dump_dir:
            _dump_phases(invocation._inv_p, job.dump_dir)
        if not invocation.parse_source(api.Source.wrap_buffer(session, module)) or not invocation.execute():
            return b""
        with api.Output.open_membuffer() as output:
            try:
                invocation.output_vm_bytecode(output)
            except ValueError as error:
                diagnostics.append(("error", str(error)))
                return b""
            return bytes(output.map_memory())
