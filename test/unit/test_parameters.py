"""Large constants in a parameter archive."""

import os
import resource
import subprocess
from pathlib import Path

import jax
import numpy as np
import psutil
import pytest

import irkit
from irkit import IrkitError, dtypes, hlo, mlir, runtime
from irkit.artifact import archive as archives
from irkit.cli.compile import main
from irkit.iree_runtime import rt
from irkit.mlir import ir, stablehlo

from harness import BIN, RUNNER, command, lower

SIZE = 20_000


def adding(*constants):
    """A module that adds an argument to each constant."""
    with mlir.new_context(), ir.Location.unknown():
        module = ir.Module.create()
        types = [hlo.tensor_type(c.shape, dtypes.from_numpy(c.dtype).mlir) for c in constants]
        with ir.InsertionPoint(module.body):
            block = mlir.func.FuncOp("main", (types, types)).add_entry_block()
        with ir.InsertionPoint(block):
            pairs = zip(block.arguments, constants, strict=True)
            mlir.func.ReturnOp([stablehlo.add(a, hlo.constant(c, a.type.element_type)) for a, c in pairs])
    return module


def values(element, seed=0):
    return np.random.default_rng(seed).integers(0, 100, SIZE).astype(dtypes.BY_MLIR[element].numpy)


def test_targets_share_one_archive_that_plain_iree_reads(tmp_path):
    weights = values("f32")
    (tmp_path / "p.mlirbc").write_bytes(mlir.to_bytecode(adding(weights, weights, np.float32([1, 2]))))
    for _ in range(2):
        (tmp_path / "w.irpa").unlink(missing_ok=True)
        words = ["p.mlirbc", "--target=cpu", "--target=vmvx", "--parameters=w.irpa", "-o", "."]
        done = command("irkit-compile", *words, cwd=tmp_path)
        assert (done.returncode, done.stderr) == (0, "")
        assert weights.nbytes < (tmp_path / "w.irpa").stat().st_size < 1.2 * weights.nbytes
    for target in ("cpu", "vmvx"):
        assert (tmp_path / f"{target}.vmfb").stat().st_size < weights.nbytes / 3
        got = runtime.load(tmp_path / f"{target}.vmfb").execute([weights, -weights, np.float32([1, 1])])
        assert [x.tolist() for x in got] == [(2 * weights).tolist(), [0] * SIZE, [2, 3]]
    inputs = [f"--input={SIZE}xf32=0"] * 2 + ["--input=2xf32=0", "--output=@out.npy", "--output=", "--output="]
    subprocess.run([RUNNER, "--module=cpu.vmfb", "--parameters=w.irpa", *inputs], cwd=tmp_path, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), weights)


def test_weights_that_the_cpu_would_lay_out_anew_are_shared_too(tmp_path):
    weights, x = values("f32").reshape(100, 200), np.ones((32, 100), np.float32)
    text = lower(lambda x: jax.lax.fori_loop(0, 20, lambda _, y: y + x @ weights, x @ weights), x)
    artifacts = irkit.compile(text, ["cpu", "cuda"], parameters=(archive := tmp_path / "w.irpa"))
    assert weights.nbytes < archive.stat().st_size < 1.2 * weights.nbytes
    assert len(artifacts["cpu"].vmfb) < weights.nbytes
    np.testing.assert_array_equal(
        runtime.load(artifacts["cpu"], parameters=archive).execute([x])[0], 21 * (x @ weights)
    )


def test_each_kind_of_element(tmp_path):
    constants = [values(element) for element in ("bf16", "f16", "f64", "ui8", "i64")]
    constants.append(values("f32", 1) + 1j * values("f32", 2))
    program = runtime.Client().compile(adding(*constants), parameters=tmp_path / "w.irpa")
    assert (tmp_path / "w.irpa").stat().st_size > sum(c.nbytes for c in constants)
    for got, constant in zip(program.execute(constants), constants, strict=True):
        assert got.tobytes() == (constant + constant).tobytes()
    assert program.profile(constants).spans
    (folder := tmp_path / "elsewhere").mkdir()
    program.save(folder / "p.vmfb")
    assert runtime.load(folder / "p.vmfb").execute(constants)[3].tolist() == (2 * constants[3]).tolist()


def test_a_missing_damaged_or_stale_archive_is_an_error(tmp_path):
    archive, path = tmp_path / "w.irpa", tmp_path / "p.vmfb"
    irkit.compile(adding(values("f32")), "vmvx", parameters=archive)["vmvx"].save(path)
    moved = archive.rename(tmp_path / "moved.irpa")
    with pytest.raises(IrkitError, match=r"w\.irpa' does not exist"):
        runtime.load(path)
    runtime.load(path, parameters=moved)
    archive.write_bytes(moved.read_bytes()[:5000])
    with pytest.raises(IrkitError, match="cannot read the parameter archive"):
        runtime.load(path)
    irkit.compile(adding(values("f32", seed=1)), "vmvx", parameters=archive)
    with pytest.raises(IrkitError, match="no parameter found"):
        runtime.load(path)


def test_a_program_without_large_constants_and_a_failure(tmp_path):
    archive = tmp_path / "w.irpa"
    small = np.float32([1, 2])
    assert runtime.Client().compile(adding(small), parameters=archive).execute([small])[0].tolist() == [2, 4]
    before = archive.read_bytes()
    with pytest.raises(IrkitError, match="unknown IREE flag"):
        irkit.compile(adding(values("f32")), options=["--iree-nonsense"], parameters=archive)
    with pytest.raises(IrkitError, match="cannot write: no such file"):
        irkit.compile(adding(small), parameters=tmp_path / "absent/w.irpa")
    assert (list(tmp_path.iterdir()), archive.read_bytes()) == ([archive], before)


