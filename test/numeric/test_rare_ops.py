"""Ops and forms that JAX does not write. The first stage turns them into those that the later rules know."""

import numpy as np
import pytest

from harness import RUNNABLE_TARGETS, assert_close, assert_matches_xla, on_iree

RNG = np.random.default_rng(0)


def uniform(*shape, dtype=np.float32):
    return RNG.random(shape).astype(dtype)


def spelled(array):
    element = {"float16": "f16", "float32": "f32", "int32": "i32"}[array.dtype.name]
    return f"tensor<{'x'.join([*map(str, array.shape), element])}>"


def check(cases, target, ulps):
    """Each case is an op's name, its attributes, its operands and its right results. All make one program."""
    inputs = [x for _, _, operands, _ in cases for x in operands]
    want = [y for *_, results in cases for y in results]
    names, lines, returned = iter(range(len(inputs))), [], []
    for i, (name, attributes, operands, results) in enumerate(cases):
        given = ", ".join(f"%a{next(names)}" for _ in operands)
        types = [", ".join(map(spelled, side)) for side in (operands, results)]
        lines.append(
            f'%r{i}:{len(results)} = "stablehlo.{name}"({given}) {{{attributes}}} : ({types[0]}) -> ({types[1]})'
        )
        returned += [f"%r{i}#{j}" for j in range(len(results))]
    arguments, types = ", ".join(f"%a{i}: {spelled(x)}" for i, x in enumerate(inputs)), ", ".join(map(spelled, want))
    lines = [f"func.func @main({arguments}) -> ({types}) {{", *lines, f"return {', '.join(returned)} : {types}", "}"]
    assert_close(on_iree("\n".join(lines), *inputs, target=target), want, ulps)


def einsum(config, *operands):
    want = np.asarray(np.einsum(config, *(x.astype(float) for x in operands)), operands[0].dtype)
    return "einsum" if len(operands) == 2 else "unary_einsum", f'einsum_config = "{config}"', operands, [want]


@pytest.mark.parametrize("target", RUNNABLE_TARGETS)
def test_deprecated_ops(target):
    # A chain of f16 stops growing at 2,048; the bound of 4 ulp is for one rounding of an f32 sum.
    x, y = uniform(2, 8192, dtype=np.float16), uniform(8192, 3, dtype=np.float16)
    table, indices = uniform(2, 3, 5, 4), np.int32([[1, 7, -2], [4, 0, 60]])
    rows = np.stack([table[b].take(indices[b], 1, mode="clip") for b in range(2)])
    cases = [
        einsum("ik,kj->ji", x, y),
        einsum("ik->i", x),
        einsum("sbk,knb->nb", uniform(5, 2, 3), uniform(3, 4, 2)),
        einsum(",ab->ba", uniform(1).reshape(()), uniform(2, 3)),
        ("dot", "", [x, y], einsum("ik,kj->ij", x, y)[3]),
        ("dot", "", [x[0], y], einsum("k,kj->j", x[0], y)[3]),
        ("broadcast", "broadcast_sizes = array<i64: 4, 1>", [indices], [np.broadcast_to(indices, (4, 1, 2, 3))]),
        ("torch_index_select", "dim = 2, batch_dims = 0", [table, indices], [table.take(indices, 2, mode="clip")]),
        ("torch_index_select", "dim = 2, batch_dims = 1", [table, indices], [rows]),
    ]
    check(cases, target, ulps=4)


@pytest.mark.parametrize("target", RUNNABLE_TARGETS)
def test_batch_norm_sums_in_f32(target):
    x, scale, offset = (uniform(*shape, dtype=np.float16) + np.float16(2) for shape in ((8192, 2), (2,), (2,)))
    mean, variance = x.mean(0, float), x.var(0, float)
    moments = [mean.astype(x.dtype), variance.astype(x.dtype)]
    trained, inferred = (
        ((x.astype(float) - m) / np.sqrt(v.astype(float) + 0.125) * scale + offset).astype(x.dtype)
        for m, v in ((mean, variance), moments)
    )
    attributes = "epsilon = 0.125 : f32, feature_index = 1"
    cases = [
        ("batch_norm_training", attributes, [x, scale, offset], [trained, *moments]),
        ("batch_norm_inference", attributes, [x, scale, offset, *moments], [inferred]),
    ]
    check(cases, target, ulps=2)


