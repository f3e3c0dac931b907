"""Programs that use what old consumers lack. Each is a JAX function or text, with its inputs."""

import functools
import itertools

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import numpy as np
from jax import lax

from harness import lower, on_xla

_RANDOM = np.random.default_rng(0)


def normal(*shape, dtype=np.float32):
    values = _RANDOM.normal(size=shape) + (1j * _RANDOM.normal(size=shape) if np.dtype(dtype).kind == "c" else 0)
    return values.astype(dtype)


def integers(*shape, low=0, high=4, dtype=np.int32):
    return _RANDOM.integers(low, high, shape, dtype)


def _main(arguments, result, body):
    return f"func.func @main({arguments}) -> {result} {{\n{body}\nreturn %r : {result}\n}}"


def first_wave(x):
    padded = lax.pad(x, 1.0, [(1, 2, 1), (0, -1, 0)])
    return padded[::2, 1:].T[::-1], lax.dynamic_slice(x, (x[0, 0].astype(int), 1), (2, 2))


def second_wave(x, kernel, picks):
    y = lax.conv_general_dilated(x, kernel, (2, 1), [(1, 1), (0, 2)], rhs_dilation=(1, 2))
    return lax.reduce_window(y, -jnp.inf, lax.max, (1, 1, 2, 2), (1, 1, 1, 2), "VALID").sum(1), y[0, picks] + x[
        0, 0, 0, 0
    ]


def nested(x):
    return lax.scan(lambda c, row: (lax.cond(row[0] > 0, lambda: c[::-1], lambda: c + row.sum()), c), x[0], x)


def rounded(dtype):
    return lambda x: ((x.astype(dtype) * x.T.astype(dtype)).astype(jnp.float32), x.astype(dtype).astype(jnp.float32))


def _definite(a):
    return a @ a.conj().mT + 4 * jnp.eye(a.shape[-1], dtype=a.dtype)


def factorizations(a):
    """Products of the factors, which do not depend on the signs that a library picks."""
    square = a[..., :3, :]
    (q, r), (u, s, vt) = jnp.linalg.qr(a), jnp.linalg.svd(a, full_matrices=False)
    w, v = jnp.linalg.eigh(_definite(square))
    h, z = jax.scipy.linalg.hessenberg(square, calc_q=True)
    t, y = lax.linalg.schur(square)
    values, vectors = jnp.linalg.eig(square)
    _, d, e, _ = lax.linalg.tridiagonal(_definite(square))
    return (
        *(jnp.linalg.cholesky(_definite(square)), jnp.linalg.solve(_definite(square), square), lax.linalg.lu(a)[0]),
        *(q @ r, s, u * s[..., None, :] @ vt, jnp.linalg.svd(a.mT, compute_uv=False), jnp.linalg.svd(a)[1]),
        *(w, v * w[..., None, :] @ v.conj().mT, z @ h @ z.conj().mT, y @ t @ y.conj().mT, d, jnp.abs(e)),
        square @ vectors - vectors * values[..., None, :] + 1,
    )


def recent_lapack(a, b):
    reflectors, taus = jnp.linalg.qr(a, mode="raw")
    band = a[:, 0]
    solved = lax.linalg.tridiagonal_solve(band.at[0].set(0), band + 5, band.at[-1].set(0), b)
    return solved, lax.linalg.ormqr(reflectors.mT, taus, b), jnp.linalg.svdvals(a)


def _ragged(contracting, group):
    numbers = lax.RaggedDotDimensionNumbers((contracting, ([], [])), [contracting[0][0] if not group else 0], group)
    return lambda a, b, sizes: lax.ragged_dot_general(a, b, sizes, numbers)


_TYPES = "(tensor<1x5x5x1xf32>, tensor<2x3x1x1xf32>) -> tensor<1x4x3x1xf32>"
_CONVOLUTION = """dimension_numbers = #stablehlo.conv<[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]>,
    batch_group_count = 1 : i64, feature_group_count = 1 : i64"""
_IMAGE = "%x: tensor<1x5x5x1xf32>, %k: tensor<2x3x1x1xf32>"
_MESH = jax.sharding.Mesh(jax.devices()[:1], "x")
X = normal(4, 4)
WORDS = integers(4, 4, low=-(2**31), high=2**31)

