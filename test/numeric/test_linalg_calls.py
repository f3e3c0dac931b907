"""What JAX writes for linear algebra on each platform, lowered for the others."""

import re
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export, lax
from jax.lax import linalg
from linalg_problems import matrix
from symbolic import assert_serves_all_sizes

import irkit
from irkit import mlir
from irkit.custom_call import read_custom_call
from irkit.lowerings import linalg as lowering
from irkit.passes.custom_call_lower import CustomCallLower

from harness import assert_close, assert_matches_xla, lower, on_iree, on_xla


@pytest.fixture(scope="module", autouse=True)
def lapack():
    """JAX loads LAPACK when it first lowers a call to it."""
    jnp.linalg.cholesky(np.eye(2))


def definite(a):
    return a @ a.mT.conj() + 4 * jnp.eye(a.shape[-2], dtype=a.dtype)


def _eigh(a, lower):
    v, w = linalg.eigh(a[..., :4, :4], lower=lower, symmetrize_input=False)
    return w, abs(v)


def _svd(a, **options):
    u, s, vt = linalg.svd(a, **options)
    return s, u[..., : s.shape[-1]] @ vt[..., : s.shape[-1], :], (u * u.conj()).sum(-2), (vt * vt.conj()).sum(-1)


def _eig(a):
    a = a[..., :4, :4]
    w, left, right = linalg.eig(a)
    residuals = a @ right - right * w[..., None, :], a.mT.conj() @ left - left * w[..., None, :].conj()
    return (w * w * w).sum(-1) / 64, *(1 + abs(x) / 8 for x in residuals), jnp.linalg.norm(right, axis=-2)


def _schur(a):
    t, z = linalg.schur(a[..., :4, :4])
    return z @ t @ z.mT.conj(), jnp.tril(t, -2)


def _gtsv(a, **options):
    return linalg.tridiagonal_solve(a[..., 0].at[..., 0].set(0), a[..., 1], a[..., 2].at[..., -1].set(0), a, **options)


def _ormqr(a, **options):
    packed, tau = jnp.linalg.qr(a, mode="raw")
    return linalg.ormqr(packed.mT, tau, a if options["left"] else a.mT, **options)


# Each takes a batch of 5 x 4 matrices, and gives results that do not depend on the library's choice of signs.
PROGRAMS = {
    "cholesky": lambda a: linalg.cholesky(definite(a)),
    "indefinite": lambda a: linalg.cholesky(-definite(a)),
    "lu": linalg.lu,
    "solve": lambda a: jnp.linalg.solve(definite(a), a),
    "qr": partial(linalg.qr, full_matrices=True),
    "qr_wide": lambda a: linalg.qr(a.mT, full_matrices=False),
    "qr_pivoted": partial(linalg.qr, pivoting=True, full_matrices=False),
    "ormqr": lambda a: (_ormqr(a, left=True, transpose=False), _ormqr(a, left=False, transpose=True)),
    "eigh": lambda a: (_eigh(a, lower=True), _eigh(a, lower=False)),
    "svd": partial(_svd, full_matrices=False),
    "svd_wide": lambda a: _svd(a.mT, full_matrices=True),
    "svd_by_qr": lambda a: [_svd(x, full_matrices=False, algorithm=linalg.SvdAlgorithm.QR) for x in (a, a.mT)],
    "svd_values": partial(linalg.svd, compute_uv=False),
    "eig": _eig,
    "schur": _schur,
    "hessenberg": lambda a: linalg.hessenberg(a[..., :4, :]),
    "tridiagonal": lambda a: linalg.tridiagonal(definite(a), lower=False),
    "gtsv": _gtsv,
    "gtsv_perturbed": partial(_gtsv, perturb_singular=True),
    "cholesky_update": lambda a: linalg.cholesky_update(linalg.cholesky(definite(a[0].real)).T, a[0, :, 0].real),
    "syrk": lambda a: linalg.symmetric_product(a.real, definite(a.real), alpha=2.0, beta=0.5, symmetrize_output=True),
}
ON_GPU = [name for name in PROGRAMS if name not in ("schur", "hessenberg")]
ON_TPU = ["cholesky", "indefinite", "lu", "solve", "qr", "qr_wide", "eigh"]
NAMES = {"cpu": list(PROGRAMS), "cuda": ON_GPU, "rocm": ON_GPU, "tpu": ON_TPU}


