"""`irkit-run`: its inputs, its outputs, its reports, and the search of `--check`."""

import json
import shlex

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest

import irkit
from irkit.artifact.manifest import Function, Value
from irkit.check import Tolerance
from irkit.cli import arrays
from irkit.cli.compile import main as compile_main
from irkit.cli.run import main

from harness import command, lower

PROGRAM = """
func.func @main(%x: tensor<2x2xf32>, %n: tensor<ui32>) -> (tensor<2x2xf32>, tensor<ui32>) {
  %0 = stablehlo.dot %x, %x : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  %1 = stablehlo.add %n, %n : tensor<ui32>
  return %0, %1 : tensor<2x2xf32>, tensor<ui32>
}
func.func @twice(%x: tensor<3xbf16>) -> tensor<3xbf16> {
  %0 = stablehlo.add %x, %x : tensor<3xbf16>
  return %0 : tensor<3xbf16>
}
"""
PRINTED = "result 0: 2x2xf32=[[7.0 10.0] [15.0 22.0]]\nresult 1: ui32=4000000000\n"
X, N = np.float32([[1, 2], [3, 4]]), np.uint32(2_000_000_000)


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "p.mlir").write_text(PROGRAM)

    def call(*words):
        return main(list(map(str, words))), *capfd.readouterr()

    return call


def test_the_installed_command_reads_an_artifact_from_stdin():
    vmfb = irkit.compile(PROGRAM)["cpu"].vmfb
    done = command("irkit-run", "-", "--input=2x2xf32=[[1 2][3 4]]", f"--input=i32={N}", stdin=vmfb)
    assert (done.returncode, done.stdout.decode(), done.stderr) == (0, PRINTED, "")


@pytest.mark.parametrize(
    "inputs",
    [
        ["x.npy", "@n.npy"],
        ["all.npz"],
        ["all.npz:x", "all.npz:n"],
        ["*both.npy"],
        ["2x2xf32=@x.bin", N],
        ["1,2,3,4", N],
    ],
)
def test_every_form_of_input(run, tmp_path, inputs):
    np.save("x.npy", np.asfortranarray(X).astype(">f4"))
    np.save("n.npy", N)
    np.savez("all.npz", x=X, n=N)
    X.tofile("x.bin")
    (tmp_path / "both.npy").write_bytes((tmp_path / "x.npy").read_bytes() + (tmp_path / "n.npy").read_bytes())
    assert run("p.mlir", *(f"--input={spec}" for spec in inputs)) == (0, PRINTED, "")


@pytest.mark.parametrize(
    "array",
    [
        np.float32([[1e-30, -np.inf], [np.nan, 0.1]]),
        np.array([True, False]),
        np.array(2**64 - 1, np.uint64),
        np.complex64([1 + 2j, -3j]),
        np.array([-8, 7], ml_dtypes.int4),
        np.array([0.5, 448], ml_dtypes.float8_e4m3fn),
        np.zeros((2, 0), np.int8),
    ],
)
def test_a_printed_result_reads_back_as_an_input(array):
    (read,) = arrays.read_inputs([arrays.to_literal(array)], Function((), ()), 0)
    assert (read.dtype, read.shape, read.tobytes()) == (array.dtype, array.shape, array.tobytes())


def test_random_inputs_follow_the_seed_and_the_signature():
    expected = [Value((50,), name, name) for name in ("f32", "f32", "ui2", "i1", "complex<f64>", "bf16")]
    first, again, other = (arrays.read_inputs([], Function(expected, ()), seed) for seed in (1, 1, 2))
    assert [a.dtype.name for a in first] == ["float32", "float32", "uint2", "bool", "complex128", "bfloat16"]
    assert all(np.array_equal(a, b) and not np.array_equal(a, c) for a, b, c in zip(first, again, other, strict=True))
    assert not np.array_equal(first[0], first[1])


