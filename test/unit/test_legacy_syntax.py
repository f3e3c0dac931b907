"""The reader and the printer of old text."""

import random

import numpy as np
import pytest
from downgrade_cases import case
from hypothesis import given
from hypothesis import strategies as st

import irkit
from irkit import mlir
from irkit.legacy.reader import modernize
from irkit.passes.downgrade_stablehlo import downgrade

from harness import assert_close, on_xla

LOOK_ALIKES = [
    "permutation = array<i64: 1, 0>", "permutation = dense<[1, 0]> : tensor<2xi64>", '"stablehlo.transpose"(%0) <{',
    "}>", "})", "({", "{", "}", "//", '"', "\\", "\n", "%7", "%arg3", " loc(", '":1:2 to :5', "->", ", ", " = ", "é",
    'dense<"0x01"> : tensor<8xi1>', '#stablehlo<"precision DEFAULT">',
]  # fmt: skip
junk = st.lists(st.sampled_from(LOOK_ALIKES), max_size=5).map("".join)
CONSUMERS = ["jaxlib-0.4.13", "jaxlib-0.4.23", "jaxlib-0.4.25", "jaxlib-0.4.38"]


def quoted(text):
    return '"' + "".join(f"\\{byte:02X}" for byte in text.encode()) + '"'


def tensor(shape, element="f32"):
    return f"tensor<{''.join(f'{n}x' for n in shape)}{element}>"


@st.composite
def programs(draw):
    """Chains of ops with array attributes, some in regions, among strings and comments that look like attributes."""
    shape = first = draw(st.lists(st.integers(1, 3), max_size=4))
    lines = []
    for i in range(count := draw(st.integers(1, 5))):
        before, axes = tensor(shape), draw(st.permutations(range(len(shape))))
        note = f"{{note = {quoted(draw(junk))}, {quoted('my.' + draw(junk))} = dense<[1, 0]> : tensor<2xi64>}}"
        kind = draw(st.sampled_from(["transpose", "reverse", "broadcast_in_dim"]))
        shape = {"transpose": [shape[a] for a in axes], "reverse": shape, "broadcast_in_dim": [*shape, 2]}[kind]
        axes = sorted(axes) if kind == "broadcast_in_dim" else axes
        line = f"stablehlo.{kind} %v{i}, dims = {list(axes)} {note} : ({before}) -> {tensor(shape)}"
        line += f" loc({quoted(draw(junk))}:{i + 1}:2)"
        if draw(st.booleans()):
            inner = f"%inner = {line}\nstablehlo.return %inner : {tensor(shape)}"
            line = f'"stablehlo.case"(%i) ({{\n{inner}\n}}) {note} : (tensor<i32>) -> {tensor(shape)}'
        lines.append(f"%v{i + 1} = {line} // {draw(junk).replace(chr(10), '')}")
    text = ""
    for name in ("main", quoted("f" + draw(junk))):
        text += f"func.func @{name}(%v0: {tensor(first)} {{my.name = {quoted(draw(junk))}}}, %i: tensor<i32>)"
        text += f" -> {tensor(shape)} {{\n" + "\n".join(lines) + f"\nreturn %v{count} : {tensor(shape)}\n}}\n"
    return text


@given(programs(), st.sampled_from(CONSUMERS), st.booleans(), junk)
def test_what_is_printed_reads_back_the_same(text, consumer, debug_info, comment):
    assert modernize(text, "in") == text
    old = downgrade(text, consumer, debug_info=debug_info)
    commented = old.replace("\n", f" // {comment.replace(chr(10), '')}\n")
    assert str(irkit.load(commented)) == str(irkit.load(text))
    if debug_info:
        modules = [irkit.load(each) for each in (old, text)]
        lines = [[mlir.position(op.location) for op in mlir.walk(module)[:-1]] for module in modules]
        assert lines[0] == lines[1]


def transposing(attribute, prelude=""):
    return f"""{prelude}
        func.func @main(%x: tensor<2x3xf32>) -> tensor<3x2xf32> {{
          %0 = "stablehlo.transpose"(%x) {{permutation = {attribute}}} : (tensor<2x3xf32>) -> tensor<3x2xf32>
          return %0 : tensor<3x2xf32>
        }}"""


