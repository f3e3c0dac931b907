import codecs
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import irkit
from irkit import mlir
from irkit.loader.text import MAX_DEPTH
from irkit.mlir import stablehlo

TEXT = """// größe
func.func @"größe"(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = stablehlo.sine %x : tensor<2xf32>
  return %0 : tensor<2xf32>
}
"""
X = np.ones(2, np.float32)


def exported():
    return jax.export.export(jax.jit(jnp.sin))(X)


FORMS = {
    "text": lambda: TEXT,
    "one line": lambda: " ".join(TEXT.split("\n")[1:]),
    "in a module": lambda: f"module @m {{\n{TEXT}}}",
    "several functions": lambda: TEXT + "func.func private @other() { return }",
    "BOM and CRLF": lambda: codecs.BOM_UTF8 + TEXT.replace("\n", "\r\n").encode(),
    "BOM in a str": lambda: "\ufeff" + TEXT,
    "UTF-16": lambda: TEXT.encode("utf-16"),
    "module": lambda: irkit.load(TEXT),
    "bytecode": lambda: mlir.to_bytecode(irkit.load(TEXT)),
    "portable artifact": lambda: stablehlo.serialize_portable_artifact_str(TEXT, "1.0.0"),
    "Lowered": lambda: jax.jit(jnp.sin).lower(X),
    "Exported": exported,
    "serialized Exported": lambda: exported().serialize(),
    "serialized with a gradient": lambda: exported().serialize(vjp_order=1),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_program(form, tmp_path):
    program = FORMS[form]()
    assert len(mlir.walk(irkit.load(program), "stablehlo.sine")) == 1
    if isinstance(program, bytes | bytearray):
        (path := tmp_path / "modèle {1}.txt").write_bytes(program)
        assert str(irkit.load(path)) == str(irkit.load(str(path))) == str(irkit.load(program))


@pytest.mark.parametrize("form", ["text", "several functions"])
def test_ops_know_their_line(form, tmp_path):
    (path := tmp_path / "in.mlir").write_text(FORMS[form]())
    (sine,) = mlir.walk(module := irkit.load(path), "stablehlo.sine")
    assert mlir.position(sine.location) == (str(path), 3, 8), module


def test_a_module_is_copied():
    module = irkit.load(TEXT)
    before = str(module)
    copy = irkit.load(module)
    copy.body.operations[0].erase()
    assert str(copy) != before
    assert str(module) == before


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (b"", "<bytes>: error: the input is empty"),
        (" \n", "<text>: error: the input is empty"),
        (b"\n\n\xff\xfe\xfd", "<bytes>:3: error: .*not UTF-8"),
        (b"\x7fELF\x02\x01\x01\x00", "<bytes>:1: error: .*NUL"),
        (b"\x10\0\0\0" + bytes(60), "neither MLIR nor a whole serialized"),
        (TEXT[:90], r"<text>:3:\d+: error: "),
        (TEXT.replace("sine", "sinus"), r"<text>:3:8: error: .*sinus"),
        (TEXT + TEXT, "<text>:7:1: error: redefinition"),
        ("missing.mlir", "missing.mlir: error: cannot read: no such file"),
        (3, "a program is a path, .* not int"),
    ],
)
def test_bad_input_names_its_place(program, message):
    with pytest.raises(irkit.IrkitError, match=message):
        irkit.load(program)


@pytest.mark.parametrize("form", ["bytecode", "portable artifact", "serialized Exported"])
def test_truncated_bytes_are_refused(form):
    whole = bytes(FORMS[form]())
    # A FlatBuffer ends with parts that irkit does not need.
    end = min(len(whole), whole.index(mlir.BYTECODE_MAGIC) + len(exported().mlir_module_serialized))
    for length in random.Random(0).sample(range(1, end), 40):
        with pytest.raises(irkit.IrkitError):
            irkit.load(whole[:length])


def test_a_newer_artifact_names_both_versions():
    artifact = stablehlo.serialize_portable_artifact_str(TEXT, "1.0.0").replace(b"_v1.0.0", b"_v9.0.0")
    assert len(mlir.walk(irkit.load(artifact), "stablehlo.sine")) == 1
    with pytest.raises(irkit.IrkitError, match=f"StableHLO 9.0.0.* up to {stablehlo.get_current_version()}"):
        irkit.load(artifact.replace(b"sine_v1", b"sine_v9"))


def nested(depth):
    opening = '%0 = "stablehlo.case"(%i) ({\n'
    closing = "}) : (tensor<i32>) -> tensor<i32>\nstablehlo.return %0 : tensor<i32>\n"
    body = opening * depth + "stablehlo.return %i : tensor<i32>\n" + closing * depth
    body = "return".join(body.rsplit("stablehlo.return", 1))
    return f"func.func @main(%i: tensor<i32>) -> tensor<i32> {{\n{body}}}"


def test_nesting_is_limited():
    assert len(mlir.walk(irkit.load(nested(100)), "stablehlo.case")) == 100
    with pytest.raises(irkit.IrkitError, match=f"<text>:{MAX_DEPTH // 2 + 1}: error: brackets nest more than"):
        irkit.load(nested(20_000))


def test_brackets_in_strings_and_comments_do_not_nest():
    noise = "{[(<" * MAX_DEPTH
    assert noise in str(irkit.load(f'// {noise}\nmodule attributes {{a.b = "\\"{noise}"}} {{}}'))
