"""The builder and the reader of custom calls, the emitters for the GPU vendors, and users' lowerings."""

import dataclasses
import re
import struct
import sys
import types
from pathlib import Path

import jax
import jax.extend
import numpy as np
import pytest
from jax.interpreters import mlir as jax_mlir
from kernel_harness import build

import irkit
from irkit import emitters, extensions, hlo, mlir
from irkit.custom_call import column_major, custom_call, read_custom_call
from irkit.errors import UsageError
from irkit.lowerings import table
from irkit.mlir import stablehlo
from irkit.passes.custom_call_lower import CustomCallLower

from harness import command, on_iree, on_xla


def built(body, *types):
    """The fields of the one call that `body` builds."""
    module = build({"main": (body, types)})
    (op,) = mlir.walk(module, "stablehlo.custom_call")
    return read_custom_call(op), str(op), module


def test_the_reader_gives_back_what_the_builder_took():
    config = {"n": 3, "x": 0.5, "on": True, "name": 'a"\n', "raw": b"\0\xff", "u": np.uint8(76), "inner": {"k": ["a"]}}

    def body(a, b):
        return custom_call(
            "some target",
            operands=[a, b],
            result_types=[b.type, a.type],
            backend_config=config | {"sizes": [1, 2]},
            operand_layouts=[(0, 1), None],
            result_layouts=[None, (0, 1)],
            operand_output_aliases={0: 1},
            has_side_effect=True,
            called_computations=["main"],
            result_shapes=[hlo.shape_value(hlo.shape(x)) for x in (b, a)],
        ).results

    call, text, _ = built(body, "tensor<2x?xf32>", "tensor<?xi32>")
    assert list(call.backend_config["sizes"]) == [1, 2]
    assert {key: call.backend_config[key] for key in config} == config and call.backend_config["u"].dtype == np.uint8
    assert (call.target, call.api_version, call.has_side_effect) == ("some target", 4, True)
    assert (call.operand_layouts, call.result_layouts) == (((0, 1), (0,)), ((0,), (0, 1)))
    assert (call.operand_output_aliases, call.called_computations) == ({0: 1}, ("main",))
    assert (len(call.operands), len(call.result_shapes)) == (2, 2)
    assert "indices_of_shape_operands = dense<[2, 3]>" in text

    def again(a, b):
        fields = {field.name: getattr(call, field.name) for field in dataclasses.fields(call)}
        shapes = [hlo.shape_value(hlo.shape(x)) for x in (b, a)]
        return custom_call(
            **fields | {"operands": [a, b], "result_types": [b.type, a.type], "result_shapes": shapes}
        ).results

    assert built(again, "tensor<2x?xf32>", "tensor<?xi32>")[1] == text


def test_bytes_choose_the_older_api():
    call, _, _ = built(
        lambda x: irkit.custom_call("f", operands=[x], result_types=[x.type], backend_config=b"\1").results,
        "tensor<2x3xf32>",
    )
    assert (call.api_version, call.backend_config, call.operand_layouts) == (2, b"\1", ((1, 0),))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"operand_layouts": [(0, 0), None]}, "no permutation"),
        ({"result_layouts": [None]}, "2 results but 1 result layouts"),
        ({"operand_output_aliases": {1: 0}}, "different types"),
        ({"operand_output_aliases": [(0, 0), (0, 1)]}, "operand 0 is aliased twice"),
        ({"operand_output_aliases": {2: 0}}, "names operand 2"),
        ({"operand_output_aliases": {0: 0}, "result_layouts": [(0, 1), None]}, "different layouts"),
        ({"backend_config": {"a": None}}, "backend_config.a is None"),
        ({"backend_config": {}, "api_version": 2}, "takes bytes"),
        ({"api_version": 5}, "API version is 5"),
        ({"result_shapes": []}, "0 result shapes"),
    ],
)
def test_contradictions_are_refused(fields, message):
    with pytest.raises(UsageError, match=message):
        built(
            lambda a, b: custom_call("f", operands=[a, b], result_types=[a.type] * 2, **fields),
            "tensor<2x3xf32>",
            "tensor<i32>",
        )


