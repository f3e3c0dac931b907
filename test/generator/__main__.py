"""Checks random JAX programs against XLA. Prints a line for each failure, and exits with 1 if there is any."""

import argparse
import contextlib
import os
import sys
import warnings
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
os.environ["JAX_PLATFORMS"] = "cpu"

import jax

from generator.check import Case, Settings
from generator.program import from_text, to_text
from generator.shrink import shrink
from generator.worker import Worker


def cases(text):
    if Path(text).is_file():
        try:
            return [(text, from_text(Path(text).read_text()))]
        except (SyntaxError, KeyError) as error:
            raise argparse.ArgumentTypeError(f"{text} is not a program: {error}") from None
    first, _, end = text.partition(":")
    return [(seed, None) for seed in range(int(first), int(end or int(first) + 1))]


def parse():
    parser = argparse.ArgumentParser("python test/generator", description=__doc__)
    add = parser.add_argument
    add("cases", nargs="+", type=cases, help="a seed, a range FIRST:END without its end, or a file from --save")
    add("--target", default="cpu")
    add("--symbolic", action="store_true", help="draw symbolic sizes, and call one artifact at two sets of them")
    add("--disable", action="append", default=[], metavar="PASS")
    add("--compile-only", action="store_true", help="for a target whose device is not here")
    add("--shrink", nargs="?", type=int, const=60, metavar="TRIES", help="shrink and print each failure (60 tries)")
    add("--save", type=Path, metavar="FOLDER", help="write each failure's program, jaxpr and StableHLO")
    add("--show", action="store_true", help="print, and with --save write, the programs that pass too")
    add("--timeout", type=float, default=180, metavar="SECONDS", help="after which a program has hung")
    return parser.parse_args()


def save(program, target, stem):
    stem.parent.mkdir(parents=True, exist_ok=True)
    Path(f"{stem}.program").write_text(to_text(program) + "\n")
    with jax.enable_x64(program.x64):
        case = Case(program, target)
        Path(f"{stem}.jaxpr").write_text(f"{jax.make_jaxpr(case.function)(*case.specs)}\n")
        with contextlib.suppress(Exception):  # The failure, which has been printed, may be in lowering.
            Path(f"{stem}.mlir").write_text(case.lower().as_text())
    print(f"wrote {stem}.jaxpr and .mlir; rerun with: python test/generator --target {target} {stem}.program")


def main():
    options = parse()
    warnings.filterwarnings("ignore", "Some donated buffers were not usable")
    settings = Settings(options.target, tuple(options.disable), not options.compile_only)
    mode, failed = options.target + "-symbolic" * options.symbolic, 0
    chosen = [case for group in options.cases for case in group]
    with Worker(options.timeout) as worker:
        for name, program in chosen:
            if program:
                outcome = worker.check(program, settings)
            else:
                program, outcome = worker.check_seed(name, settings, options.symbolic)
            fails = outcome.kind != "passed"
            failed += fails
            if fails or options.show:
                print(f"{mode} {name}: {outcome.kind}: {outcome.detail}", flush=True)
            if fails and options.shrink:
                program = shrink(
                    program, lambda x, old=outcome: worker.check(x, settings).symptom == old.symptom, options.shrink
                )
                print("shrunk: {}: {}".format(*worker.check(program, settings)))
            if options.show or (fails and options.shrink):
                print(to_text(program), flush=True)
            if options.save and (fails or options.show) and outcome.kind != "rejected":
                save(program, options.target, options.save / f"{mode}-{Path(str(name)).stem}")
    print(f"{failed} of {len(chosen)} failed")
    return int(failed > 0)


sys.exit(main())
