"""Narrow types carried in wider ones, against the values that `ml_dtypes` and XLA give the real ones."""

import numpy as np
import pytest

import irkit
from irkit import dtypes
from irkit.numerics import narrow_types

from harness import on_xla


def run_widened(program, narrow, *inputs):
    module = irkit.load(program)
    assert narrow_types.widen(module, [narrow])
    module.operation.verify()
    assert f"x{narrow}>" not in str(module)
    return on_xla(module, *inputs)


def assert_same(got, want):
    np.testing.assert_array_equal(got, want)
    np.testing.assert_array_equal(np.signbit(got)[~np.isnan(got)], np.signbit(want)[~np.isnan(want)])


def every_value(narrow):
    element = dtypes.BY_MLIR[narrow]
    return np.arange(2**element.bits, dtype=np.uint8).view(element.numpy).astype(np.float32)


@pytest.mark.parametrize("narrow", narrow_types.FLOATS)
def test_floats_round_and_encode_as_the_real_type(narrow):
    element, values = dtypes.BY_MLIR[narrow], every_value(narrow)
    finite = np.unique(values[np.isfinite(values)]).astype(np.float64)
    finite = finite[(finite == 0) | (np.abs(finite) > 2.0**-127)]
    ties = np.append((finite[1:] + finite[:-1]) / 2, 1.5 * finite[-1] - finite[-2] / 2).astype(np.float32)
    special = np.array([0, -0.0, np.inf, -np.inf, np.nan, 3e38, -3e38, 1e-30, -1e-30], np.float32)
    x = np.concatenate([finite.astype(np.float32), ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), special])
    n, m = len(x), len(values)
    # No integer is six bits wide, so nothing can be cast to those floats.
    bits = f"ui{element.bits}" if element.bits != 6 else narrow
    program = f"""
    func.func @main(%x: tensor<{n}xf32>, %i: tensor<{m}xui8>) -> (tensor<{n}xf32>, tensor<{m}xf32>, tensor<{m}xui8>) {{
      %0 = stablehlo.convert %x : (tensor<{n}xf32>) -> tensor<{n}x{narrow}>
      %1 = stablehlo.convert %0 : (tensor<{n}x{narrow}>) -> tensor<{n}xf32>
      %2 = stablehlo.convert %i : (tensor<{m}xui8>) -> tensor<{m}x{bits}>
      %3 = stablehlo.bitcast_convert %2 : (tensor<{m}x{bits}>) -> tensor<{m}x{narrow}>
      %4 = stablehlo.convert %3 : (tensor<{m}x{narrow}>) -> tensor<{m}xf32>
      %5 = stablehlo.bitcast_convert %3 : (tensor<{m}x{narrow}>) -> tensor<{m}x{bits}>
      %6 = stablehlo.convert %5 : (tensor<{m}x{bits}>) -> tensor<{m}xui8>
      return %1, %4, %6 : tensor<{n}xf32>, tensor<{m}xf32>, tensor<{m}xui8>
    }}"""
    codes = np.arange(m, dtype=np.uint8)
    rounded, decoded, encoded = run_widened(program, narrow, x, codes)
    assert_same(rounded, x.astype(element.numpy).astype(np.float32))
    if bits == narrow:
        assert_same(decoded, codes.astype(np.float32).astype(element.numpy).astype(np.float32))
    else:
        assert_same(decoded, values)
        np.testing.assert_array_equal(encoded[~np.isnan(values)], codes[~np.isnan(values)])


