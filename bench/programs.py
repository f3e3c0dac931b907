"""The programs of `compare.py`. Each function returns a JAX function and its arguments."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

Program = tuple[Callable[..., Any], tuple[Any, ...]]
_RNG = np.random.default_rng(0)
_KEY = np.uint32([0, 1])


def _random(*shape: int) -> np.ndarray:
    return (_RNG.standard_normal(shape) / shape[-1] ** 0.5).astype(np.float32)


def _definite(*shape: int) -> np.ndarray:
    root = _random(*shape)
    return root @ root.swapaxes(-1, -2) + np.eye(shape[-1], dtype=np.float32)


def transformer_block() -> Program:
    def block(x, attend, mix, widen, narrow):
        queries, keys, values = jnp.einsum("td,sdhk->shtk", jax.nn.standardize(x), attend)
        scores = jnp.where(jnp.tri(len(x), dtype=bool), queries @ keys.mT / 8, -jnp.inf)
        x = x + jnp.einsum("htk,hkd->td", jax.nn.softmax(scores) @ values, mix)
        return x + jax.nn.gelu(jax.nn.standardize(x) @ widen) @ narrow

    return block, (
        _random(128, 256),
        _random(3, 256, 4, 64) / 2,
        _random(4, 64, 256),
        _random(256, 1024),
        _random(1024, 256),
    )


def classifier_gradient() -> Program:
    def loss(weights, x, labels):
        logits = jnp.tanh(x @ weights[0]) @ weights[1]
        return jnp.mean(jax.nn.logsumexp(logits, 1) - logits[jnp.arange(len(x)), labels])

    return jax.grad(loss), ((_random(100, 64), _random(64, 10)), _random(48, 100), _RNG.integers(0, 10, 48, np.int32))


def matmul_1024() -> Program:
    return jnp.dot, (_random(1024, 1024), _random(1024, 1024))


def convolution() -> Program:
    def layer(x, w):
        return jax.nn.relu(lax.conv_general_dilated(x, w, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")))

    return layer, (_random(2, 28, 28, 128), _random(3, 3, 128, 128))


def elementwise_4m() -> Program:
    return (lambda x: jax.nn.silu(x) * jnp.exp(-x * x)), (_random(2048, 2048),)


def normal_samples() -> Program:
    return (lambda key: jax.random.normal(key, (200_000,))), (_KEY,)


def recurrent_network() -> Program:
    return (lambda w, xs: lax.scan(lambda h, x: (jnp.tanh(w @ h + x),) * 2, xs[0], xs)[1]), (
        _random(64, 64),
        _random(500, 64),
    )


def moving_average(steps: int = 10_000) -> Program:
    return (lambda xs: lax.scan(lambda m, x: (0.99 * m + 0.01 * x,) * 2, xs[0], xs)[1]), (_random(steps, 16),)


def newton_roots() -> Program:
    def roots(a):
        return lax.while_loop(lambda x: jnp.abs(x * x - a).max() > 1e-3, lambda x: (x + a / x) / 2, a)

    return roots, (np.linspace(1, 500, 100, dtype=np.float32),)


def viterbi() -> Program:
    def paths(moves, scores):
        def step(best, score):
            options = best[:, None] + moves
            return options.max(0) + score, options.argmax(0)

        return lax.scan(step, scores[0], scores)

    return paths, (_random(20, 20), _random(300, 20))


def argsort(length: int = 20_000) -> Program:
    return jnp.argsort, (_random(length),)


def top_k() -> Program:
    return (lambda x: lax.top_k(x, 10)), (_random(8, 10_000),)


def histogram() -> Program:
    return (lambda bins: jnp.bincount(bins, length=256)), (_RNG.integers(0, 256, 50_000, np.int32),)


def fft_1500() -> Program:
    return (lambda x: jnp.abs(jnp.fft.rfft(x))), (_random(64, 1500),)


def cholesky_384() -> Program:
    return jnp.linalg.cholesky, (_definite(384, 384),)


def eigenvalues_96() -> Program:
    return jnp.linalg.eigvalsh, (_definite(96, 96),)


def batched_inverse() -> Program:
    return jnp.linalg.inv, (_definite(1000, 4, 4),)


PROGRAMS: tuple[Callable[[], Program], ...] = (
    transformer_block, classifier_gradient, matmul_1024, convolution, elementwise_4m, normal_samples,
    recurrent_network, moving_average, newton_roots, viterbi, argsort, top_k, histogram, fft_1500, cholesky_384,
    eigenvalues_96, batched_inverse,
)  # fmt: skip