def test_results_go_to_a_file_that_is_an_input_again(run):
    assert run("p.mlir", "--function=twice", "--input=3xbf16=1.5", "-o", "r.npz") == (0, "", "")
    assert run("p.mlir", "--function=twice", "--input=r.npz") == (0, "result 0: 3xbf16=[6 6 6]\n", "")


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ([], 2, "no program was given"),
        (["absent.mlir"], 1, "absent.mlir: error: cannot read"),
        (["p.mlir", "--chek"], 2, "did you mean '--check'"),
        (["p.mlir", "--function=twise"], 2, "did you mean 'twice'"),
        (["p.mlir", "--input=2x2xf32=1"], 1, "takes 2 arguments, not 1"),
        (["p.mlir", "--input=3xf32=1", "--input=1", "--check"], 1, "argument 0 of @main is 3xf32; expected 2x2xf32"),
        (["p.mlir", "--input=2x2xf32=1,2,3"], 2, "it has 3 values, not 4"),
        (["p.mlir", "--input=2x2xf32=one"], 2, "'one' is not a value of f32"),
        (["p.mlir", "--input=2x2xq32=1"], 2, "a literal such as"),
        (["p.mlir", "--input=1", "--input=-1"], 2, "-1 does not fit in ui32"),
        (["p.mlir", "--input=2x2xf32=@p.mlir"], 2, "bytes, not 16"),
        (["p.mlir", "--input=99999999x99999999xf32=1"], 2, "input 0"),
        (["p.mlir", "--input=absent.npy"], 1, "absent.npy: error: cannot read"),
        (["p.mlir", "--input=objects.npy"], 1, "objects.npy: error: cannot read as NumPy arrays"),
        (["p.mlir", "--input=cut.npz"], 1, "cut.npz: error: cannot read as NumPy arrays"),
        (["p.mlir", "-o", "p.mlir"], 2, "would overwrite the input"),
        (["p.mlir", "--seed=-1"], 2, "zero or more"),
        (["p.mlir", "--driver=cuda"], 2, "the driver of 'cpu' is"),
        (["p.vmfb", "--check"], 2, "--check needs the program's source"),
        (["p.vmfb", "--target=vmvx"], 1, "the artifact is for cpu, not for vmvx"),
        (["cut.vmfb"], 1, "cut.vmfb: error: the artifact is damaged"),
    ],
)
def test_bad_input_gets_one_short_error(run, tmp_path, words, status, message):
    vmfb = irkit.compile(PROGRAM)["cpu"].vmfb
    (tmp_path / "p.vmfb").write_bytes(vmfb)
    (tmp_path / "cut.vmfb").write_bytes(vmfb[:-40])
    (tmp_path / "cut.npz").write_bytes(b"PK\3\4")
    np.save("objects.npy", np.array([{}]))
    got, out, err = run(*words)
    assert (got, out, err.count("\n")) == (status, "", 1)
    assert message in err
    assert (tmp_path / "p.mlir").read_text() == PROGRAM


def test_benchmark_and_profile(run, tmp_path):
    status, out, err = run("p.mlir", "--benchmark", "--profile", "--trace=t.json")
    assert (status, err) == (0, "")
    assert all(text in out for text in ("irkit (local-sync)", "XLA (cpu)", "times XLA's", "matmul", "17 FLOPs"))
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    assert any("matmul" in event["name"] and event["ph"] == "X" for event in events)


def test_check_passes_a_right_program(run):
    assert run("p.mlir", "--check") == (0, "2 results agree with XLA\n", "")
    assert run("p.mlir", "--check", "--function=twice") == (0, "1 result agrees with XLA\n", "")


def test_symbolic_sizes_are_fixed_by_the_inputs_or_by_shapes(run, tmp_path):
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 2"), np.float32)
    exported = jax.export.export(jax.jit(lambda s, x: s * x.sum(0) / x.shape[0]), platforms=("cuda", "cpu"))
    (tmp_path / "e.bin").write_bytes(exported(np.float32(1), spec).serialize())
    assert run("e.bin", "--check", "--input=2", "--input=5x2xf32=random") == (0, "1 result agrees with XLA\n", "")
    assert run("e.bin", "--check", "--shapes=_,3x2")[0] == 0
    status, _, err = run("e.bin")
    assert status == 2
    assert "the argument is ?x2xf32; give its sizes" in err
    assert compile_main(["e.bin", "--shapes=_,3x2", "-o", "e.vmfb"]) == 0
    assert run("e.vmfb", "--input=2", "--input=4") == (0, "result 0: 2xf32=[8.0 8.0]\n", "")
    assert "is 5x2xf32; expected 3x2xf32" in run("e.vmfb", "--input=2", "--input=5x2xf32=1")[2]


def test_check_runs_lapack_calls_on_xla(run, tmp_path):
    (tmp_path / "solve.mlir").write_text(lower(lambda a: jnp.linalg.cholesky(a @ a.T + jnp.eye(2)), X))
    assert command("irkit-run", tmp_path / "solve.mlir", "--check").stdout == b"1 result agrees with XLA\n"


