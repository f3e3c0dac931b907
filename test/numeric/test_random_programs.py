"""A few seeds of the generator in `test/generator`, and tests of the generator itself."""

import functools
import math
import os
import signal

import jax
import numpy as np
import pytest
from generator.check import Case, Failure, Settings, check_calls
from generator.control import CONTROL, OPS
from generator.draw import draw
from generator.ops import DTYPES, RARE_DTYPES, WIDE_DTYPES
from generator.program import Block, Input, Program, Step, from_text, to_text, walk
from generator.shrink import shrink
from generator.worker import Worker

import irkit


@pytest.fixture(scope="module")
def worker():
    with Worker() as made:
        yield made


def assert_passes(worker, seed, settings, symbolic=False):
    program, outcome = worker.check_seed(seed, settings, symbolic)
    assert outcome.kind == "passed", f"{outcome.kind}: {outcome.detail}\n{to_text(program)}"


@pytest.mark.parametrize("seed", range(8))
def test_on_the_cpu(worker, seed):
    assert_passes(worker, seed, Settings())


@pytest.mark.parametrize("seed", range(4))
def test_with_symbolic_sizes(worker, seed):
    assert_passes(worker, seed, Settings(), symbolic=True)


@pytest.mark.parametrize("seed", range(8, 11))
def test_without_fusion(worker, seed):
    assert_passes(worker, seed, Settings(disable=("fuse-small-work",)))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("target", ["vmvx", pytest.param("vulkan", marks=pytest.mark.vulkan)])
def test_on_other_targets(worker, target, seed):
    assert_passes(worker, seed, Settings(target))


NEGATE_AND_TANH = Program(
    (Input("x", (50,), "float32"),),
    Block(
        (),
        (
            Step(("exact",), "unary", ("x",), {"how": "negative"}),
            Step(("inexact",), "smooth", ("x",), {"how": "tanh", "derivative": False}),
        ),
        ("exact", "inexact"),
    ),
)


def test_a_crash_or_a_hang_fails_one_program(worker, monkeypatch):
    for kind, sent in [("crash", signal.SIGKILL), ("hang", signal.SIGSTOP)]:
        assert worker.check(NEGATE_AND_TANH, Settings()).kind == "passed"
        receive = worker.connection.recv

        def receive_and_signal(receive=receive, sent=sent):
            message = receive()
            os.kill(worker.process.pid, sent)
            patch.setattr(worker, "timeout", 0.1 if sent == signal.SIGSTOP else worker.timeout)
            worker.connection.recv = receive
            return message

        with monkeypatch.context() as patch:
            worker.connection.recv = receive_and_signal
            assert worker.check(NEGATE_AND_TANH, Settings()).kind == kind


def test_an_error_of_irkit_is_a_failure(worker):
    assert worker.check(NEGATE_AND_TANH, Settings(disable=("no-such-pass",))).kind == "error"


def _off_by_a_bit(arguments, results, earlier):
    results[0][7] = np.nextafter(results[0][7], np.float32(99))


def _beyond_the_allowance(arguments, results, earlier):
    results[1][7] += 1e-5


def _nan(arguments, results, earlier):
    results[1][7] = np.nan


def _writes_its_argument(arguments, results, earlier):
    arguments[0][7] += 1


def _drifts(arguments, results, earlier):
    if len(earlier) == 3:
        results[1][7] = np.nextafter(results[1][7], np.float32(99))


def _writes_an_old_result(arguments, results, earlier):
    if len(earlier) == 3:
        earlier[0][0][7] += 1


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        (_off_by_a_bit, "wrong"),
        (_beyond_the_allowance, "wrong"),
        (_nan, "wrong"),
        (_writes_its_argument, "overwritten"),
        (_drifts, "unstable"),
        (_writes_an_old_result, "overwritten"),
    ],
)
def test_a_planted_fault_is_caught(monkeypatch, fault, kind):
    monkeypatch.setattr(irkit, "device_put", lambda arrays, target: [x.copy() for x in arrays])
    case, earlier = Case(NEGATE_AND_TANH), []
    expected, function = case.expected(), jax.jit(case.function)

    def call(*arguments):
        results = [np.array(x) for x in function(*arguments)]
        fault(arguments, results, earlier)
        earlier.append(results)
        return results

    check_calls(case, expected, function, "right")
    with pytest.raises(Failure) as caught:
        check_calls(case, expected, call, "planted")
    assert caught.value.args[0] == kind


