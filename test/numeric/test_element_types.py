"""Integers, truth values and narrow floats, on each target that can run here."""

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from elementwise import BINARY, assert_within, operands, program
from jax import lax

import irkit
from irkit import dtypes

from harness import (
    RUNNABLE_TARGETS,
    assert_close,
    assert_matches_xla,
    lower,
    on_iree,
    on_xla,
    run_vmfb,
)

vulkan = pytest.mark.vulkan
COMPARISONS = [f"compare/{direction}:i1" for direction in ("EQ", "NE", "LT", "LE", "GT", "GE")]
INTEGER = [
    "add", "multiply", "divide", "remainder", "maximum", "not", "negate", "shift_left", "shift_right_logical",
    "shift_right_arithmetic", "popcnt", "count_leading_zeros", "compare/LT:i1", "convert:f32", "convert:i16",
]  # fmt: skip
FLOAT = ["add", "multiply", "sign", "is_finite:i1", *COMPARISONS]
FLOAT += [f"convert:{element}" for element in ("i8", "ui32", "i64", "f32", "f16", "bf16")]


def check(ops, element, target):
    """Every op is exact. The odd length leaves a partial word."""
    x, y = operands(element, 1021)
    text = program(ops, element, x.shape)
    want = on_xla(text, x, y)
    for op, got, expected in zip(ops, on_iree(text, x, y, target=target, like=want), want, strict=True):
        assert_within(0, got, expected, [x, y] if op.partition("/")[0] in BINARY else [x], op)


@pytest.mark.parametrize(
    ("element", "target"),
    [("i8", "vmvx"), ("ui16", "vmvx"), ("i64", "vmvx"), ("ui8", "cpu")]
    + [pytest.param(element, "vulkan", marks=vulkan) for element in ("ui8", "i16", "i32", "i64", "ui64")],
)
def test_integers(element, target):
    check(INTEGER, element, target)


@pytest.mark.parametrize(
    ("element", "target"),
    [("f32", "cpu"), *((element, "vmvx") for element in ("f16", "bf16", "f32", "f64"))]
    + [pytest.param(element, "vulkan", marks=vulkan) for element in ("f16", "bf16")],
)
def test_floats(element, target):
    check(FLOAT, element, target)


def test_integers_become_doubles_on_vmvx():
    for element in ("i32", "ui32", "i1"):
        check(["convert:f64"], element, "vmvx")


@pytest.mark.parametrize("target", RUNNABLE_TARGETS)
def test_integer_powers_overflow_as_xla_does(target):
    """XLA reads six bits of the exponent, and an unsigned one as signed."""
    x, y = np.meshgrid([0, 1, -1, 2, 3, -3, 7], [0, 1, 5, 39, 63, 64, 65, 101, -1, -2, -64, -128])
    inputs = [v.astype(dtype) for dtype in ("i1", "u1", "u2", "i4", "u4", "i8") for v in (x, y)]

    types = [f"tensor<12x7x{dtypes.from_numpy(v.dtype).mlir}>" for v in inputs[::2]]
    arguments = ", ".join(f"%x{i}: {t}, %y{i}: {t}" for i, t in enumerate(types))
    text = f"""func.func @main({arguments}) -> ({", ".join(types)}) {{
      {" ".join(f"%r{i} = stablehlo.power %x{i}, %y{i} : {t}" for i, t in enumerate(types))}
      return {", ".join(f"%r{i}" for i in range(len(types)))} : {", ".join(types)}
    }}"""
    for disable in ([], ["fuse-small-work"])[: 1 + (target == "cpu")]:
        assert_matches_xla(text, *inputs, target=target, disable=disable)


def test_complex_to_predicate_reads_the_real_part():
    text = """func.func @main(%z: tensor<4xcomplex<f32>>) -> tensor<4xi1> {
      %r = stablehlo.convert %z : (tensor<4xcomplex<f32>>) -> tensor<4xi1>
      return %r : tensor<4xi1>
    }"""
    assert_matches_xla(text, np.complex64([0, -2, 3j, 1 - 1j]))


def test_complex_constants_of_other_dialects():
    text = """func.func @main() -> tensor<2xcomplex<f32>> {
      %a = chlo.constant dense<[(1.0, 2.0), (3.0, 4.0)]> : tensor<2xcomplex<f32>>
      %b = sdy.constant dense<(0.0, 1.0)> : tensor<2xcomplex<f32>>
      %r = stablehlo.multiply %a, %b : tensor<2xcomplex<f32>>
      return %r : tensor<2xcomplex<f32>>
    }"""
    assert on_iree(text)[0].tolist() == [-2 + 1j, -4 + 3j]


