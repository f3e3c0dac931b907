"""The flags that a pass chooses for a program, and the choice of the CPU's driver."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import irkit
from irkit import pipeline
from irkit.analysis import cost
from irkit.artifact import manifest
from irkit.cli.compile import main
from irkit.mlir import ir

from harness import lower

PROGRAM = "func.func @main(%x: tensor<f32>) -> tensor<f32> { return %x : tensor<f32> }"


@dataclass(frozen=True)
class Choose(irkit.Pass):
    name = "choose"

    def apply(self, module):
        module.operation.attributes["irkit.flags"] = ir.Attribute.parse('{"iree-opt-level" = ["O1", "it is small"]}')


@pytest.fixture
def choosing(monkeypatch):
    default = pipeline.default_passes
    monkeypatch.setattr(pipeline, "default_passes", lambda *a, **k: irkit.Pipeline(default(*a, **k), Choose()))


def level(artifact):
    (flag,) = (flag for flag in artifact.flags if flag.startswith("--iree-opt-level="))
    return flag[-2:], artifact.cached


def test_they_beat_the_targets_lose_to_the_users_and_survive_the_cache(choosing, monkeypatch, tmp_path):
    monkeypatch.setenv("IRKIT_CACHE_DIR", str(tmp_path))
    assert [level(irkit.compile(PROGRAM)["cpu"]) for _ in range(2)] == [("O1", False), ("O1", True)]
    # This is the target's value too, and must not find the entry above.
    assert level(irkit.compile(PROGRAM, options={"iree-opt-level": "O2"})["cpu"]) == ("O2", False)
    monkeypatch.setenv("IRKIT_IREE_FLAGS", "--iree-opt-level=O0")
    assert level(irkit.compile(PROGRAM)["cpu"]) == ("O0", False)


def test_print_flags_gives_the_reason(choosing, tmp_path, capsys):
    (path := tmp_path / "p.mlir").write_text(PROGRAM)
    assert main([str(path), "--print-flags"]) == 0
    assert "--iree-opt-level=O1  # from the program: it is small\n" in capsys.readouterr().out


def test_an_input_cannot_choose_flags():
    text = f'module attributes {{irkit.flags = {{"iree-nonsense" = ["1", "mine"]}}}} {{ {PROGRAM} }}'
    assert not any("nonsense" in flag for flag in irkit.compile(text)["cpu"].flags)


def estimate(function, *shapes):
    text = lower(function, *(jax.ShapeDtypeStruct(shape, np.float32) for shape in shapes))
    return cost.Estimator(irkit.load(text)).estimate("main")


def repeated(step):
    return lambda x: jax.lax.fori_loop(0, 100, lambda _, x: step(x), x)


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (jnp.matmul, [(3, 40, 50), (3, 50, 60)]),
        (lambda x, k: jax.lax.conv(x, k, (2, 2), "VALID"), [(2, 3, 17, 17), (8, 3, 3, 3)]),
        (lambda x, y: x * y, [(30, 7), (30, 7)]),
    ],
)
def test_costs_are_xlas(function, shapes):
    want = jax.jit(function).lower(*(np.zeros(shape, np.float32) for shape in shapes)).cost_analysis()
    got = estimate(function, *shapes)
    assert (got.flops, got.bytes, got.exact) == (want["flops"], want["bytes accessed"], True)


def test_a_loop_counts_for_each_trip_or_is_a_guess():
    assert estimate(repeated(lambda x: x * x), (1000,)).flops == pytest.approx(100_000, rel=0.01)
    assert not estimate(lambda x: jax.lax.while_loop(lambda x: x < 9, jnp.exp, x), ()).exact


def test_threads_are_for_work_that_they_can_share():
    def square(x):
        return x @ x

    assert not estimate(square, (16, 16)).wants_threads(True)
    assert estimate(square, (512, 512)).wants_threads(True)
    assert not estimate(repeated(square), (16, 16)).wants_threads(True)
    heavy = estimate(repeated(square), (512, 512))
    assert heavy.wants_threads(loops_on_host=True)
    assert not heavy.wants_threads(loops_on_host=False)
    assert estimate(lambda x: repeated(jnp.sin)(square(x)[0, :4]), (512, 512)).wants_threads(False)


def test_the_driver_follows_what_the_passes_made_of_a_loop():
    def threaded(step, size):
        artifact = irkit.compile(lower(repeated(step), jax.ShapeDtypeStruct((size, size), np.float32)))["cpu"]
        return manifest.read(artifact.vmfb).functions["main"].cost.threaded

    assert threaded(lambda x: x @ x, 512)
    assert not threaded(lambda x: jnp.tanh(jnp.exp(jnp.sin(jnp.log(x)))), 200)