def operand(dtype="float32"):
    return np.stack([matrix("random", 5, 4, dtype, np.random.default_rng(seed)) for seed in range(2)])


def written_for(platform, function, *args):
    return irkit.load(jax.jit(function).trace(*args).lower(lowering_platforms=(platform,)))


def together(names):
    return lambda a: [PROGRAMS[name](a) for name in names]


def check(names, a, got):
    remaining = iter(got)
    for name, want in zip(names, jax.jit(together(names))(a), strict=True):
        want = jax.tree.leaves(want)
        try:
            assert_close([next(remaining) for _ in want], want, ulps=400)
        except AssertionError as error:
            raise AssertionError(f"{name}: {error}") from None


@pytest.mark.parametrize(
    ("platform", "dtype"),
    [
        ("cuda", "float32"),
        ("rocm", "complex64"),
        ("tpu", "float32"),
        pytest.param("cuda", "complex64", marks=pytest.mark.slow),
    ],
)
def test_an_export_for_an_accelerator_runs_on_xla(platform, dtype):
    a, names = operand(dtype), NAMES[platform]
    check(names, a, on_xla(CustomCallLower(to="cpu").run(written_for(platform, together(names), a)), a))


@pytest.mark.parametrize(
    ("platform", "dtype", "target"),
    [
        pytest.param(*case, marks=pytest.mark.slow)
        for case in [
            ("cpu", "float32", "cpu"), ("cpu", "complex128", "cpu"), ("cuda", "complex64", "cpu"),
            ("rocm", "float64", "vmvx"), ("tpu", "float32", "cpu"), ("tpu", "float32", "vulkan"),
        ]
    ],
)  # fmt: skip
def test_an_export_runs_on_iree(platform, dtype, target):
    a, names = operand(dtype), NAMES[platform]
    with jax.enable_x64(dtype in ("float64", "complex128")):
        check(names, a, on_iree(written_for(platform, together(names), a), a, target=target))


def calls_in(module):
    def fields(call):
        config = call.backend_config
        shapes = [[str(x.type) for x in call.operands], [str(of) for of in call.result_types]]
        return (
            call.target,
            *shapes,
            call.operand_layouts,
            call.result_layouts,
            call.operand_output_aliases,
            repr(config),
        )

    calls = [read_custom_call(op) for op in mlir.walk(module, "stablehlo.custom_call")]
    return [fields(call) for call in calls if call.target in lowering.BY_TARGET]


@pytest.mark.parametrize("platform", ["cuda", "rocm"])
@pytest.mark.parametrize("name", [name for name in ON_GPU if name not in ("svd_by_qr", "cholesky_update", "syrk")])
def test_the_calls_for_a_gpu_are_those_that_jax_writes(platform, name):
    a = operand()
    ours = calls_in(CustomCallLower(to=platform).run(written_for("cpu", PROGRAMS[name], a)))
    assert ours and ours == calls_in(written_for(platform, PROGRAMS[name], a))