def test_in_a_lowering_rule_of_jax():
    def rule(ctx, a):
        return custom_call(
            "lapack_spotrf_ffi",
            operands=[a],
            result_types=[a.type, hlo.tensor_type([], "i32")],
            backend_config={"uplo": np.uint8(ord("L"))},
            operand_layouts=[column_major(2)],
            result_layouts=[column_major(2), None],
            operand_output_aliases={0: 0},
        ).results[:1]

    primitive = jax.extend.core.Primitive("potrf")
    primitive.def_abstract_eval(lambda a: a)
    jax_mlir.register_lowering(primitive, rule)
    a = np.float32([[4, -7], [2, 10]])
    jax.numpy.linalg.cholesky(a)  # makes JAX load LAPACK
    np.testing.assert_array_equal(jax.jit(primitive.bind)(a), [[2, -7], [1, 3]])


@pytest.mark.parametrize(("platform", "prefix"), [("cuda", "cu"), ("rocm", "hip")])
@pytest.mark.parametrize("shape", ["2x3", "?x3"])
def test_threefry(platform, prefix, shape):
    call, _, _ = built(
        lambda *words: emitters.threefry2x32(platform, words[:2], words[2:]), *[f"tensor<{shape}xui32>"] * 4
    )
    assert (call.target, call.backend_config, call.api_version) == (f"{prefix}_threefry2x32_ffi", {}, 4)
    assert call.operand_layouts + call.result_layouts == ((1, 0),) * 6
    assert len(call.result_shapes or ()) == (2 if "?" in shape else 0)


def test_threefry_takes_only_ui32():
    with pytest.raises(UsageError, match="one ui32 type"):
        built(lambda x: emitters.threefry2x32("cuda", [x, x], [x, x]), "tensor<2xi32>")


def lstm_types(element="f32"):
    return [*(f"tensor<{shape}x{element}>" for shape in ("2x5x3", "1x2x4", "1x2x4", "144")), "tensor<2xi32>"]


def test_the_calls_of_an_lstm():
    def body(x, h, c, w, lengths):
        y, hn, cn, reserve = emitters.lstm("rocm", x, h, c, w, lengths, workspace_size=7, reserve_space_size=9)
        return emitters.lstm_backward("rocm", y, hn, cn, x, h, c, w, y, reserve, lengths, workspace_size=7)

    module = build({"main": (body, lstm_types())})
    forward, backward = map(read_custom_call, mlir.walk(module, "stablehlo.custom_call"))
    assert (forward.target, backward.target) == ("hipdnn_rnn_ffi", "hipdnn_rnn_bwd_ffi")
    assert (
        forward.backend_config
        == backward.backend_config
        == {"opaque": struct.pack("iiiiifiiQQ", 3, 4, 1, 2, 5, 0, 0, 1, 7, 9)}
    )
    assert [of.shape for of in forward.result_types] == [[2, 5, 4], [1, 2, 4], [1, 2, 4], [7], [9]]
    assert (len(backward.operands), len(backward.result_types), backward.operand_output_aliases) == (11, 5, {9: 3})


def test_scratch_sizes_are_never_guessed(monkeypatch):
    with pytest.raises(UsageError, match="pass workspace_size and reserve_space_size"):
        built(lambda *operands: emitters.lstm("cuda", *operands), *lstm_types())
    plugin = types.SimpleNamespace(compute_rnn_workspace_reserve_space_sizes=lambda *sizes: (sum(sizes[:5]), 11))
    monkeypatch.setitem(sys.modules, "jax_cuda12_plugin._rnn", plugin)
    call, _, _ = built(lambda *operands: emitters.lstm("cuda", *operands), *lstm_types())
    assert [of.shape for of in call.result_types[3:]] == [[15], [11]]


