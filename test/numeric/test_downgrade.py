"""A downgraded program gives the answer of the original: on today's XLA, and on real old consumers."""

import functools

import numpy as np
import pytest
from downgrade_cases import CASES, LAPACK_CASES, case
from jax import lax
from old_consumers import OLD_IREE, on_old_iree, on_old_jaxlib

import irkit
from irkit.passes.downgrade_stablehlo import downgrade

from harness import RunError, assert_close, lower, on_xla

pytestmark = pytest.mark.filterwarnings("ignore::irkit.IrkitWarning")


def ulps(name):
    return 256 if name in LAPACK_CASES else 32


@pytest.mark.parametrize("name", CASES)
def test_the_oldest_text_reads_back_with_the_same_answer(name):
    text, inputs, want = case(name)
    assert_close(on_xla(irkit.load(downgrade(text)), *inputs), want, ulps(name))


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_ormqr_without_its_call(dtype):
    def function(a, tau, c):
        sides = [(c, True), (c.mT, False)]
        return [lax.linalg.ormqr(a, tau, x, left=left, transpose=t) for x, left in sides for t in (False, True)]

    real, imag = np.random.default_rng(0).normal(size=(2, 2, 9, 7))
    a, c = np.split((real + 1j * imag if dtype == np.complex64 else real).astype(dtype), [4], -1)
    # The first column needs no reflector, so its tau is zero.
    a[0, :, 0] = np.eye(9)[0]
    packed, tau = np.linalg.qr(a, mode="raw")
    inputs = [np.swapaxes(packed, -1, -2).astype(dtype), tau.astype(dtype), c]
    old = downgrade(text := lower(function, *inputs), "jaxlib-0.4.38")
    assert "mqr" in text and "mqr_ffi" not in str(irkit.load(old))
    assert_close(on_xla(irkit.load(old), *inputs), on_xla(text, *inputs))


@pytest.mark.parametrize("name", [name for name in CASES if name not in LAPACK_CASES])
def test_the_rewrites_for_iree_keep_the_answer(name):
    text, inputs, want = case(name)
    assert_close(on_xla(irkit.load(downgrade(text, OLD_IREE)), *inputs), want, ulps(name))


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    @functools.cache
    def run(consumer, bytecode):
        programs = {name: (downgrade(case(name)[0], consumer, bytecode=bytecode), case(name)[1]) for name in CASES}
        return on_old_jaxlib(consumer, programs, tmp_path_factory.mktemp("old"))

    return run


@pytest.mark.old_consumer
@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(
    ("consumer", "bytecode"),
    [("jaxlib-0.4.13", False), ("jaxlib-0.4.13", True), ("jaxlib-0.4.25", False), ("jaxlib-0.4.38", True)],
)
def test_on_an_old_jaxlib(consumer, bytecode, name, outcomes):
    got = outcomes(consumer, bytecode)[name]
    if isinstance(got, RunError):
        raise got
    assert_close(got, case(name)[2], ulps(name))


@pytest.mark.old_consumer
def test_an_old_jaxlib_needs_the_downgrade(tmp_path):
    (got,) = on_old_jaxlib("jaxlib-0.4.13", {"plain": case("first_wave")[:2]}, tmp_path).values()
    assert isinstance(got, RunError)


@pytest.mark.old_consumer
@pytest.mark.parametrize("name", [name for name in CASES if name not in LAPACK_CASES])
def test_on_an_old_iree(name, tmp_path):
    text, inputs, want = case(name)
    assert_close(on_old_iree(downgrade(text, OLD_IREE), inputs, want, tmp_path), want)


@pytest.mark.old_consumer
def test_an_old_iree_needs_the_downgrade(tmp_path):
    with pytest.raises(RunError):
        on_old_iree(*case("second_wave"), tmp_path)