CASES = {
    "first_wave": (first_wave, X),
    "second_wave": (second_wave, normal(1, 2, 6, 6), normal(4, 2, 3, 2), integers(3)),
    "nested_regions": (nested, X),
    "fft": (lambda x: jnp.abs(jnp.fft.rfft(x)), X),
    "pool_gradient": (jax.grad(lambda x: lax.reduce_window(x, -jnp.inf, lax.max, (2, 2), (2, 2), "VALID").sum()), X),
    "booleans": (lambda x: jnp.where(np.arange(300) % 7 < 3, x, 0), normal(300)),
    "chlo": (lambda x: (jax.scipy.special.erf(x), jnp.arcsinh(x), jnp.square(x), lax.lgamma(x * x + 3)), X),
    "top_k": (lambda x: lax.top_k(x, 2), X),
    "mulhi": (lambda x: (lax.mulhi(x, x.T), lax.mulhi(*[x.astype("uint32")] * 2)), WORDS),
    "tan": (lambda x: (jnp.tan(x), jnp.tan(x.astype("float16"))), X),
    "composite": (lax.composite(lambda x: jnp.sin(x) + 1, "my.op"), X),
    "batched_gather": (jax.vmap(lambda row, i: row[i]), X, integers(4, 2)),
    "batched_scatter": (jax.vmap(lambda row, i: row.at[i].add(1)), X, integers(4, 2)),
    "dot_algorithm": (lambda x: jnp.dot(x, x, precision="F32_F32_F32"), X),
    "accuracy": (lambda x: lax.exp(x, accuracy=lax.AccuracyMode.HIGHEST), X),
    "random": (lambda seed: jax.random.uniform(jax.random.key(seed), (5,)), np.int32(3)),
    "ragged_rows": (_ragged(([1], [1]), [0]), normal(6, 3), normal(2, 3, 4), np.int32([2, 3])),
    "ragged_contraction": (_ragged(([1], [0]), []), normal(3, 6), normal(6, 4), np.int32([2, 4])),
    "sharding": (
        lambda x: lax.with_sharding_constraint(x * 2, jax.NamedSharding(_MESH, jax.P("x"))),
        X,
    ),
    **{
        name: (rounded(getattr(jnp, name)), X)
        for name in ("float4_e2m1fn", *(f"float8_e{x}" for x in ("4m3fn", "5m2", "4m3fnuz", "4m3b11fnuz", "3m4")))
    },
    **{name: (rounded(getattr(jnp, name)), 3 * X) for name in ("int4", "uint4", "int2")},
    "window_reversal": (
        _main(_IMAGE, "tensor<1x4x3x1xf32>", f"""%r = "stablehlo.convolution"(%x, %k) {{
            window_reversal = array<i1: true, false>, {_CONVOLUTION}}} : {_TYPES}"""),
        normal(1, 5, 5, 1), normal(2, 3, 1, 1),
    ),
    "constant_shapes": (
        _main("%x: tensor<4x4xf32>", "tensor<2x16xf32>", """
            %flat = stablehlo.constant dense<16> : tensor<1xi32>
            %wide = stablehlo.constant dense<[2, 16]> : tensor<2xi32>
            %0 = stablehlo.dynamic_reshape %x, %flat : (tensor<4x4xf32>, tensor<1xi32>) -> tensor<?xf32>
            %r = stablehlo.dynamic_broadcast_in_dim %0, %wide, dims = [1]
                : (tensor<?xf32>, tensor<2xi32>) -> tensor<2x16xf32>"""),
        X,
    ),
    "promotion": (
        _main("%x: tensor<300xi8>", "tensor<i32>", """
            %zero = stablehlo.constant dense<0> : tensor<i8>
            %r = stablehlo.reduce(%x init: %zero) across dimensions = [0] : (tensor<300xi8>, tensor<i8>) -> tensor<i32>
              reducer(%a: tensor<i32>, %b: tensor<i32>) {
                %sum = stablehlo.add %a, %b : tensor<i32>
                stablehlo.return %sum : tensor<i32>
              }"""),
        np.full(300, 100, np.int8),
    ),
    "resource": (
        _main("%x: tensor<2xf32>", "tensor<2xf32>", """
            %c = stablehlo.constant dense_resource<weights> : tensor<2xf32>
            %r = stablehlo.add %x, %c : tensor<2xf32>""")
        + '{-# dialect_resources: {builtin: {weights: "0x040000000000803F00000040"}} #-}',
        np.float32([10, 20]),
    ),
}  # fmt: skip
LAPACK_CASES = {
    "recent_lapack": (recent_lapack, X, normal(4, 2)),
    **{
        f"lapack_{dtype}_{len(batch)}": (factorizations, normal(*batch, 5, 3, dtype=dtype))
        for dtype, batch in zip(("float32", "float64", "complex64", "complex128"), itertools.cycle([(), (2, 3), (2,)]))
    },
}
CASES |= LAPACK_CASES

# Today's XLA does not run these as they are written.
_ANSWERS = {
    "mulhi": [
        (WORDS.astype(np.int64) * WORDS.T >> 32).astype(np.int32),
        (WORDS.view(np.uint32).astype(np.uint64) ** 2 >> 32).astype(np.uint32),
    ],
    "promotion": [np.int32(30000)],
    "resource": [np.float32([11, 22])],
    "constant_shapes": [np.tile(X.ravel(), (2, 1))],
}


@functools.cache
def case(name):
    """The program's text, its inputs, and the right results."""
    program, *inputs = CASES[name]
    with jax.enable_x64(any(x.dtype.name in ("float64", "complex128") for x in inputs)):
        text = lower(program, *inputs) if callable(program) else program
    return text, inputs, _ANSWERS.get(name) or on_xla(text, *inputs)