@pytest.mark.parametrize(
    "text",
    [
        transposing("dense<[1, 0]> : tensor<2xi64>"),
        transposing("dense <[ 0x1, // one\n 0 ]> : tensor< 2 x i64 >"),
        transposing('dense<"0x01000000000000000000000000000000"> : tensor<2xi64>'),
        transposing("#swap", "#swap = dense<[1, 0]> : tensor<2xi64>"),
        transposing("dense<[1, 0]> : tensor<2xi64>").replace("stablehlo", "mhlo"),
    ],
)
def test_each_spelling_of_dense_elements(text):
    assert "stablehlo.transpose %arg0, dims = [1, 0]" in str(irkit.load(text))


@pytest.mark.parametrize(
    ("attribute", "cause"),
    [
        ("dense<[1, 0, 2]> : tensor<2xi64>", "has 3 entries, but its type says 2"),
        ("dense<[1, x]> : tensor<2xi64>", "has the entry 'x'"),
        ("dense<1> : tensor<99999999999xi64>", "more than any tensor has axes"),
        ("dense<[1, 0]> : tensor<2xf32>", "is neither array"),
    ],
)
def test_a_damaged_attribute_is_an_error_at_its_line(attribute, cause):
    with pytest.raises(irkit.IrkitError, match=f"<text>:3:.*{cause}"):
        irkit.load(transposing(attribute))


def test_an_optional_attribute_is_not_lost():
    old = downgrade(case("second_wave")[0])
    assert "window_strides = dense<[2, 1]>" in old
    assert "stride = [2, 1]" in str(irkit.load(old))


def test_booleans_packed_eight_to_a_byte():
    text = """func.func @main() -> tensor<10xi1> {
      %0 = stablehlo.constant dense<"0x0502"> : tensor<10xi1>
      return %0 : tensor<10xi1>
    }"""
    assert on_xla(irkit.load(text))[0].nonzero()[0].tolist() == [0, 2, 9]


def test_ops_that_only_mhlo_has():
    text = """func.func @main(%x: tensor<3xf32>) -> tensor<2xf32> {
      %0 = "mhlo.copy"(%x) : (tensor<3xf32>) -> tensor<3xf32>
      %1 = mhlo.erf %0 : tensor<3xf32>
      %2:2 = mhlo.topk(%1, k = 2) : tensor<3xf32> -> (tensor<2xf32>, tensor<2xi32>)
      %3 = mhlo.negate %2#0 : tensor<2xf32>
      return %3 : tensor<2xf32>
    }"""
    module = irkit.load(text)
    assert "mhlo" not in str(module)
    assert_close(on_xla(module, np.float32([0, 9, -1])), [np.float32([-1, 0])])


def test_a_dropped_fft_call_becomes_the_op():
    descriptor = [20, 0, 0, 0, 0, 0, 14, 0, 16, 0, 8, 0, 0, 0, 6, 0, 12, 0, 7, 0, 14, 0, 0, 0, 0, 0, 2, 1, 1, 0, 0, 0]
    descriptor += [4, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0]
    text = f"""func.func @main(%x: tensor<4xf32>) -> tensor<3xcomplex<f32>> {{
      %d = stablehlo.constant dense<{descriptor}> : tensor<44xui8>
      %n = stablehlo.constant dense<4> : tensor<1xi32>
      %one = stablehlo.constant dense<1> : tensor<1xi32>
      %scale = stablehlo.constant dense<1.0> : tensor<1xf64>
      %0 = stablehlo.custom_call @dynamic_ducc_fft(%d, %x, %n, %one, %one, %scale)
        : (tensor<44xui8>, tensor<4xf32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1xf64>)
        -> tensor<3xcomplex<f32>>
      return %0 : tensor<3xcomplex<f32>>
    }}"""
    module = irkit.load(text)
    assert "f64" not in str(module)
    assert_close(on_xla(module, np.float32([1, 2, 4, 8])), [np.complex64([15, -3 + 6j, -5])])


def test_damaged_text_loads_or_has_an_error_at_a_line():
    text, chance, errors = downgrade(case("second_wave")[0]), random.Random(0), 0
    for _ in range(150):
        at = chance.randrange(len(text))
        damaged = text[:at] + chance.choice(["", "", *'{}<>[]",-9x']) + text[at + chance.choice([0, 1, 5]) :]
        try:
            irkit.load(damaged)
        except irkit.IrkitError as error:
            errors += 1
            assert 1 <= error.diagnostics[0].position.line <= text.count("\n") + 1
    assert errors > 100