def test_empty_tensors_go_in_through_and_out(x64):
    def function(pairs):
        return [(e, e.T, jnp.zeros_like(e), jnp.concatenate([e, x]), x[:0], lax.select(True, e, e)) for e, x in pairs]

    types = (np.complex64, np.complex128, bool, np.uint8, jnp.bfloat16, jnp.int4, jnp.float8_e3m4)
    pairs = [(np.zeros((0, 3), dtype), np.ones((2, 3), dtype)) for dtype in types]
    assert_close(jax.tree.leaves(irkit.jit(function)(pairs)), jax.tree.leaves(jax.jit(function)(pairs)), ulps=0)


def test_chains_of_int4_ops_wrap_as_xla_does():
    def function(x, y):
        results = []
        for a, b in ((x.astype(dtype), y.astype(dtype)) for dtype in (jnp.int4, jnp.uint4)):
            results += [lax.div(lax.add(a, b), b), lax.max(lax.mul(a, b), b), lax.dot(a, b), lax.integer_pow(a, 3)]
        return [result.astype(np.int32) for result in results]

    assert_matches_xla(function, *np.meshgrid(*[np.arange(16, dtype=np.int32)] * 2))


@vulkan
def test_long_integers_through_loops_and_products_on_vulkan(x64):
    def function(x, small, i):
        total = lax.fori_loop(0, i, lambda j, row: row * 3 - x[j], x[0])
        return total, x.sum(0), x.T @ small.astype(np.int64), jnp.sort(x[:, 0]), x.at[i].add(x[1]), x[i << 40]

    rng = np.random.default_rng(0)
    inputs = [rng.integers(-(2**50), 2**50, (8, 4)), rng.integers(0, 2**32, (8, 6), np.uint32), np.int64(3)]
    assert_matches_xla(function, *inputs, target="vulkan")


@vulkan
def test_a_product_with_a_constant_on_vulkan():
    def function(x, y):
        return x @ jnp.full((40, 6), 2.0) + y

    inputs = [integers("f", 9, 40), integers("f", 9, 6)]
    assert_matches_xla(function, *inputs, target="vulkan")


@vulkan
def test_python_numbers_on_a_target_without_f64(x64):
    text = lower(lambda x: jnp.where(x > 0, x, 0.1), integers("f", 5))
    assert "f64" in text
    assert_matches_xla(text, integers("f", 5) - 99, target="vulkan")
    with pytest.raises(irkit.IrkitError, match="uses f64, which the target 'vulkan' lacks"):
        irkit.compile(lower(jnp.sin, integers("d", 5)), "vulkan")


@pytest.mark.parametrize("target", RUNNABLE_TARGETS)
def test_truth_values(target):
    check(["add", "multiply", "xor", "not", "convert:f32"], "i1", target)

    def function(mask):
        spread = lax.while_loop(lambda m: ~m.all(), lambda m: m | jnp.roll(m, 1), mask[0])
        return spread, mask.T[::-1], mask.any(1), mask @ mask.T, mask.all()

    assert_matches_xla(function, np.arange(21).reshape(3, 7) % 5 == 2, target=target)


def integers(dtype, *shape):
    return np.random.default_rng(0).integers(0, 256, shape).astype(dtype)


@pytest.mark.parametrize("target", RUNNABLE_TARGETS)
def test_packed_types_inside_a_program(target):
    def function(x, bytes_):
        nibbles = lax.optimization_barrier(bytes_.astype(jnp.int4))
        swapped = lax.bitcast_convert_type(lax.bitcast_convert_type(bytes_, jnp.uint4)[..., ::-1], np.int8)
        small = [x.astype(t) for t in (jnp.float8_e4m3fn, jnp.float8_e3m4, jnp.float4_e2m1fn)]
        product = lax.dot(small[0], small[0].T, preferred_element_type=np.float32)
        return nibbles.T.astype(np.int8), swapped, product, *((v + v).astype(np.float32) for v in small)

    x = np.linspace(-5, 5, 21, dtype=np.float32).reshape(3, 7)
    assert_matches_xla(function, x, integers(np.int8, 3, 7), target=target, ulps=0)


@pytest.mark.parametrize("target", RUNNABLE_TARGETS)
def test_packed_types_at_the_interface(target):
    sizes = [("i4", 21), ("i4", 6), ("ui2", 12), ("f8E5M2", 21), ("f8E3M4", 21)]
    inputs = [(np.arange(n) % 8 - 4).astype(dtypes.BY_MLIR[name].numpy) for name, n in sizes]

    def function(*xs):
        return [x.reshape(3, -1).T for x in xs]

    for got, want in zip(irkit.jit(function, target=target)(*inputs), function(*inputs), strict=True):
        assert np.asarray(got).dtype == want.dtype
        np.testing.assert_array_equal(np.asarray(got).astype(np.float32), want.astype(np.float32))