def ops(element, n=4):
    """StableHLO's two ops with each combination of their flags."""
    square = f"tensor<2x{n}x{n}x{element}>"
    lines = [f"stablehlo.cholesky %a, lower = {lower} : {square}" for lower in ("true", "false")]
    for index, (left, is_lower, transpose) in enumerate(np.ndindex(2, 2, 3)):
        flags = {"left_side": left, "lower": is_lower, "unit_diagonal": (index + left) % 2}
        fields = "".join(f"{name} = {str(bool(value)).lower()}, " for name, value in flags.items())
        fields += f"transpose_a = #stablehlo<transpose {('NO_TRANSPOSE', 'TRANSPOSE', 'ADJOINT')[transpose]}>"
        lines.append(f'"stablehlo.triangular_solve"(%a, %b) {{{fields}}} : ({square}, {square}) -> {square}')
    types = ", ".join([square] * len(lines))
    body = "\n".join(f"%{i} = {line}" for i, line in enumerate(lines))
    results = ", ".join(f"%{i}" for i in range(len(lines)))
    return f"func.func @main(%a: {square}, %b: {square}) -> ({types}) {{\n{body}\nreturn {results} : {types}\n}}"


def test_the_two_ops_with_every_flag():
    b = operand("complex64")[:, :4]
    a = np.asarray(definite(b) / 4) + np.triu(b, 1) / 8
    a[..., range(4), range(4)] = a.diagonal(0, 1, 2).real
    program = ops("complex<f32>")
    want = on_xla(program, a, b)
    # StableHLO leaves the other triangle of a Cholesky factor undefined.
    want[:2] = np.tril(want[0]), np.triu(want[1])
    assert_close(on_iree(program, a, b), want, 100)
    assert_close(on_xla(CustomCallLower(to="cpu").run(irkit.load(program)), a, b), want, 100)


@pytest.mark.parametrize(("element", "dtype"), [("f16", jnp.float16), ("bf16", jnp.bfloat16)])
def test_the_two_ops_in_half_precision(element, dtype):
    b = operand()[:, :4]
    a, b = np.asarray(definite(b) / 4).astype(dtype), b.astype(dtype)
    want = on_xla(ops("f32"), a.astype("float32"), b.astype("float32"))
    want[:2] = np.tril(want[0]), np.triu(want[1])
    assert_close(on_iree(ops(element), a, b), [x.astype(dtype) for x in want], 1)


def test_layouts_are_honoured():
    """A handler sees memory: told that the matrix is row-major, LAPACK factors its transpose."""
    a = operand()[:, :4]
    program = lower(lambda a: jnp.linalg.qr(a, mode="raw"), a).replace("dense<[1, 2, 0]>", "dense<[2, 1, 0]>")
    assert "[1, 2, 0]" not in program and "geqrf" in program
    assert_matches_xla(program, a, target="vmvx", ulps=100)


@pytest.mark.parametrize("shape", [(5, 5), (3, 6), (2, 6, 3), (2, 1, 3, 4, 4)])
@pytest.mark.parametrize("is_x64", [False, True])
def test_the_loop_over_the_pivots_becomes_a_kernel(shape, is_x64):
    with jax.enable_x64(is_x64):
        lowered = CustomCallLower().run(irkit.load(lower(linalg.lu, np.zeros(shape, "float32"))))
    assert not mlir.walk(lowered, "stablehlo.while") and "pivots_to_permutation" in str(lowered)


@pytest.mark.parametrize("change", ["count", "start", "partner", "sum", "order", None])
def test_a_similar_loop_stays(change):
    def function(a):
        pivots = linalg.lu(a)[1]

        def swap(i, order):
            j = pivots[i] // 2 if change == "partner" else pivots[i]
            x, y = order[i], order[j]
            order = order.at[i].set(y)
            return order.at[j].add(x) if change == "sum" else order.at[j].set(x)

        start = jnp.arange(4)[::-1] if change == "order" else jnp.arange(4)
        return lax.fori_loop(int(change == "start"), 4 - (change == "count"), swap, start)

    lowered = CustomCallLower().run(irkit.load(lower(function, operand()[0, :4])))
    assert ("pivots_to_permutation" in str(lowered)) == (change is None)


def test_a_pivot_out_of_range_swaps_nothing():
    pivots = np.int32([[2, 9, -1], [3, 3, 3]])
    module = written_for("cuda", partial(linalg.lu_pivots_to_permutation, permutation_size=4), pivots)
    want = [np.int32([[2, 1, 0, 3], [3, 0, 1, 2]])]
    assert_close(on_xla(CustomCallLower(to="cpu").run(module), pivots), want)
    assert_close(on_iree(module, pivots, target="vmvx"), want)