@functools.cache
def programs(**settings):
    return [draw(seed, **settings) for seed in range(1000)]


def inside(program, *kinds):
    """The steps in the bodies of steps of these kinds."""
    return [x for step in walk(program.main) if step.op in kinds for body in step.bodies for x in walk(body)]


def is_large(program):
    return any(math.prod(x.shape) > 65_536 for x in program.inputs)


def test_shrinking_leaves_only_the_fault():
    """The planted fault needs a scatter in a scan, and an input of over 1,000 elements."""

    def fails(program):
        large = any(math.prod(x.shape) > 1000 for x in program.inputs)
        return large and any(step.op == "scatter" for step in inside(program, "scan"))

    failing = [x for x in programs() if fails(x) and len(list(walk(x.main))) > 8]
    for program in failing[:3]:
        shrunk = shrink(program, fails, tries=300)
        assert fails(shrunk)
        assert len(list(walk(shrunk.main))) <= 3
        assert max(math.prod(x.shape) for x in shrunk.inputs) < 2100
        with jax.enable_x64(shrunk.x64):
            case = Case(shrunk)
            jax.eval_shape(case.function, *case.specs)
    calls = []
    assert shrink(failing[0], calls.append, tries=5) == failing[0]
    assert len(calls) == 5


def test_a_program_is_its_seed_and_its_text():
    for seed, program in enumerate(programs(symbolic=True)[:30]):
        assert draw(seed, symbolic=True) == program == from_text(to_text(program))


def test_the_seeds_cover_every_op_and_option():
    steps = [step for program in programs() for step in walk(program.main)]
    for name, op in OPS.items():
        drawn = [step.options for step in steps if step.op == name]
        assert drawn, name
        for option, choices in op.options.items():
            assert {options[option] for options in drawn} >= set(choices), (name, option)
    for outer in CONTROL:
        nested = {step.op for program in programs() for step in inside(program, outer)}
        assert nested >= set(CONTROL) - {outer if outer == "grad" else None}, outer

    loops = [step for step in steps if step.op in ("scan", "loop")]
    carries = [(body.parameters[1:], body.results[1:]) for step in loops for body in step.bodies]
    assert any(len(old) == 2 and new == old[::-1] for old, new in carries)
    assert any(new[0] == old[0] for old, new in carries)
    assert any(len(set(step.operands[1:])) < len(step.operands[1:]) for step in loops)
    assert {len(step.bodies) for step in steps if step.op == "branch"} == {2, 3}


def test_the_seeds_cover_every_kind_of_input_and_result():
    inputs = [x for program in programs() for x in program.inputs]
    assert {x.dtype for x in inputs} == {*DTYPES, *WIDE_DTYPES, *RARE_DTYPES}
    assert {x.kind for x in inputs} == {"argument", "donated", "constant"}
    assert () in {x.shape for x in inputs}
    assert {math.prod(x.shape) for x in inputs} >= {0, 1, 4096, 4097, 65_536, 65_537}
    assert sum(is_large(x) and bool(inside(x, "scan", "loop")) for x in programs()) > len(programs()) / 8
    assert any(len(x.arguments) > 32 for x in programs())
    assert any(len(set(x.main.results)) < len(x.main.results) for x in programs())
    assert any(x.arguments[0].name in x.main.results for x in programs())

    for program in programs(symbolic=True):
        assert program.sizes[0] != program.sizes[1]
        assert {size for x in program.arguments for size in x.shape} >= set(program.sizes[0])
    on_vulkan = {x.dtype for program in programs(target="vulkan") for x in program.inputs}
    assert on_vulkan & set(WIDE_DTYPES) == {"int64", "uint64"}
