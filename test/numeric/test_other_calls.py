"""The calls that become plain StableHLO. Where XLA can run the result, it does, which is quicker than compiling."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
import scipy.special
from jax import lax
from jax.experimental import rnn
from jax.extend.random import threefry2x32_p
from kernel_harness import build, tensor
from symbolic import assert_serves_all_sizes

import irkit
from irkit import emitters, hlo, mlir
from irkit.custom_call import custom_call
from irkit.passes.custom_call_lower import CustomCallLower

from harness import RUNNABLE_TARGETS, assert_close, assert_matches_xla, on_iree, on_xla

rng = np.random.default_rng(0)


def normal(*shape, dtype="float32"):
    values = rng.standard_normal(shape) + (1j * rng.standard_normal(shape) if "complex" in dtype else 0)
    return values.astype(dtype)


def program(body, *arrays):
    return build({"main": (body, [tensor(x.shape, x.dtype) for x in arrays])})


def through_xla(module, *arrays):
    lowered = CustomCallLower(to="cpu").run(module)
    assert all(
        op.attributes["call_target_name"].value.startswith("lapack")
        for op in mlir.walk(lowered, "stablehlo.custom_call")
    )
    return on_xla(lowered, *arrays)


def call(target, operands, like, **fields):
    types = [mlir.ir.Type.parse(tensor(x.shape, x.dtype)) for x in like]
    return list(custom_call(target, operands=operands, result_types=types, **fields).results)


@pytest.mark.parametrize("target", RUNNABLE_TARGETS)
def test_threefry_bit_for_bit(target):
    words = list(rng.integers(0, 1 << 32, (4, 3, 7), dtype=np.uint32))
    module = program(lambda *w: emitters.threefry2x32("rocm", w[:2], w[2:]), *words)
    assert_close(on_iree(module, *words, target=target), threefry2x32_p.bind(*words))


def test_threefry_moves_between_the_vendors():
    module = program(lambda x: emitters.threefry2x32("rocm", [x, x], [x, x]), np.zeros(3, np.uint32))
    assert "@cu_threefry2x32_ffi" in str(CustomCallLower(to="cuda").run(module))


def test_top_k():
    def function(x):
        return lax.approx_max_k(x, 3), lax.approx_min_k(x, 2, reduction_dimension=0)

    assert_matches_xla(function, rng.permutation(600).reshape(6, 100).astype("float32"))


def test_top_k_with_a_symbolic_k():
    def function(x):
        k = x.shape[1] - 2
        return lax.top_k(jnp.round(x), k), lax.approx_min_k(x, k)

    assert_serves_all_sizes(function, "f32[b,n]")


@pytest.mark.parametrize("largest", [True, False])
def test_mhlo_top_k(largest):
    text = f"""func.func @main(%x: tensor<5xf32>) -> (tensor<3xf32>, tensor<3xi32>) {{
      %0:2 = stablehlo.custom_call @mhlo.topk(%x) {{mhlo.attributes = {{k = 3, largest = {str(largest).lower()}}}}}
        : (tensor<5xf32>) -> (tensor<3xf32>, tensor<3xi32>)
      return %0#0, %0#1 : tensor<3xf32>, tensor<3xi32>
    }}"""
    x = np.float32([2, 7, 2, -1, 7])
    order = np.int32([1, 4, 0] if largest else [3, 0, 2])
    assert_close(on_iree(text, x, target="vmvx"), [x[order], order])


def test_windows_and_random_bits_of_symbolic_size():
    def function(x):
        state, bits = lax.rng_bit_generator(jnp.arange(4, dtype="uint32"), x.shape)
        return lax.reduce_window(x, 0.0, lax.add, (1, x.shape[1] - 2), (1, 1), [(0, 0), (1, 0)]), state, bits

    assert_serves_all_sizes(function, "f32[b,n]")


def test_functions_and_hints():
    functions = {
        "mhlo.erf": scipy.special.erf, "mhlo.tan": np.tan, "mhlo.acos": np.arccos, "mhlo.atanh": np.arctanh,
        "cpu_lgamma_ffi": scipy.special.gammaln, "hip_digamma_ffi": scipy.special.digamma,
    }  # fmt: skip
    x = np.linspace(0.05, 0.8, 9, dtype="float32")

    def body(value):
        for hint in ("dce_sink", "control_dep"):
            call(hint, [value], [], has_side_effect=True)
        return [call(name, [value], [x])[0] for name in functions] + call("AllocateBuffer", [], [x])

    assert_close(on_iree(program(body, x), x), [*(f(x) for f in functions.values()), 0 * x], 64)


def _descriptor(fields, kind, axes, forward):
    """A FlatBuffer whose table has these three fields at the given positions."""
    offsets = np.zeros(8, "<u2")
    offsets[list(fields)] = 4, 8, 5
    table = np.int32([20]).tobytes() + bytes([kind, forward, 0, 0]) + np.uint32([4, len(axes), *axes]).tobytes()
    return np.frombuffer(np.uint32([24]).tobytes() + np.uint16([20, 12, *offsets]).tobytes() + table, np.uint8)


@pytest.mark.parametrize(
    ("target", "fields", "extra"), [("ducc_fft", (1, 5, 6), 0), ("dynamic_ducc_fft", (2, 3, 4), 4)]
)
@pytest.mark.parametrize(
    ("kind", "forward", "reference"),
    [(0, 1, jnp.fft.fft2), (0, 0, jnp.fft.ifft2), (2, 1, jnp.fft.rfft2), (1, 0, partial(jnp.fft.irfft2, s=(3, 7)))],
)
def test_the_old_fft(target, fields, extra, kind, forward, reference):
    x = normal(2, 3, 4, dtype="float32" if kind == 2 else "complex64")
    want = reference(x)

    def body(value):
        descriptor = hlo.constant(_descriptor(fields, kind, [1, 2], forward), "ui8")
        return call(target, [descriptor, value, *[descriptor] * extra], [want], api_version=2)

    assert_close(through_xla(program(body, x), x), [want])


def _sparse_cases(dtype):
    """Rows of a target, its operands, its fields and its results. The CSR arrays end in padding."""
    dense = normal(5, 4, dtype=dtype) * (rng.random((5, 4)) < 0.5)
    dense[2] = 0
    coo, csr = scipy.sparse.coo_array(dense), scipy.sparse.csr_array(dense)
    padded = [np.append(csr.data, np.zeros(2, dtype)), np.append(csr.indices, np.int32([0, 0])), csr.indptr]
    x, y, workspace = normal(4, 3, dtype=dtype), normal(5, dtype=dtype), np.zeros(3, np.int8)
    for form, parts in (("coo", [coo.data, coo.row, coo.col]), ("csr", padded)):
        yield f"cusparse_{form}_todense_ffi_v2", parts, {}, [dense]
        yield f"hipsparse_{form}_fromdense_ffi", [dense], {}, [*parts, workspace]
        yield f"cusparse_{form}_matmat_ffi_v2", [*parts, x], {"transpose": False}, [dense @ x]
        yield f"cusparse_{form}_matvec_ffi", [*parts, y], {"opaque": bytes(44) + b"\1\0\0\0"}, [y @ dense, workspace]
    square = scipy.sparse.csr_array(dense[:4] + 4 * np.eye(4, dtype=dtype))
    yield "cusolver_csrlsvqr_ffi", [square.data, square.indices, square.indptr, square @ y[:4]], {}, [y[:4]]


@pytest.mark.parametrize(
    ("run", "dtype"), [(through_xla, "complex64"), pytest.param(on_iree, "float32", marks=pytest.mark.slow)]
)
def test_sparse_matrices(run, dtype):
    jnp.linalg.cholesky(np.eye(2))  # makes JAX load LAPACK
    cases = list(_sparse_cases(dtype))
    arrays = [x for _, operands, _, _ in cases for x in operands]

    def body(*values):
        values = iter(values)
        return [
            x
            for name, operands, config, like in cases
            for x in call(name, [next(values) for _ in operands], like, backend_config=config)
        ]

    assert_close(run(program(body, *arrays), *arrays), [x for *_, like in cases for x in like])


def test_the_sparse_product_of_the_cpu():
    from jax.experimental import sparse

    a = sparse.BCSR.fromdense(normal(5, 4) * (rng.random((5, 4)) < 0.5))
    arrays = [np.asarray(a.data), np.asarray(a.indptr), np.asarray(a.indices), normal(4, 3)]
    module = program(lambda *values: call("cpu_csr_sparse_dense_ffi", values, [np.zeros((5, 3), "float32")]), *arrays)
    assert_close(on_iree(module, *arrays), on_xla(module, *arrays))


@pytest.mark.parametrize(
    ("run", "platform", "layers", "bidirectional", "dtype"),
    [
        (through_xla, "rocm", 2, True, "float32"),
        (through_xla, "cuda", 1, False, "complex128"),
        (on_iree, "cuda", 1, False, "float32"),
        pytest.param(on_iree, "rocm", 2, True, "float64", marks=pytest.mark.slow),
        pytest.param(on_iree, "cuda", 1, True, "complex64", marks=pytest.mark.slow),
        pytest.param(partial(on_iree, target="vmvx"), "cuda", 2, True, "float32", marks=pytest.mark.slow),
        pytest.param(partial(on_iree, target="vulkan"), "cuda", 2, True, "float32", marks=pytest.mark.slow),
    ],
)
def test_lstm_and_its_gradient(run, platform, layers, bidirectional, dtype):
    sizes, directions, lengths = (3, 4, layers), 1 + bidirectional, np.int32([5, 1, 3])
    states = [(layers * directions, 3, 4)] * 2
    shapes = [(3, 5, 3), *states, (rnn.get_num_params_in_lstm(*sizes, bidirectional),), (3, 5, 4 * directions), *states]
    arrays = [normal(*shape, dtype=dtype) / 4 for shape in shapes]

    def reference(x, h, c, w):
        w = rnn.swap_lstm_gates(w, *sizes, bidirectional) if platform == "rocm" else w
        return rnn.lstm_ref(
            x, h, c, *rnn.unpack_lstm_weights(w, *sizes, bidirectional), lengths, *sizes, 0.0, bidirectional
        )

    @jax.jit
    def both(*arrays):
        results, pull_back = jax.vjp(reference, *arrays[:4])
        return *results, *pull_back(arrays[4:])

    def body(x, h, c, w, dy, dh, dc, lengths):
        options = {"bidirectional": bidirectional, "workspace_size": 5}
        *results, reserve = emitters.lstm(platform, x, h, c, w, lengths, reserve_space_size=6, **options)
        return results + emitters.lstm_backward(
            platform, dy, dh, dc, x, h, c, w, results[0], reserve, lengths, **options
        )

    with jax.enable_x64(dtype in ("float64", "complex128")):
        want = jax.block_until_ready(both(*arrays))
    arrays[0][1, 1:] = arrays[4][1, 1:] = np.nan  # padding
    assert_close(run(program(body, *arrays, lengths), *arrays, lengths), want, 256)


def test_the_lstm_call_without_a_descriptor_and_dropout():
    arrays = [normal(2, 5, 3), normal(1, 2, 4), normal(1, 2, 4), normal(144), np.int32([5, 2])]
    like = [normal(2, 5, 4), *arrays[1:3], np.zeros(2, "float32")]

    def newer(dropout):
        config = {"dropout": np.float32(dropout), "bidirectional": False}
        return program(lambda *values: call("cudnn_rnn_ffi_v2", values, like, backend_config=config), *arrays)

    older = program(lambda *values: emitters.lstm("cuda", *values, workspace_size=1, reserve_space_size=2), *arrays)
    assert_close(through_xla(newer(0), *arrays), through_xla(older, *arrays), 0)
    with pytest.raises(irkit.IrkitError, match=r"'cudnn_rnn_ffi_v2' has dropout = 0\.25"):
        CustomCallLower().run(newer(0.25))