@pytest.mark.parametrize("dtype", ["float32", pytest.param("complex64", marks=pytest.mark.slow)])
def test_large_factorizations_in_a_loop(dtype):
    def function(a, x):
        def step(i, x):
            factor = linalg.cholesky(a + i * jnp.eye(len(a)))
            return x + jnp.linalg.solve(factor, x)

        return lax.fori_loop(0, 10, step, x)

    a = matrix("random", 330, 330, dtype, np.random.default_rng(0))
    assert_matches_xla(function, np.asarray(definite(a / 20)), a[0], ulps=400)


def test_symbolic_sizes():
    def function(a, b):
        return (
            jnp.linalg.solve(definite(a), b),
            jnp.linalg.svdvals(b),
            jnp.linalg.qr(b),
            jnp.linalg.eigvalsh(definite(a)),
        )

    assert_serves_all_sizes(function, "f32[b,n,n] f32[b,n,2]", ulps=1000)


def test_symbolic_sizes_from_a_gpu_to_xla():
    a = operand()
    spec = jax.ShapeDtypeStruct(export.symbolic_shape("b, 5, 4"), a.dtype)
    names = ["cholesky", "lu", "qr", "eigh", "svd"]
    module = CustomCallLower(to="cpu").run(
        irkit.load(export.export(jax.jit(together(names)), platforms=["cuda"])(spec))
    )
    refine = "stablehlo-refine-arguments{types=tensor<2x5x4xf32>},stablehlo-refine-shapes"
    mlir.run_passes(
        module, f"inline,{refine},func.func(stablehlo-canonicalize-dynamism,stablehlo-check-shape-assertions)"
    )
    check(names, a, on_xla(module, a))


def test_a_singular_tridiagonal_system_is_perturbed_as_on_xla():
    rng = np.random.default_rng(0)
    bands = rng.integers(-2, 3, (3, 40, 6)).astype("float32")
    bands[:, 0], bands[0, :, 0], bands[2, :, -1] = 0, 0, 0
    bands = np.sign(bands)
    b = rng.standard_normal((40, 6, 2)).astype("float32") / 16
    solve = partial(linalg.tridiagonal_solve, perturb_singular=True)
    (got,), want = on_iree(lower(solve, *bands, b), *bands, b), np.asarray(solve(*bands, b))
    assert np.isfinite(got).all() and (abs(want).max((1, 2)) > 1e4).sum() > 10
    np.testing.assert_allclose(
        got / abs(want).max((1, 2), keepdims=True), want / abs(want).max((1, 2), keepdims=True), atol=1e-5
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("uplo = 76", "uplo = 88", "has uplo = 'X'"),
        ("uplo", "side", "lacks 'uplo'"),
        ("spotrf", "dpotrf", "has elements of type f32, but takes f64"),
        ("spotrf_ffi", "strsm_ffi", "has 1 operands"),
        ("spotrf_ffi", "spotrf_fi", "did you mean 'lapack_spotrf_ffi'"),
        ("3x3x", "3x2x", "where tensor<3x3xf32> is needed"),
    ],
)
def test_a_malformed_call_is_refused(old, new, message):
    program = """func.func @main(%a: tensor<3x3xf32>) -> tensor<3x3xf32> {
      %0:2 = stablehlo.custom_call @lapack_spotrf_ffi(%a) {mhlo.backend_config = {uplo = 76 : ui8}}
        : (tensor<3x3xf32>) -> (tensor<3x3xf32>, tensor<i32>)
      return %0#0 : tensor<3x3xf32>
    }"""
    with pytest.raises(irkit.IrkitError, match=f":2:.*{re.escape(message)}"):
        CustomCallLower().run(irkit.load(program.replace(old, new)))