@pytest.fixture
def saved(tmp_path):
    """A folder with a program that adds two constants, and their archive."""
    module = adding(values("f32"), values("f32", seed=1))
    irkit.compile(module, "vmvx", parameters=tmp_path / "w.irpa", output=tmp_path / "p.vmfb")
    return tmp_path


def assert_right(program):
    got = program.execute([np.zeros(SIZE, np.float32)] * 2)
    np.testing.assert_array_equal(got, [values("f32"), values("f32", seed=1)])


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize("has_checksums", [True, False], ids=["today's", "format 1"])
def test_any_damage_to_an_archive_is_refused_by_name_or_harmless(saved, has_checksums):
    archive = saved / "w.irpa"
    if not has_checksums:
        bare = rt.ParameterIndex()
        for key, entry in archives.read(archive).items():
            bare.add_buffer(key, bytes(entry.file_view))
        bare.create_archive_file(str(archive))
    whole = archive.read_bytes()
    assert (b"crc32" in whole) == has_checksums
    assert_right(runtime.load(saved / "p.vmfb"))
    first, second = sorted(whole.index(values("f32", seed).tobytes()) for seed in (0, 1))
    data = {*range(first, first + 4 * SIZE), *range(second, second + 4 * SIZE)}
    for place in (*range(first), *range(first, len(whole), 4001)):
        archive.write_bytes(whole[:place] + bytes([whole[place] ^ 1 << place % 8]) + whole[place + 1 :])
        try:
            program = runtime.load(saved / "p.vmfb")
        except IrkitError as error:
            assert str(archive) in str(error)
        else:
            assert place not in data
            assert_right(program)
    swapped = whole[:first] + whole[second : 2 * second - first] + whole[first:second] + whole[2 * second - first :]
    for damaged in (swapped, b"", whole[:50], whole[:second], b"\xff" * len(whole)):
        archive.write_bytes(damaged)
        with pytest.raises(IrkitError, match=r"parameter archive '.*w\.irpa'"):
            runtime.load(saved / "p.vmfb")


def test_a_loaded_program_no_longer_depends_on_its_files(saved):
    program, before = runtime.load(saved / "p.vmfb"), contents(saved)
    for size in (len(before["w.irpa"]), 0):
        for name in before:
            (saved / name).write_bytes(bytes(size))
        assert_right(program)
    program.save(saved / "p.vmfb")
    assert contents(saved) == before


def test_a_failed_save_leaves_the_old_files(saved, monkeypatch, capsys):
    weights, archive, path = values("f32", seed=2), saved / "w.irpa", saved / "p.vmfb"
    (other := saved / "other").mkdir()
    (source := other / "p.mlir").write_text(lower(lambda x: x + weights, weights))
    program = runtime.Client("vmvx").compile(source, parameters=other / "w.irpa")
    lowered = irkit.jit(lambda x: x + weights, target="vmvx").lower(weights)

    def command_line(path):
        assert main([str(source), "--target=vmvx", f"--parameters={archive}", "-o", str(path)]) != 0
        raise IrkitError(capsys.readouterr().err)

    saves = [
        program.save,
        lambda path: lowered.save(path, parameters=archive),
        lambda path: irkit.compile(source, "vmvx", parameters=archive, output=path),
        command_line,
    ]
    before, replace = contents(saved), os.replace

    def refusing_the_artifact(old, new):
        if Path(new) == path:
            raise PermissionError("refused")
        replace(old, new)

    monkeypatch.setattr(os, "replace", refusing_the_artifact)
    for save in saves:
        for destination, message in ((other, "is a directory"), (path, "refused"), (archive, "both|overwrite")):
            with pytest.raises(IrkitError, match=message):
                save(destination)
            assert contents(saved) == before
    monkeypatch.undo()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (weights.nbytes, limits[1]))
    try:
        with pytest.raises(IrkitError, match=r"w\.irpa: error: cannot write"):
            program.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(saved) == before


def peak_memory(words):
    """Of a command and its workers together."""
    process, peak = psutil.Popen(words), 0
    while True:
        try:
            peak = max(peak, sum(p.memory_info().rss for p in (process, *process.children(recursive=True))))
            assert process.wait(0.01) == 0
            return peak
        except (psutil.TimeoutExpired, psutil.NoSuchProcess):
            pass


@pytest.mark.parametrize(
    ("element", "count"), [("f32", 10), *(pytest.param(*c, marks=pytest.mark.slow) for c in [("bf16", 10), ("f32", 1)])]
)
def test_500_megabytes_of_constants_take_under_four_times_that(tmp_path, element, count):
    total, dtype = 500_000_000, dtypes.BY_MLIR[element].numpy
    constants = [np.zeros(total // count // dtype.itemsize, dtype) for _ in range(count)]
    for index, constant in enumerate(constants):
        constant[-1] = index + 1
    (source := tmp_path / "big.mlirbc").write_bytes(mlir.to_bytecode(adding(*constants)))
    archive, path = tmp_path / "w.irpa", tmp_path / "big.vmfb"
    peak = peak_memory([BIN / "irkit-compile", source, f"--parameters={archive}", "-o", path])
    print(f"peak memory: {peak / total:.2f} times the constants")
    assert total < peak < 4 * total
    assert [x[-1] for x in runtime.load(path).execute(constants)] == [2 * (i + 1) for i in range(count)]
    source.unlink()
    archive.unlink()
