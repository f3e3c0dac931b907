"""`irkit-opt`: runs passes on a program and prints the result, as `mlir-opt` does."""

from __future__ import annotations

import argparse
import re
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from irkit.cli import common
from irkit.cli.catalog import Catalog
from irkit.core import Pass, Pipeline, Survey, warn
from irkit.errors import Diagnostic, IrkitError, UsageError, collecting_warnings, in_file, report_warning
from irkit.loader import load
from irkit.mlir import BYTECODE_MAGIC, ir
from irkit.source import Source
from irkit.writer import consumer_of, serialize

_SPLIT_MARKER = re.compile(rb"(?m)^[ \t]*// -----[ \t\r]*$")
_PIPELINE = "--pass-pipeline"
_REPORT = "--report-compatibility"


def main(argv: Sequence[str] | None = None) -> int:
    return common.run_command("irkit-opt", _run, argv)


def _parser() -> common.Parser:
    parser = common.Parser(
        "irkit-opt",
        "Runs passes on a StableHLO program, in the order of their flags, and prints the result.",
        'A pass is a flag: --name, --name=key=value or --name="a=1 b=2". See --list-passes.',
    )
    add = parser.add_argument
    add("input", nargs="?", default="-", help="text, bytecode, a portable artifact or a JAX export (default: stdin)")
    add("-o", dest="output", default="-", metavar="FILE", help="the output (default: stdout)")
    add(_PIPELINE, metavar="TEXT", help="passes in MLIR's syntax: builtin.module(a,b{key=value})")
    add("--load-pass-plugin", action="append", default=[], metavar="FILE", help="a Python file of passes or lowerings")
    add(_REPORT, nargs="?", choices=["table", "json"], help="print the oldest consumers that take the program; =json")
    for flag, summary in {
        "--list-passes": "list the passes and their options",
        "--list-consumers": "list the consumers of --downgrade-stablehlo, and what each one lacks",
        "--split-input-file": "treat the parts between '// -----' lines as programs of their own",
        "--verify-diagnostics": "check diagnostics against the input's expected-error and expected-warning comments",
        "--verify-each": "with --prepare-for-iree, check the contracts of the stages after each pass",
        "--emit-bytecode": "write bytecode; after a downgrade, a portable artifact",
        "--mlir-print-op-generic": "print ops in generic form",
        "--mlir-print-debuginfo": "print locations",
        "--mlir-print-ir-after-all": "print the module to stderr after each pass",
        "--mlir-timing": "print the time of each pass to stderr",
        "--allow-unregistered-dialect": "accepted for mlir-opt's sake; they are always allowed",
    }.items():
        add(flag, action="store_true", help=summary)
    return parser


def _sort_words(argv: Sequence[str], own_flags: Sequence[str]) -> tuple[list[str], list[tuple[str, str]]]:
    """Separates the command's own arguments from the pass flags, whose order and syntax argparse would lose."""
    own: list[str] = []
    pass_flags = []
    words = iter(argv)
    for word in words:
        written, equals, value = word.partition("=")
        # LLVM's tools take one dash or two.
        flag = written if written in own_flags else "--" + written.lstrip("-")
        if word == "--":
            own += [word, *words]
        elif word == "-" or not word.startswith("-"):
            own.append(word)
        elif flag == _PIPELINE:
            if not equals and not (value := next(words, "")):
                raise UsageError(f"{_PIPELINE} needs a value")
            pass_flags.append((flag, value))
        elif flag == _REPORT:
            # Left bare, it would take the file name for its value.
            own.append(f"{flag}={value or 'table'}")
        elif flag in own_flags:
            own.append(flag + equals + value)
        else:
            pass_flags.append((flag, value))
    return own, pass_flags


