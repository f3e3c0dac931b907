"""The default passes, and the way from a source to one artifact for each target.

The passes are imported where they are used, because a cache hit must not pay for importing jaxlib.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import irkit
from irkit import extensions, flags, processes
from irkit import source as sources
from irkit.backend import cache
from irkit.errors import Diagnostic, IrkitError, UsageError, collecting_warnings, did_you_mean, in_file, report_warning
from irkit.files import make_folder, write_atomically
from irkit.released import RETIRED
from irkit.targets import Target, resolve_all

if TYPE_CHECKING:
    from irkit.artifact.archive import Writer
    from irkit.artifact.manifest import Manifest
    from irkit.core import Observer, Pass, Pipeline
    from irkit.mlir import ir

_LARGE_SOURCE_BYTES = 2**26
_DEMOTIONS = (("f64", "f32"), ("i64", "i32"))

STAGES = ("normalize", "types", "math", "indexing", "dynamic", "tune", "workarounds", "memory")
"""In order. Each is a folder of `irkit/passes/`, whose `__init__.py` lists its passes and states its contract."""
_LAST = ("choose-flags", "check-legality")
VERIFY_VARIABLE = "IRKIT_VERIFY_EACH"


def default_passes(
    targets: Sequence[Target],
    *,
    demote_f64: bool = False,
    disable: Collection[str] = (),
    before_tuning: Sequence[Pass] = (),
    verify_each: bool = False,
) -> Pipeline:
    """The passes that make a module which IREE compiles rightly for all of `targets`.

    With `verify_each`, the contract of each stage is checked after it, and again after every later pass.
    """
    from irkit.core import Pipeline, VerifyStages
    from irkit.passes import create_pass, find_stage

    stages, names = tuple(map(find_stage, STAGES)), tuple(target.name for target in targets)
    known = {*(name for stage in stages for name in stage.passes), *_LAST, *(step.name for step in before_tuning)}
    for name in set(disable) - known - set(RETIRED):
        raise UsageError(f"cannot disable '{name}', which is not in the default pipeline{did_you_mean(name, known)}")
    verify_each = verify_each or os.environ.get(VERIFY_VARIABLE) == "1"
    steps: list[Pass] = []
    for number, stage in enumerate(stages):
        steps += before_tuning if stage.name == "tune" else ()
        for name in stage.passes:
            if demote_f64 or name != "demote-f64":
                steps.append(create_pass(name, targets=names, prefer=targets[0].platform))
            if verify_each:
                steps.append(VerifyStages(stages[: number + (name == stage.passes[-1])], names, name, disable))
    steps += [create_pass(name, targets=names) for name in _LAST]
    # An op that should be gone is an error in any case, unless the user has taken a pass out.
    steps += [] if disable else [VerifyStages(stages, names, "the last pass", by_name_only=True)]
    return Pipeline(*(step for step in steps if step.name not in disable))


class Artifact(NamedTuple):
    """One `.vmfb` file."""

    targets: tuple[str, ...]
    """One name, or several for a bundle."""
    vmfb: bytes
    flags: tuple[str, ...]
    cached: bool

    def __repr__(self) -> str:
        return f"<irkit.Artifact for {', '.join(self.targets)}: {len(self.vmfb)} bytes>"

    def save(self, path: str | os.PathLike[str]) -> None:
        write_atomically({Path(path): self.vmfb})


def compile(
    source: Any,
    targets: str | Iterable[str] = "cpu",
    options: flags.Options = None,
    *,
    bundle: bool = False,
    execution_model: str = "sync",
    passes: Iterable[Pass | type[Pass] | str] = (),
    disable: Iterable[str] = (),
    timeout: float | None = None,
    cache: bool = True,
    dump_dir: str | os.PathLike[str] | None = None,
    parameters: str | os.PathLike[str] | None = None,
    progress: Callable[[Artifact], object] | None = None,
) -> dict[str, Artifact]:
    """Compiles a program to VM bytecode, and returns the artifact of each target under the target's name.

    Args:
      source: anything that `irkit.load` takes.
      targets: a name such as `"cpu"` or `"cuda:sm_90"`, or several, which compile in parallel.
      options: IREE's flags, as a mapping, a list of `--name=value`, or XLA's `CompileOptions`.
      bundle: make one artifact that serves all the targets.
      execution_model: `"async"` adds a wait and a signal fence to the arguments of each function.
      passes: passes to run before the default ones.
      disable: names of default passes to leave out.
      timeout: the seconds that IREE may take for one artifact.
      cache: whether to use the cache on disk.
      dump_dir: a folder for the module after each pass and each of IREE's phases.
      parameters: a parameter archive to write, which takes the large constants out of all the artifacts.
      progress: called with each artifact as it becomes ready.
    """
    chosen = resolve_all(targets)
    if timeout is not None and not timeout > 0:
        raise UsageError(f"the timeout is {timeout:g} s; it must be above zero")
    read = sources.read(source)
    artifacts = {}
    with _writing_archive(parameters) as archive, in_file(read.name):
        use_cache = cache and not dump_dir
        request = _Request(
            read, options, execution_model, tuple(passes), frozenset(disable), timeout, use_cache, archive
        )
        builds = [_Build(request, group, dump_dir) for group in _groups(chosen, bundle)]
        for artifact in _finish(builds, request):
            artifacts.update(dict.fromkeys(artifact.targets, artifact))
            if progress:
                progress(artifact)
    for warning in dict.fromkeys(warning for build in builds for warning in build.warnings):
        report_warning(warning)
    return {target.name: artifacts[target.name] for target in chosen}


@contextmanager
def _writing_archive(path: str | os.PathLike[str] | None) -> Iterator[Writer | None]:
    """The file appears only if the block succeeds."""
    if path is None:
        yield None
        return
    from irkit.artifact.archive import Writer, save

    with closing(Writer(Path(path))) as archive:
        yield archive
        save(archive.index, archive.path, {})


def chosen_flags(
    source: Any,
    targets: str | Iterable[str] = "cpu",
    options: flags.Options = None,
    *,
    bundle: bool = False,
    execution_model: str = "sync",
    passes: Iterable[Pass | type[Pass] | str] = (),
    disable: Iterable[str] = (),
) -> dict[tuple[str, ...], list[flags.Flag]]:
    """The flags that `compile` would give IREE for each artifact. With no source, those that every program gets."""
    read = sources.Source("", b"") if source is None else sources.read(source)
    request = _Request(read, options, execution_model, tuple(passes), frozenset(disable))
    builds = [_Build(request, group, None) for group in _groups(resolve_all(targets), bundle)]
    if source is not None:
        with in_file(read.name):
            _prepare(builds, read)
    return {build.names: build.resolve_flags() for build in builds}


def _groups(targets: Sequence[Target], bundle: bool) -> list[Sequence[Target]]:
    """The targets of each artifact."""
    return [targets] if bundle else [(target,) for target in targets]


class _Request(NamedTuple):
    """What all the artifacts of one call share."""

    source: sources.Source
    options: flags.Options
    execution_model: str
    passes: tuple[Pass | type[Pass] | str, ...]
    disable: frozenset[str]
    timeout: float | None = None
    use_cache: bool = False
    archive: Writer | None = None


class _Build:
    """The making of one artifact."""

    manifest: Manifest

    def __init__(self, request: _Request, targets: Sequence[Target], dump_dir: str | os.PathLike[str] | None) -> None:
        self.request, self.targets = request, targets
        self.names = tuple(target.name for target in targets)
        self.program_flags: Sequence[flags.Flag] = ()
        given = self.resolve_flags()
        self.demoted = frozenset(w for w, n in _DEMOTIONS if flags.is_set(given, f"iree-input-demote-{w}-to-{n}"))
        self.dump_dir = Path(dump_dir, file_stem(self.names)) if dump_dir else None
        self.warnings: list[Diagnostic] = []
        self.cacheable = request.use_cache and cache.can_cache(self.words)
        self.key: str | None = None

    def resolve_flags(self) -> list[flags.Flag]:
        return flags.resolve(self.targets, self.request.options, self.request.execution_model, self.program_flags)

    @property
    def words(self) -> tuple[str, ...]:
        return tuple(map(str, self.resolve_flags()))

    def look_up_source(self) -> Artifact | None:
        # No key can cover the user's own passes and lowerings, so with those the key is their output.
        # A parameter archive, too, comes only from running the passes.
        if not self.cacheable or self.request.passes or extensions.LOWERINGS or self.request.archive:
            return None
        source = self.request.source
        # The origins count, since they decide whether the program's flags override a value.
        settings = (source._replace(data=b""), self.names, self.resolve_flags(), sorted(self.request.disable))
        return self._look_up(cache.key(source.data, *settings))

    def _look_up(self, key: str) -> Artifact | None:
        self.key = key
        if entry := cache.get(key):
            self.warnings += entry.warnings
            self.program_flags = entry.program_flags
            return Artifact(self.names, entry.vmfb, self.words, cached=True)
        return None

    def prepare(self, module: ir.Module) -> bytes:
        """Runs the passes on `module`, in place."""
        from irkit import mlir, signatures
        from irkit.artifact.manifest import Manifest
        from irkit.core import Pipeline
        from irkit.passes import _externalize as weights

        archive = self.request.archive
        early = [weights.ExternalizeConstants(archive.add, self.demoted)] if archive else []
        default = default_passes(
            self.targets, demote_f64="f64" in self.demoted, disable=self.request.disable, before_tuning=early
        )
        observer = _dumping(module, self.dump_dir) if self.dump_dir else None
        with collecting_warnings() as warnings:
            Pipeline(*self.request.passes).apply(module, observer)
            boundary = signatures.Boundary(module)
            default.apply(module, observer)
            if archive:
                # The passes that carry complex numbers into kernels know constants, and not parameters.
                Pipeline(weights.ExternalizeConstants(archive.add, self.demoted, complex=True)).apply(module, observer)
        self.warnings += warnings
        self.program_flags = _take_flags(module)
        functions, callbacks = boundary.after_passes(module, self.demoted)
        self.manifest = Manifest(self.names, functions, callbacks, archive.path.name if archive else None, _versions())
        return mlir.to_bytecode(module)

    def compile(self, prepared: bytes) -> Artifact:
        from irkit.artifact import manifest
        from irkit.backend.compiler import compile_module

        words = self.words
        if self.cacheable and not self.key and (found := self._look_up(cache.key(prepared, words, self.manifest))):
            return found
        with collecting_warnings() as warnings:
            vmfb = compile_module(prepared, words, timeout=self.request.timeout, dump_dir=self.dump_dir)
        self.warnings += warnings
        # A flag may have asked for text in place of bytecode.
        if manifest.looks_like_vmfb(vmfb):
            vmfb = manifest.attach(vmfb, self.manifest)
        if self.key:
            cache.put(self.key, cache.Entry(vmfb, self.warnings, self.program_flags))
        return Artifact(self.names, vmfb, words, cached=False)


def _take_flags(module: ir.Module) -> list[flags.Flag]:
    """Removes and returns the flags that a pass chose for the program."""
    attributes = module.operation.attributes
    if flags.PROGRAM_ATTRIBUTE not in attributes:
        return []
    try:
        chosen = [(named.name, *(text.value for text in named.attr)) for named in attributes[flags.PROGRAM_ATTRIBUTE]]
        found = [flags.for_program(name, value, reason) for name, value, reason in chosen]
    except (AttributeError, TypeError, ValueError):
        raise IrkitError(f"'{flags.PROGRAM_ATTRIBUTE}' must map each flag's name to [value, reason]") from None
    del attributes[flags.PROGRAM_ATTRIBUTE]
    return found


def _versions() -> dict[str, str]:
    from importlib.metadata import version

    from irkit.mlir import stablehlo

    return {
        "irkit": irkit.__version__,
        "iree": version("iree-base-compiler"),
        "stablehlo": stablehlo.get_current_version(),
    }


def file_stem(names: Sequence[str]) -> str:
    """What the file or folder of an artifact for these targets is called."""
    return "+".join(names).replace(":", "-")


def _finish(builds: Sequence[_Build], request: _Request) -> Iterator[Artifact]:
    """Yields each artifact as it becomes ready."""
    missing = []
    for build in builds:
        if found := build.look_up_source():
            yield found
        else:
            missing.append(build)
    if not missing:
        return

    from irkit.backend import pool

    # Reading a large module is the peak of memory, to which idle workers would add.
    if len(request.source.data) < _LARGE_SOURCE_BYTES:
        pool.warm(len(missing))
    prepared = _prepare(missing, request.source)
    if len(missing) == 1:
        yield missing[0].compile(prepared.pop())
    else:
        yield from _compile_in_parallel(missing, prepared, processes.cores())


def _prepare(builds: Sequence[_Build], source: sources.Source) -> list[bytes]:
    """The module that IREE gets for each build. One error lists what any of the targets refuses."""
    from irkit import mlir
    from irkit.loader import load

    with collecting_warnings() as warnings:
        module = load(source)
    prepared: list[bytes] = []
    refusals: list[Diagnostic] = []
    # A flag can name a file to write or a program to run, so an input does not get to choose any.
    if flags.PROGRAM_ATTRIBUTE in module.operation.attributes:
        del module.operation.attributes[flags.PROGRAM_ATTRIBUTE]
    for build in builds:
        build.warnings += warnings
        try:
            prepared.append(build.prepare(module if build is builds[-1] else mlir.clone(module)))
        except UsageError:
            raise
        except IrkitError as error:
            refusals += error.diagnostics
    if refusals:
        raise IrkitError(*refusals)
    return prepared


def _compile_in_parallel(builds: Sequence[_Build], prepared: Sequence[bytes], threads: int) -> Iterator[Artifact]:
    from concurrent.futures import ThreadPoolExecutor, as_completed

    executor = ThreadPoolExecutor(threads)
    try:
        futures = {executor.submit(b.compile, module): b for b, module in zip(builds, prepared, strict=True)}
        for future in as_completed(futures):
            try:
                yield future.result()
            except IrkitError as error:
                name = futures[future].names[0]
                raise type(error)(
                    *(d._replace(message=f"for {name}: {d.message}") for d in error.diagnostics)
                ) from None
    except Exception:
        executor.shutdown(cancel_futures=True)
        raise
    finally:
        # An interrupt does not wait for the compiles that have started.
        executor.shutdown(wait=False, cancel_futures=True)


def _dumping(module: ir.Module, folder: Path) -> Observer:
    """Writes the module now, and again after each pass that changes it."""
    from irkit.writer import serialize

    make_folder(folder)
    count, last = 0, b""

    def dump(name: str) -> None:
        nonlocal count, last
        text = serialize(module, debug_info=True)
        if text != last:
            safe_name = "".join(c if c.isalnum() else "-" for c in name)[:80]
            write_atomically({folder / f"irkit.{count:02}.{safe_name}.mlir": text})
            count, last = count + 1, text

    @contextmanager
    def observer(step: Pass, module: ir.Module) -> Iterator[None]:
        yield
        dump(step.name)

    dump("input")
    return observer