@pytest.mark.parametrize("target", RUNNABLE_TARGETS)
def test_narrow_types_with_a_symbolic_size(target):
    def function(p, q, x, y, words):
        return p ^ q, x - y, x.astype(np.float16) / 3, lax.bitcast_convert_type(words, np.uint8)

    inputs = [integers(int, 7) % 2 == 0, np.arange(7) > 2, integers("b", 7), np.arange(7, dtype="b"), integers("i", 7)]
    exported = jax.export.export(jax.jit(function))(*jax.export.symbolic_args_specs(inputs, "n"))
    want = jax.jit(function)(*inputs)
    vmfb = irkit.compile(exported.mlir_module(), target)[target].vmfb
    assert_close(run_vmfb(vmfb, inputs, want, target), want, ulps=1)


def test_long_sums_of_short_floats():
    def function(x):
        return x @ x.T, lax.conv(x[None], x[None, :, 5:], (1,), "VALID"), lax.reduce(x, x.dtype.type(0), lax.add, [1])

    for dtype in (np.float16, ml_dtypes.bfloat16):
        x = np.random.default_rng(0).random((2, 3000)).astype(dtype)
        assert_matches_xla(function, x, ulps=2)


def unsigned_products(x):
    as_float, one_hot = x.astype(np.float32), (x > 99).astype(np.int32)
    return (
        as_float @ as_float.T,
        one_hot @ x.astype(np.int32).T,
        lax.dot(x, x.T, preferred_element_type=np.uint32),
        lax.conv(as_float[None], as_float[None, :, 1:], (1,), "VALID"),
    )


FAULTS = {
    "make-signless-reverse": (lambda x: lax.cumsum(x[::-1], reverse=True), [integers("I", 5)]),
    "make-signless-dot": (unsigned_products, [integers("B", 3, 5)]),
    "trim-convolution": (
        lambda x, k: lax.conv(x, k, (2, 2), "VALID"),
        [integers("f", 1, 3, 8, 8), integers("f", 2, 3, 7, 7)],
    ),
    "isolate-strided": (
        lambda x, i: (jnp.flip(x[..., 0], 0), x[:, ::2, 1][:, i] * 2),
        [integers("f", 8, 8, 2), np.int32([3, 0, 1, 1])],
    ),
    "widen-types": (lambda x: lax.optimization_barrier(x.astype(jnp.int4).T).astype("b"), [integers("b", 6, 7)]),
}


@pytest.mark.parametrize("repair", FAULTS)
def test_repairs_of_unfused_ops(repair):
    function, inputs = FAULTS[repair]
    # The program is so small that it would become one kernel, and never meet the fault.
    assert_matches_xla(function, *inputs, disable=["fuse-small-work"])


def test_products_with_no_terms():
    def function(x):
        return x.T @ x, lax.conv(x[None], x[None, :, 1:], (1,), "VALID")

    assert_matches_xla(function, np.ones((0, 3), np.float32), target="vmvx")


@pytest.mark.slow
def test_loops_that_plain_iree_cannot_schedule(x64):
    inputs = [np.uint32([1, 2]), np.array([0.5, 2, 7])]
    assert_matches_xla(jax.random.gamma, *inputs, target="vmvx", ulps=1000)


def test_a_reduction_in_a_wider_type():
    text = """func.func @main(%x: tensor<5xui8>) -> tensor<ui32> {
      %zero = stablehlo.constant dense<0> : tensor<ui8>
      %r = "stablehlo.reduce"(%x, %zero) ({
      ^bb0(%a: tensor<ui32>, %b: tensor<ui32>):
        %sum = stablehlo.add %a, %b : tensor<ui32>
        stablehlo.return %sum : tensor<ui32>
      }) {dimensions = array<i64: 0>} : (tensor<5xui8>, tensor<ui8>) -> tensor<ui32>
      return %r : tensor<ui32>
    }"""
    assert on_iree(text, np.full(5, 200, np.uint8)) == [1000]


@pytest.mark.parametrize("target", RUNNABLE_TARGETS)
def test_quantized_types(target):
    quantized = "tensor<3x!quant.uniform<ui8:f32, 0.5:2>>"
    text = f"""func.func @main(%x: tensor<3xf32>) -> {quantized} {{
      %q = stablehlo.uniform_quantize %x : (tensor<3xf32>) -> {quantized}
      %twice = stablehlo.add %q, %q : {quantized}
      return %twice : {quantized}
    }}"""
    x, want = np.float32([0.7, -9, 100]), [np.uint8([4, 0, 255])]
    assert_close(on_iree(text, x, target=target, like=want), want, ulps=0)


def test_tuples_at_the_interface():
    pair = "tuple<tensor<3xf16>, tuple<tensor<ui8>>>"
    text = f"""func.func @main(%t: {pair}) -> ({pair}, tensor<3xf16>) {{
      %x = stablehlo.get_tuple_element %t[0] : ({pair}) -> tensor<3xf16>
      %y = stablehlo.add %x, %x : tensor<3xf16>
      return %t, %y : {pair}, tensor<3xf16>
    }}"""
    x, n = np.float16([1, 2, 3]), np.array(200, np.uint8)
    assert_close(on_iree(text, x, n, target="vmvx", like=[x, n, x]), [x, n, x + x], ulps=0)