def test_an_lstm_takes_four_element_types():
    with pytest.raises(UsageError, match="elements of type f16"):
        built(
            lambda *operands: emitters.lstm("cuda", *operands, workspace_size=1, reserve_space_size=1),
            *lstm_types("f16"),
        )


PROGRAM = """func.func @main(%a: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %0 = stablehlo.custom_call @mine(%a) {api_version = 4 : i32, backend_config = {by = 4.0}}
    : (tensor<2x2xf32>) -> tensor<2x2xf32>
  return %0 : tensor<2x2xf32>
}"""


@pytest.fixture
def registry(monkeypatch):
    monkeypatch.setattr(extensions, "LOWERINGS", {})


def test_a_registered_lowering_may_build_further_calls(registry):
    @extensions.lowering("mine")
    def _(call):
        scaled = stablehlo.multiply(call.operands[0], hlo.full_like(call.operands[0], call.backend_config["by"]))
        return custom_call("root", operands=[scaled], result_types=call.result_types)

    extensions.lowering("root")(lambda call: stablehlo.cholesky(call.operands[0], lower=True))
    a = np.float32([[1, 0.5], [0.5, 2.5]])
    np.testing.assert_array_equal(on_iree(PROGRAM, a)[0], [[2, 0], [1, 3]])
    jax.numpy.linalg.cholesky(a)
    np.testing.assert_array_equal(on_xla(CustomCallLower(to="cpu").run(irkit.load(PROGRAM)), a)[0], [[2, 0], [1, 3]])


def _refuse(call):
    raise irkit.IrkitError("it is too small")


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (
            lambda call: hlo.constant(1, "f32"),
            ":2:.*has tensor<2x2xf32> as result 0, but its lowering gives tensor<f32>",
        ),
        (lambda call: [], "has 1 results, but its lowering gives 0"),
        (lambda call: 3, "gives a int"),
        (lambda call: None, "has no lowering"),
        (lambda call: call.backend_config["absent"], r"test_custom_call.py:\d+: error: KeyError: 'absent'"),
        (
            lambda call: custom_call("mine", operands=call.operands, result_types=call.result_types),
            "still being rewritten",
        ),
        (_refuse, "custom call 'mine' cannot be lowered: it is too small"),
    ],
)
def test_a_faulty_lowering_is_named(registry, function, message):
    extensions.lowering("mine")(function)
    with pytest.raises(irkit.IrkitError, match=message):
        CustomCallLower().run(irkit.load(PROGRAM))


def test_a_lowering_in_a_plugin(tmp_path):
    refused = command("irkit-opt", "--custom-call-lower", stdin=PROGRAM.encode())
    assert refused.returncode == 1 and "@irkit.lowering('mine')" in refused.stderr
    (plugin := tmp_path / "plugin.py").write_text(
        "import irkit\nfrom irkit.mlir import stablehlo\n"
        "irkit.lowering('mine')(lambda call: stablehlo.negate(*call.operands))"
    )
    done = command("irkit-opt", f"--load-pass-plugin={plugin}", "--custom-call-lower", stdin=PROGRAM.encode())
    assert b"stablehlo.negate" in done.stdout, done.stderr


PAGE = (Path(__file__).parents[2] / "docs" / "custom-calls.md").read_text()


def test_the_manual_lists_every_call():

    def expanded(name):
        found = re.search(r"\{(.*?)\}", name)
        return (
            [x for part in found[1].split(",") for x in expanded(name.replace(found[0], part, 1))] if found else [name]
        )

    listed = re.findall("`(.*?)`", PAGE.partition("<!-- table -->")[2].partition("<!-- end of table -->")[0])
    assert {target for name in listed for target in expanded(name)} == set(table.BY_TARGET)


def test_the_example_of_the_manual(registry):
    exec(re.search("```python\n(.*?)```", PAGE, re.DOTALL)[1], {})
    lowered = CustomCallLower().run(irkit.load(PROGRAM.replace("mine", "my_scale").replace("by =", "factor =")))
    np.testing.assert_array_equal(on_xla(lowered, np.eye(2, dtype="float32"))[0], 4 * np.eye(2))