def _run(argv: list[str]) -> int:
    parser = _parser()
    own, pass_flags = _sort_words(argv, parser.option_names())
    args = parser.parse_args(own)
    if args.version:
        common.print_version()
        return 0
    if args.list_consumers:
        from irkit.cli.compatibility import list_consumers

        print(list_consumers(), end="")
        return 0
    catalog = Catalog(args.load_pass_plugin, parser.option_names(), args.verify_each)
    if args.list_passes:
        print(*catalog.listing(), sep="\n")
        return 0
    steps: list[Pass] = []
    for flag, value in pass_flags:
        steps += catalog.parse_pipeline(value) if flag == _PIPELINE else [catalog.create(flag[2:], value)]

    source = common.read_input(args.input)
    parts = _split(source) if args.split_input_file else [source]
    if args.emit_bytecode and len(parts) > 1:
        raise UsageError("--emit-bytecode writes one module, so it cannot take a split input")
    driver = _Driver(Pipeline(*steps), args)
    outputs = [output for part in parts if (output := driver.process(part)) is not None]
    if args.mlir_timing:
        driver.print_timing()
    # As with mlir-opt, the good parts of a split input reach standard output; a file is all or nothing.
    if not driver.errors or args.output == "-":
        common.write_output(args.output, b"// -----\n".join(outputs))
    if driver.errors:
        raise IrkitError(*driver.errors)
    return 0


def _split(source: Source) -> list[Source]:
    """Each part is padded with lines, so that a diagnostic has its line in the whole file."""
    if source.data.startswith(BYTECODE_MAGIC) or b"\0" in source.data or not _SPLIT_MARKER.search(source.data):
        return [source]
    parts, lines_before = [], 0
    for text in _SPLIT_MARKER.split(source.data):
        parts.append(source._replace(data=b"\n" * lines_before + (text if text.strip() else b"//")))
        lines_before += text.count(b"\n")
    return parts


class _Driver:
    def __init__(self, pipeline: Pipeline, args: argparse.Namespace) -> None:
        self._pipeline, self._args = pipeline, args
        self._nanoseconds: Counter[str] = Counter()
        self.errors: list[Diagnostic] = []

    def process(self, source: Source) -> bytes | None:
        """The output for one program; None if it has errors, expected or not."""
        output, errors = None, []
        with collecting_warnings() as warnings:
            try:
                with in_file(source.name):
                    output = self._transform(source)
            except UsageError:
                raise
            except IrkitError as error:
                errors = list(error.diagnostics)
        if self._args.verify_diagnostics:
            from irkit.cli.expectations import mismatches

            self.errors += mismatches(source.data.decode(errors="replace"), source.name, warnings + errors)
        else:
            self.errors += errors
            for warning in warnings:
                report_warning(warning)
        return output

    def _transform(self, source: Source) -> bytes:
        with self._timing("Parser"):
            module = load(source)
        self._pipeline.apply(module, self._observing)
        if self._args.report_compatibility:
            from irkit.cli.compatibility import report_compatibility

            return report_compatibility(module, self._args.report_compatibility).encode()
        self._check_downgrade(module)
        with self._timing("Output"):
            return self._serialize(module, bytecode=self._args.emit_bytecode)

    def _check_downgrade(self, module: ir.Module) -> None:
        """A pass after the downgrade may have brought back what the consumer lacks."""
        passes = self._pipeline.passes
        if passes and passes[-1].name != "downgrade-stablehlo" and (consumer := consumer_of(module)):
            from irkit.compatibility.driver import explain, obstacles

            for op, gates in {found.op.name: found for found in obstacles(Survey(module), consumer)}.values():
                warn(op, f"was written after the downgrade, and {explain(gates, consumer)}")

    def _serialize(self, module: ir.Module, bytecode: bool) -> bytes:
        generic, debug_info = self._args.mlir_print_op_generic, self._args.mlir_print_debuginfo
        return serialize(module, bytecode=bytecode, generic=generic, debug_info=debug_info)

    @contextmanager
    def _observing(self, step: Pass, module: ir.Module) -> Iterator[None]:
        with self._timing(step.name):
            yield
        if self._args.mlir_print_ir_after_all:
            text = self._serialize(module, bytecode=False).decode()
            print(f"// -----// IR Dump After {step.name} //----- //\n{text}", file=sys.stderr)

    @contextmanager
    def _timing(self, name: str) -> Iterator[None]:
        start = time.perf_counter_ns()
        try:
            yield
        finally:
            self._nanoseconds[name] += time.perf_counter_ns() - start

    def print_timing(self) -> None:
        total = self._nanoseconds.total()
        lines = ["Execution time report", "  ----Wall Time----  ----Name----"]
        for name, spent in [*self._nanoseconds.items(), ("Total", total)]:
            lines.append(f"  {spent / 1e9:8.4f} ({spent / total:6.1%})  {name}")
        print(*lines, sep="\n", file=sys.stderr)