def test_a_bounded_size():
    program = """!bounded = tensor<?xf32, #stablehlo.bounds<8>>
    func.func @main(%x: tensor<8xf32>, %n: tensor<i32>) -> tensor<f32> {
      %0 = stablehlo.set_dimension_size %x, %n, dim = 0 : (tensor<8xf32>, tensor<i32>) -> !bounded
      %1 = stablehlo.multiply %0, %0 : !bounded
      %zero = stablehlo.constant dense<0.0> : tensor<f32>
      %2 = stablehlo.reduce(%1 init: %zero) applies stablehlo.add across dimensions = [0]
        : (!bounded, tensor<f32>) -> tensor<f32>
      return %2 : tensor<f32>
    }"""
    assert_matches_xla(program, uniform(8), np.int32(5))


@pytest.mark.parametrize("target", RUNNABLE_TARGETS)
def test_a_tuple_and_a_token_through_a_loop_and_a_branch(target):
    program = """!z = tensor<3xcomplex<f32>>
    !pair = tuple<tensor<i32>, !z>
    func.func @main(%z: !z, %n: tensor<i32>) -> !z {
      %token = stablehlo.create_token : !stablehlo.token
      %one = stablehlo.constant dense<1> : tensor<i32>
      %last:3 = stablehlo.while(%i = %n, %t = %token, %x = %z) : tensor<i32>, !stablehlo.token, !z
      cond {
        %more = stablehlo.compare GE, %i, %one : (tensor<i32>, tensor<i32>) -> tensor<i1>
        stablehlo.return %more : tensor<i1>
      } do {
        %j = stablehlo.subtract %i, %one : tensor<i32>
        %next:2 = "stablehlo.case"(%j) ({
          stablehlo.return %t, %x : !stablehlo.token, !z
        }, {
          %pair = stablehlo.tuple %j, %x : !pair
          %same = stablehlo.get_tuple_element %pair[1] : (!pair) -> !z
          %y = stablehlo.multiply %same, %z : !z
          stablehlo.return %t, %y : !stablehlo.token, !z
        }) : (tensor<i32>) -> (!stablehlo.token, !z)
        stablehlo.return %j, %next#0, %next#1 : tensor<i32>, !stablehlo.token, !z
      }
      return %last#2 : !z
    }"""
    z = uniform(3) + 1j * uniform(3)
    assert_close(on_iree(program, z, np.int32(4), target=target), [z**4])


def test_a_scan_of_chlo():
    program = """func.func @main(%x: tensor<5xf32>, %first: tensor<f32>) -> (tensor<5xf32>, tensor<f32>) {
      %0:2 = "chlo.scan"(%x, %first) <{dimension = 0, operandSegmentSizes = array<i32: 1, 1>,
          resultSegmentSizes = array<i32: 1, 1>}> ({
      ^bb0(%item: tensor<f32>, %carry: tensor<f32>):
        %next = stablehlo.power %carry, %item : tensor<f32>
        stablehlo.return %next, %next : tensor<f32>, tensor<f32>
      }) : (tensor<5xf32>, tensor<f32>) -> (tensor<5xf32>, tensor<f32>)
      return %0#0, %0#1 : tensor<5xf32>, tensor<f32>
    }"""
    x = np.float32([1, 3, 1, 1, 2])
    want = (-2.0) ** np.cumprod(x)
    assert_close(on_iree(program, x, np.float32(-2)), [want, want[-1]])
