"""Fourier transforms against NumPy's in double precision."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import irkit

from harness import RUNNABLE_TARGETS, lower, on_iree, run_vmfb


def data(shape, dtype, seed=0):
    real, imag = np.random.default_rng(seed).standard_normal((2, *shape))
    return (real + 1j * imag if np.dtype(dtype).kind == "c" else real).astype(dtype)


def operand(kind, batch, lengths, real):
    shape = (*batch, *lengths[:-1], lengths[-1] // 2 + 1 if kind == "irfftn" else lengths[-1])
    return data(shape, real if kind == "rfftn" else np.result_type(real, 1j))


def transform(library, kind, lengths, x):
    return getattr(library.fft, kind)(x, s=lengths, axes=tuple(range(-len(lengths), 0)))


def assert_near(got, want, label=""):
    assert got.shape == want.shape
    assert np.abs(got - want).max() <= 12 * np.finfo(got.dtype).eps * np.abs(want).max(), label


def check(cases, real, target="cpu"):
    inputs = [operand(*case, real) for case in cases]

    def function(*xs):
        return [transform(jnp, kind, lengths, x) for (kind, _, lengths), x in zip(cases, xs, strict=True)]

    results = on_iree(lower(function, *inputs), *inputs, target=target)
    for (kind, _, lengths), x, got in zip(cases, inputs, results, strict=True):
        assert_near(got, transform(np, kind, lengths, x.astype(np.result_type(x, np.float64))), (kind, lengths))


KINDS = ["fftn", "ifftn", "rfftn", "irfftn"]


@pytest.mark.parametrize("kind", KINDS)
def test_lengths_of_every_kind(kind):
    check([(kind, (3,), (n,)) for n in (1, 2, 15, 34, 400)], np.float32)


def test_every_radix_and_a_large_prime():
    check([("fftn", (), (n,)) for n in (77, 26, 4096, 10007)], np.float32)


def test_several_axes_in_double_precision(x64):
    check([("fftn", (), (3, 5, 6)), ("rfftn", (2,), (17, 12)), ("irfftn", (), (4, 9)), ("ifftn", (), (6, 1))], float)


def test_a_batch_that_is_shared_among_workers():
    check([("rfftn", (13, 17), (256,))], np.float32)


@pytest.mark.parametrize("target", RUNNABLE_TARGETS[1:])
def test_scalar_targets(target):
    check([("rfftn", (2,), (3, 12)), ("irfftn", (), (17,)), ("ifftn", (2,), (8,))], np.float32, target)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_every_short_length(kind):
    check([(kind, (2,), (n,)) for n in range(1, 70)], np.float32)


def test_a_symbolic_batch():
    def function(x):
        return jnp.fft.irfft(jnp.fft.rfft(x) * 2j, 20), jnp.fft.rfft(x)

    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, 20"), np.float32)
    vmfb = irkit.compile(jax.export.export(jax.jit(function))(spec).mlir_module())["cpu"].vmfb
    for batch in (1, 5000):
        x = data((batch, 20), np.float32)
        want = [np.asarray(y) for y in function(x)]
        for got, expected in zip(run_vmfb(vmfb, [x], want), want, strict=True):
            assert_near(got, expected)
