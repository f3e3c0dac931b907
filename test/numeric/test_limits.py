"""No size of an ordinary layer meets IREE's limit on the stack, and no dispatch binds more than its target allows."""

import itertools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export, lax

import irkit
from irkit import targets

from harness import assert_close, lower, run_vmfb

RNG = np.random.default_rng(3)
UNFUSED = ["fuse-small-work"]


def normalized(x):
    centered = x - x.mean(-1, keepdims=True)
    return centered * lax.rsqrt((centered * centered).mean(-1, keepdims=True) + 1e-5)


def norms(x, w):
    x = normalized(normalized(x) * w[0] + x)
    return jax.nn.log_softmax(x * lax.rsqrt(jnp.square(x).mean(1, keepdims=True) + 1e-5))


def attention(x, w):
    q, k, v = (part.reshape(*x.shape[:2], -1, 16) for part in (x, normalized(x) @ w, x @ w.T))
    return x + jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape)


def mlp(x, w):
    return jax.nn.log_softmax(x + jax.nn.gelu(normalized(x) @ w) @ w.T)


def convolution(x, w):
    taps = jnp.stack([w, w.T, -w])
    y = lax.conv_general_dilated(x, taps, (2,), "SAME", dimension_numbers=("NWC", "WIO", "NWC"))
    return jnp.tanh((y - y.mean((0, 1))) * lax.rsqrt(y.var((0, 1)) + 1))


def assert_layer_runs(layer, shape, gradient=False, symbolic=False):
    """`shape` is the batch, the length and the width."""
    function = jax.grad(lambda x, w: jnp.sin(layer(x, w)).sum(), (0, 1)) if gradient else layer
    width = shape[-1]
    arguments = RNG.standard_normal(shape, np.float32), RNG.standard_normal((width, width), np.float32) / width**0.5
    shapes = (f"b, 2 * n, {width}" if symbolic else None, None)
    program = export.export(jax.jit(function, keep_unused=True))(*export.symbolic_args_specs(arguments, shapes))
    want = jax.tree.leaves(jax.jit(function)(*arguments))
    got = run_vmfb(irkit.compile(program)["cpu"].vmfb, arguments, want)
    for ours, theirs in zip(got, want, strict=True):
        # Both round each of several sums of up to 10,000 terms that cancel.
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4 * np.abs(theirs).max())


@pytest.mark.parametrize(
    ("layer", "shape", "options"),
    [(attention, (1, 128, 768), {}), (norms, (4, 256, 128), {}), (norms, (2, 6, 1024), {"symbolic": True})],
)
def test_layers(layer, shape, options):
    assert_layer_runs(layer, shape, **options)


SHAPES = [(1, 128, 768), (16, 64, 128), (3, 198, 400), (1, 1024, 64), (2, 14, 4096)]


@pytest.mark.slow
@pytest.mark.parametrize("gradient", [False, True])
@pytest.mark.parametrize(("shape", "symbolic"), [(s, False) for s in SHAPES] + [(s, True) for s in SHAPES[:2]])
@pytest.mark.parametrize("layer", [norms, attention, mlp, convolution])
def test_sweep_of_layers(layer, shape, gradient, symbolic):
    assert_layer_runs(layer, shape, gradient, symbolic)


def exact(count, *shape):
    return list(RNG.integers(-3, 4, (count, *shape)).astype(np.float32))


def wide_programs(xs):
    """Many inputs, many outputs, both in a loop on the host, and single ops of many operands."""
    partial_sums = list(itertools.accumulate(xs))
    _, *carried = lax.while_loop(
        lambda c: c[0] < 2, lambda c: (c[0] + 1, *itertools.accumulate(c[1:])), (xs[0].max(), *xs)
    )
    return (
        sum(x.astype(jnp.int8).astype(jnp.float32) * x for x in xs).max(0),
        *partial_sums[1:],
        *carried,
        *lax.sort(xs, num_keys=2),
        jnp.concatenate(xs),
    )


@pytest.fixture
def sixteen_bindings(monkeypatch):
    """As on CUDA, HIP and Metal."""
    kind = targets.KINDS["cpu"]
    monkeypatch.setitem(targets.KINDS, "cpu", kind._replace(capabilities=kind.capabilities._replace(max_bindings=16)))
    targets._least.cache_clear()
    yield
    targets._least.cache_clear()


def assert_dispatches_fit(folder, count, shape, symbolic=None, **options):
    xs = exact(count, *shape)
    program = export.export(jax.jit(wide_programs))(*export.symbolic_args_specs((xs,), symbolic))
    vmfb = irkit.compile(program, dump_dir=folder, **options)["cpu"].vmfb
    (dump,) = folder.glob("*/*.executable-sources.mlir")
    layouts = re.findall(r"#hal.pipeline.layout<(?:constants = (\d+), )?bindings = \[(.*?)\]", dump.read_text())
    able = targets.resolve("cpu").capabilities
    assert max(bindings.count("#hal.pipeline.binding") for _, bindings in layouts) <= able.max_bindings
    assert max(int(constants or 0) for constants, _ in layouts) <= able.max_push_constants
    want = [np.asarray(x) for x in jax.jit(wide_programs)(xs)]
    assert_close(run_vmfb(vmfb, xs, want), want, ulps=0)


def test_no_dispatch_binds_more_than_the_target_says(sixteen_bindings, tmp_path):
    assert_dispatches_fit(tmp_path, 18, (8,), disable=UNFUSED)


@pytest.mark.slow
@pytest.mark.parametrize(("shape", "symbolic"), [((8,), None), ((70_000,), None), ((2, 3, 4), "a, b, c")])
def test_sweep_of_bindings(shape, symbolic, tmp_path):
    assert_dispatches_fit(tmp_path, 40, shape, symbolic)


def test_an_op_that_no_dispatch_can_bind_is_refused():
    def function(*xs):
        return lax.reduce(xs, (0.0,) * len(xs), lambda a, b: (lax.max(a[0], b[0]), *map(lax.add, a[1:], b[1:])), (0,))

    with pytest.raises(irkit.IrkitError, match="'reduce' needs more than the 32 buffers"):
        irkit.compile(lower(function, *exact(17, 200)))
