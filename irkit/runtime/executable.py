"""An artifact, loaded on a device."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from irkit import manifest
from irkit.errors import IrkitError, UsageError, did_you_mean
from irkit.files import write_atomically
from irkit.runtime import bindings, callbacks, parameters, profiler
from irkit.runtime.bindings import failing_as, rt
from irkit.runtime.buffer import Buffer
from irkit.runtime.device import INLINE, THREADED, Device
from irkit.runtime.event import Event
from irkit.runtime.function import Context, Function


class Executable:
    """Made by `Client.load` or `Client.compile`. Several threads may call it; their calls take turns."""

    def __init__(
        self,
        vmfb: bytes,
        about: manifest.Manifest,
        device: Device,
        driver: str | None,
        archive: Path | None,
        host_callbacks: Mapping[str, callbacks.Callback],
    ) -> None:
        self.device = device
        self._vmfb, self._manifest, self._archive = vmfb, about, archive
        instance = bindings.instance()
        unreadable = f"IREE {bindings.version()} cannot load the artifact, which IREE {about.versions['iree']} compiled"
        with failing_as(unreadable):
            self._module = rt.VmModule.copy_buffer(instance, vmfb)
        self._is_async = any("iree.abi.model" in self._module.lookup_function(f).reflection for f in about.functions)
        self.driver = driver or self._choose_driver()

        raised: list[BaseException] = []
        modules = [rt.create_hal_module(instance, device._open(self.driver))]
        if archive:
            modules.append(parameters.vm_module(archive))
        if about.callbacks:
            modules.append(callbacks.vm_module(about.callbacks, host_callbacks, device, raised, self._is_async))
        with failing_as(f"cannot load the program on {device!r}" + (f" with '{archive}'" if archive else "")):
            native = rt.VmContext(instance, [*modules, self._module])
            self._context = Context(native, device, raised, threaded=self.driver == THREADED)
        self._functions: dict[str | None, Function] = {}

    def __repr__(self) -> str:
        return f"<irkit.runtime.Executable {', '.join('@' + name for name in self.functions)} on {self.driver}>"

    @property
    def functions(self) -> Mapping[str, manifest.Function]:
        """The signature and cost of each public function."""
        return dict(self._manifest.functions)

    def signature(self, function: str | None = None) -> manifest.Function:
        return self._manifest.functions[self.function_name(function)]

    def execute(
        self, arguments: Sequence[Any] = (), function: str | None = None, *, wait_for: Iterable[Event] = ()
    ) -> list[Buffer]:
        """Calls a function: by default `main`, or the only one. The arguments are buffers, or arrays to be copied.

        If the program was compiled for asynchronous execution, this returns once the work is queued.
        """
        if not isinstance(arguments, list | tuple):
            raise UsageError(f"the arguments go in a list, not in a {type(arguments).__name__}")
        entry = self._functions.get(function) or self._function(function)
        results = None if wait_for else entry.shortcut(arguments)
        return entry.call(entry.check(arguments), wait_for) if results is None else results

    def profile(self, arguments: Sequence[Any] = (), function: str | None = None) -> profiler.Profile:
        """Times each dispatch of one call, made in another process on copies of the arguments."""
        self._refuse_callbacks("profile")
        entry = self._function(function)
        return profiler.record(self._vmfb, entry, entry.check(arguments), self.device, self.driver, self._archive)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the artifact, and beside it the parameter archive if there is one."""
        self._refuse_callbacks("save")
        if self._archive and self._manifest.parameters:
            parameters.copy(self._archive, Path(path).with_name(Path(self._manifest.parameters).name))
        write_atomically({Path(path): self._vmfb})

    def _refuse_callbacks(self, verb: str) -> None:
        if self._manifest.callbacks:
            names = ", ".join(f"'{name}'" for name in self._manifest.callbacks)
            raise IrkitError(f"cannot {verb} a program with host callbacks ({names}), which exist only in this process")

    def check_arguments(self, arguments: Sequence[Any], function: str | None = None) -> None:
        """Raises what `execute` would for a wrong count, shape or dtype, and runs nothing."""
        self._function(function).check(arguments)

    def function_name(self, function: str | None = None) -> str:
        """The function that `execute` would call."""
        known = self._manifest.functions
        name = function if function is not None else next(iter(known)) if len(known) == 1 else "main"
        if name not in known:
            hint = did_you_mean(name, known) or f"; it has {', '.join(known)}"
            raise UsageError(f"the program has no public function '{name}'{hint}")
        return name

    def _function(self, function: str | None) -> Function:
        name = self.function_name(function)
        entry = Function(name, self._manifest.functions[name], self._module.lookup_function(name), self._context)
        return self._functions.setdefault(function, entry)

    def _choose_driver(self) -> str:
        """Waking the threads costs more than a small program's whole call."""
        if not self.device.is_host:
            return self.device.driver
        functions = self._manifest.functions
        # The inline driver would make the caller wait for the fences.
        if self._is_async:
            return THREADED
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        return THREADED if cores > 1 and any(function.cost.threaded for function in functions.values()) else INLINE
