"""What an artifact takes from its source: an export's arguments, and no paths."""

import sys
import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import irkit
from irkit import IrkitError, runtime
from irkit.cli import compile as compile_command
from irkit.cli import run as run_command

X, Y, OTHER = np.float32([5, 7]), np.float32([1, 2]), np.int32([1, 2, 3])
SUBTRACT = jax.jit(lambda first, x, unused, y: x - y)
ARGUMENTS = [Y, X, OTHER, Y]


def export(**options):
    return jax.export.export(SUBTRACT, **options)(*ARGUMENTS)


@pytest.mark.parametrize(
    "make",
    [
        export,
        lambda: export().serialize(),
        lambda: export(platforms=("cuda", "cpu")).serialize(),
        lambda: SUBTRACT.lower(*ARGUMENTS),
    ],
    ids=["Exported", "serialized", "two platforms", "Lowered"],
)
def test_a_call_gives_all_the_arguments_or_the_used_ones(make):
    client = runtime.Client("vmvx")
    program = client.compile(make())
    for arguments in (ARGUMENTS, [X, Y], list(map(client.buffer, ARGUMENTS))):
        assert program.execute(arguments)[0].tolist() == [4, 5]
    with pytest.raises(IrkitError, match="takes 4 arguments, or only the 2 that it uses, not 3"):
        program.execute(ARGUMENTS[1:])
    with pytest.raises(IrkitError, match=r"argument 3 .*is 3xi32; expected 2xf32"):
        program.execute([Y, X, Y, OTHER])


def test_a_symbolic_export_and_one_that_uses_no_argument():
    specs = jax.export.symbolic_args_specs(ARGUMENTS, ["2", "n", "m", "n"])
    client = runtime.Client("vmvx")
    assert client.compile(jax.export.export(SUBTRACT)(*specs).serialize()).execute(ARGUMENTS)[0].tolist() == [4, 5]
    constant = client.compile(jax.export.export(jax.jit(lambda x: jnp.int32(3)))(X).serialize())
    assert [constant.execute(arguments)[0].tolist() for arguments in ([X], [])] == [3, 3]


def test_the_commands_take_all_the_arguments(tmp_path, capsys):
    source, artifact = tmp_path / "f.jax", tmp_path / "f.vmfb"
    source.write_bytes(export().serialize())
    np.savez(tmp_path / "all.npz", *ARGUMENTS)
    assert compile_command.main([str(source), "--target=vmvx", "--verify-each", "-o", str(artifact)]) == 0
    for inputs in (["0", "5,7", "3xi32", "1,2"], ["5,7", "1,2"], [tmp_path / "all.npz"]):
        words = [f"--input={each}" for each in inputs]
        assert run_command.main([str(artifact), *words]) == 0
        assert capsys.readouterr().out == "result 0: 2xf32=[4.0 5.0]\n"
    assert run_command.main([str(source), "--target=vmvx", "--check", *words]) == 0


def test_an_artifact_holds_a_path_only_on_request():
    lowered = jax.jit(lambda x: jnp.tanh(x @ x).sort()).lower(np.ones((4, 4), np.float32))
    here = Path(__file__)
    for name, artifact in irkit.compile(lowered, ["cpu", "vmvx", "vulkan", "cuda", "rocm", "metal"]).items():
        for path in (here.parent, here.name, Path(irkit.__file__).parent, sys.prefix, f"{tempfile.gettempdir()}/"):
            assert str(path).encode() not in artifact.vmfb, name
    assert bytes(here) in irkit.compile(lowered, "vmvx", ["--iree-hal-executable-debug-level=1"])["vmvx"].vmfb