@pytest.mark.parametrize("narrow", narrow_types.INTEGERS)
def test_integer_ops_wrap_as_xla_does(narrow):
    binary = "add subtract multiply divide remainder xor maximum shift_left shift_right_logical shift_right_arithmetic"
    t, wide = f"tensor<256x{narrow}>", "tensor<256xi32>"
    ops = [f"stablehlo.{name} %a, %b : {t}" for name in binary.split()]
    ops += [f"stablehlo.{name} %a : {t}" for name in ("not", "negate", "popcnt", "count_leading_zeros")]
    ops += [f"stablehlo.convert %f : (tensor<256xf32>) -> {t}", f"stablehlo.constant dense<{[0, 1] * 128}> : {t}"]
    body = "\n".join(f"%r{i} = {op}\n%w{i} = stablehlo.convert %r{i} : ({t}) -> {wide}" for i, op in enumerate(ops))
    results = ", ".join([wide] * len(ops))
    program = f"""
    func.func @main(%x: {wide}, %y: {wide}, %f: tensor<256xf32>) -> ({results}) {{
      %a = stablehlo.convert %x : ({wide}) -> {t}
      %b = stablehlo.convert %y : ({wide}) -> {t}
      {body}
      return {", ".join(f"%w{i}" for i in range(len(ops)))} : {results}
    }}"""
    x, y = np.divmod(np.arange(256, dtype=np.int32), 16)
    f = np.append(np.linspace(-20, 20, 255), np.nan).astype(np.float32)
    expected = on_xla(program, x, y, f)
    # XLA counts the bits of the byte that holds the value; StableHLO counts the value's own.
    width = dtypes.BY_MLIR[narrow].bits
    codes = [int(n) % 2**width for n in x]
    for name, counts in ("popcnt", map(int.bit_count, codes)), ("count_", [width - n.bit_length() for n in codes]):
        index = next(i for i, op in enumerate(ops) if name in op)
        expected[index] = np.array(list(counts)).astype(dtypes.BY_MLIR[narrow].numpy).astype(np.int32)
    for op, got, want in zip(ops, run_widened(program, narrow, x, y, f), expected, strict=True):
        np.testing.assert_array_equal(got, want, err_msg=op)


def test_each_step_of_a_reduction_rounds():
    program = """
    func.func private @ones() -> tensor<40xf8E4M3FN> {
      %0 = stablehlo.constant dense<1.0> : tensor<40xf8E4M3FN>
      return %0 : tensor<40xf8E4M3FN>
    }
    func.func @main(%x: tensor<f32>) -> (tensor<f32>, tensor<2xf32>) {
      %0 = call @ones() : () -> tensor<40xf8E4M3FN>
      %1 = stablehlo.convert %x : (tensor<f32>) -> tensor<f8E4M3FN>
      %s = stablehlo.slice %0 [0:8] : (tensor<40xf8E4M3FN>) -> tensor<8xf8E4M3FN>
      %2 = stablehlo.reduce(%s init: %1) applies stablehlo.add across dimensions = [0]
        : (tensor<8xf8E4M3FN>, tensor<f8E4M3FN>) -> tensor<f8E4M3FN>
      %3 = stablehlo.convert %2 : (tensor<f8E4M3FN>) -> tensor<f32>
      %4 = stablehlo.constant dense<[0.3, -448.0]> : tensor<2xf8E4M3FN>
      %5 = stablehlo.convert %4 : (tensor<2xf8E4M3FN>) -> tensor<2xf32>
      return %3, %5 : tensor<f32>, tensor<2xf32>
    }"""
    total, constant = run_widened(program, "f8E4M3FN", np.float32(16))
    assert total == 16  # 17 is a tie, and rounds back down each time
    assert constant.tolist() == [0.3125, -448]


def test_an_op_that_sees_the_storage_is_refused_and_nothing_changes():
    module = irkit.load("""
    func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
      %0 = stablehlo.convert %x : (tensor<2xf32>) -> tensor<2xf8E3M4>
      %1 = stablehlo.custom_call @kernel(%0) : (tensor<2xf8E3M4>) -> tensor<2xf32>
      return %1 : tensor<2xf32>
    }""")
    before = str(module)
    with pytest.raises(irkit.IrkitError, match=r":4:.*'kernel' depends on how f8E3M4 is stored"):
        narrow_types.widen(module, ["f8E3M4"])
    assert str(module) == before