POWER = """func.func @main(%x: tensor<4xf32>, %y: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %a = stablehlo.add %x, %x : tensor<4xf32>
  %fine = stablehlo.tanh %a : tensor<4xf32>
  %b = stablehlo.negate %a : tensor<4xf32>
  %c = stablehlo.power %b, %y : tensor<4xf32>
  %d = stablehlo.subtract %c, %fine : tensor<4xf32>
  %e = stablehlo.power %d, %y : tensor<4xf32>
  return %fine, %e : tensor<4xf32>, tensor<4xf32>
}"""


def test_check_finds_the_op_of_a_disabled_repair_and_writes_a_reproducer(run, tmp_path):
    (tmp_path / "power.mlir").write_text(POWER)
    words = ["power.mlir", "--check", "--input=1,2,3,4", "--input=3"]
    assert run(*words)[0] == 0
    status, _, err = run(*words, "--disable-pass=expand-power", "--reproducer=my case")
    assert status == 1
    assert "result 1: 4 of 4 elements differ" in err
    assert "power.mlir:5:8: error: 'stablehlo.power' op is the first whose value differs" in err
    assert "XLA's is -8.0\n    %c = stablehlo.power %b, %y" in err
    assert (tmp_path / "my case/reproducer.mlir").read_text().count("stablehlo.") == 1

    _, *again = shlex.split(err.partition("to reproduce: ")[2])
    status, _, err = run(*again, "--reproducer=second")
    assert status == 1
    assert "'stablehlo.power' op is the first" in err
    assert run(*(word for word in again if "disable" not in word))[0] == 0


def test_check_looks_inside_loops_branches_and_calls(run, tmp_path):
    def function(x, exponent):
        def step(i, x):
            return jax.lax.cond(i > 1, lambda: jax.jit(wrong)(x), lambda: x) - 1

        def wrong(x):
            return jax.lax.pow(x * 2, exponent)

        return jax.lax.fori_loop(0, 3, step, jnp.abs(x))

    lowered = jax.jit(function).lower(np.float32([1, 1]), np.float32([3, 3]))
    (tmp_path / "loop.mlir").write_text(lowered.as_text(debug_info=True))
    status, _, err = run(
        "loop.mlir", "--check", "--input=1", "--input=3", "--disable-pass=expand-power", "--reproducer=r"
    )
    assert status == 1
    assert "'stablehlo.power' op is the first" in err
    assert "    return jax.lax.pow(x * 2, exponent)\n" in err
    assert all(place in err for place in ("in the call of @wrong", "in branch 1 of", "in iteration 2 of the loop"))


def test_check_survives_a_crash(run, tmp_path):
    (
        tmp_path / "gather.mlir"
    ).write_text("""func.func @main(%x: tensor<8x64xf32>, %i: tensor<4x1xi32>) -> tensor<4x64xf32> {
      %0 = "stablehlo.gather"(%x, %i) {slice_sizes = array<i64: 1, 64>, dimension_numbers = #stablehlo.gather<
        offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>}
        : (tensor<8x64xf32>, tensor<4x1xi32>) -> tensor<4x64xf32>
      %1 = stablehlo.abs %0 : tensor<4x64xf32>
      return %1 : tensor<4x64xf32>
    }""")
    words = ["gather.mlir", "--check", "--input=random", "--input=2000000000", "--reproducer=r"]
    status, _, err = run(*words, "--disable-pass=clamp-indices")
    assert status == 1
    assert "gather.mlir:2:12: error: 'stablehlo.gather' op is the first whose value differs" in err


@pytest.mark.parametrize(
    ("got", "want", "same"),
    [
        ([1.00001, 2], [1, 2], True),
        ([1.001, 2], [1, 2], False),
        ([1e-6, 1, 1], [0, 1, 1], True),
        ([1.1, 1, 1, 1e9], [1, 1, 1, 1e9], False),
        ([np.nan, np.inf], [np.nan, np.inf], True),
        ([np.nan], [1], False),
        ([-np.inf], [np.inf], False),
        ([1, 1], [[1, 1]], False),
    ],
)
def test_tolerance(got, want, same):
    assert (not Tolerance().differences([np.float32(got)], [np.float32(want)])) == same


def test_integers_must_be_equal_whatever_the_tolerance():
    assert Tolerance(1, 1).differences([np.int64(2**60)], [np.int64(2**60 + 1)])
