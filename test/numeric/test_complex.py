"""Complex numbers, carried as pairs of reals."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from elementwise import BINARY, assert_within, program
from jax import lax

import irkit

from harness import RUNNABLE_TARGETS, assert_close, assert_matches_xla, on_iree, run_vmfb

# The reference, and the most ulp of error, measured against the result's magnitude.
FUNCTIONS = {
    "divide": (np.divide, 4),
    "sqrt": (np.sqrt, 3),
    "rsqrt": (lambda z: 1 / np.sqrt(z), 6),
    "sign": (lambda z: z / abs(z), 3),
    "exponential": (np.exp, 4),
    "exponential_minus_one": (np.expm1, 6),
    "log": (np.log, 4),
    "log_plus_one": (lambda z: np.where(abs(z) < 1e-3, sum(-((-z) ** n) / n for n in range(1, 8)), np.log(1 + z)), 6),
    "sine": (np.sin, 6),
    "cosine": (np.cos, 6),
    "tan": (np.tan, 12),
    "tanh": (np.tanh, 12),
    "cbrt": (lambda z: z ** (np.longdouble(1) / 3), 6),
}


def normal(*shape, seed=0, dtype=np.complex64):
    real, imag = np.random.default_rng(seed).standard_normal((2, *shape))
    return (real + 1j * imag).astype(dtype)


def spread(dtype, seed):
    """Parts of every size, independently."""
    rng = np.random.default_rng(seed)
    reach = rng.choice([1, 3, 7, np.finfo(dtype).maxexp - 24], 1024)
    real, imag = rng.choice([-1, 1], (2, 1024)) * np.exp2(rng.uniform(-1, 1, (2, 1024)) * reach)
    return (real + 1j * imag).astype(dtype)


@pytest.mark.parametrize("bits", [32, pytest.param(64, marks=pytest.mark.slow)])
def test_functions_over_the_whole_range(bits):
    z, w = (spread(f"complex{2 * bits}", seed) for seed in (0, 1))
    results = on_iree(program(FUNCTIONS, f"complex<f{bits}>", z.shape), z, w)
    for (name, (reference, limit)), got in zip(FUNCTIONS.items(), results, strict=True):
        inputs = [z, w] if name in BINARY else [z]
        with np.errstate(all="ignore"):
            want = reference(*(v.astype(np.clongdouble) for v in inputs))
            finite = np.isfinite(want.astype(got.dtype))
        # The smaller part of a result this small may be subnormal, and flushed.
        usual = finite & (abs(want) > np.finfo(got.dtype).tiny / np.finfo(got.dtype).eps)
        assert_within(limit, got[usual], want[usual], [v[usual] for v in inputs], name)
        assert not np.isfinite(got[~finite]).any()


def test_branch_cuts_and_special_values():
    inf = np.inf
    z = np.array([complex(-4, 0.0), complex(-4, -0.0), 0, 1, inf, -inf, complex(1, inf), 3e38 + 3e38j], np.complex64)
    root, logarithm, size = on_iree(program(["sqrt", "log", "abs:f32"], "complex<f32>", z.shape), z, z)
    with np.errstate(all="ignore"):
        for got, want in ((root, np.sqrt(z)), (logarithm, np.log(z)), (size, np.abs(z))):
            np.testing.assert_allclose(got.view(np.float32), want.view(np.float32), rtol=1e-6)


def test_double_precision(x64):
    def function(z, w):
        return z**w, jnp.tanh(z), jax.nn.sigmoid(z), lax.atan2(z, w), z * np.arange(5.0) * (1 + 2j), z * 0 * w**0

    assert_matches_xla(function, *(normal(5, seed=seed, dtype=np.complex128) for seed in (0, 1)))


def everyday(a, z):
    def step(carry, row):
        return carry * row + 1j, carry.sum()

    last, sums = lax.scan(step, z, a)
    chosen = lax.cond(z[0].real > 0, lambda: a @ z, lambda: jnp.conj(z))
    moved = jnp.pad(a.T[::-1], 1, constant_values=2j)[1:, :3]
    return last, sums, chosen, moved, a.prod(0), jnp.sort(z), z.at[jnp.array([0, 0, 2])].multiply(z[:3]), z == a[0]


@pytest.mark.parametrize("target", RUNNABLE_TARGETS)
def test_loops_regions_and_products(target):
    assert_matches_xla(everyday, normal(4, 4), normal(4, seed=1), target=target)


def test_convolution_and_conversion():
    def function(x, k):
        return lax.conv(x, k, (2,), "SAME"), x.astype(bool), jnp.arange(3, dtype=np.complex64), x.view(np.float32)

    assert_matches_xla(function, normal(1, 2, 7), normal(3, 2, 3))


def test_tensors_too_large_for_one_small_kernel():
    def function(z, x):
        return jnp.exp(z) * x + 2j, jnp.where(x > 0, z, 1j) / x[0, 0], z.imag.T, abs(z)

    assert_matches_xla(function, normal(7, 9001), normal(7, 9001, seed=1).real, disable=["fuse-small-work"])


def test_a_bitcast_between_complex_types():
    text = """func.func @main(%z: tensor<3xcomplex<f64>>) -> tensor<3x2xcomplex<f32>> {
      %0 = stablehlo.negate %z : tensor<3xcomplex<f64>>
      %1 = stablehlo.bitcast_convert %0 : (tensor<3xcomplex<f64>>) -> tensor<3x2xcomplex<f32>>
      return %1 : tensor<3x2xcomplex<f32>>
    }"""
    z = normal(3, dtype=np.complex128)
    assert on_iree(text, z)[0].tobytes() == (-z).tobytes()


def test_a_symbolic_size():
    def function(z):
        return jnp.sqrt(z) / z.sum(), abs(z)

    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), np.complex64)
    vmfb = irkit.compile(jax.export.export(jax.jit(function))(spec).mlir_module())["cpu"].vmfb
    want = function(jnp.asarray(normal(11)))
    assert_close(run_vmfb(vmfb, [normal(11)], want), want)
