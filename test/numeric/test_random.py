"""Random bits against XLA's, and the distributions of `rng`."""

import numpy as np
import pytest
from elementwise import function, tensor

import irkit

from harness import RUNNABLE_TARGETS, assert_matches_xla, on_iree

# Each word of the counter is about to carry.
STATE = np.array([0x0123456789ABCDEF, 2**64 - 3, 2**32 - 1], np.uint64)


def generators(algorithm, words, outputs):
    state, lines, results = f"tensor<{words}xui64>", [], {}
    for i, (shape, element) in enumerate(outputs):
        results |= {f"%s{i}": state, f"%r{i}": tensor(shape, element)}
        types = f"({state}) -> ({state}, {tensor(shape, element)})"
        lines.append(f"%s{i}, %r{i} = stablehlo.rng_bit_generator %x, algorithm = {algorithm} : {types}")
    return function({"%x": state}, lines, results)


OUTPUTS = [((), "ui32"), ((3, 7, 5), "ui32"), ((3, 4, 5), "ui16"), ((5,), "ui8"), ((3, 3), "ui64"), ((40001,), "i32")]


@pytest.mark.parametrize(("algorithm", "words"), [("THREE_FRY", 2), ("PHILOX", 3), ("DEFAULT", 2)])
def test_bits_are_xlas(algorithm, words):
    assert_matches_xla(generators(algorithm, words, OUTPUTS), STATE[:words])


@pytest.mark.parametrize("target", RUNNABLE_TARGETS[1:])
@pytest.mark.parametrize("algorithm", ["THREE_FRY", "PHILOX"])
def test_bits_on_scalar_targets(algorithm, target):
    assert_matches_xla(generators(algorithm, 2, OUTPUTS[1:5]), STATE[:2], target=target)


def test_a_state_of_another_size_is_refused():
    with pytest.raises(irkit.IrkitError, match="THREE_FRY takes 2xui64"):
        irkit.compile(generators("THREE_FRY", 1, OUTPUTS[:1]))


def draw(name, element, distribution, a, b):
    t = f"tensor<{element}>"
    return [
        f"{name}a = stablehlo.constant dense<{a}> : {t}",
        f"{name}b = stablehlo.constant dense<{b}> : {t}",
        f"{name} = stablehlo.rng {name}a, {name}b, %n, distribution = {distribution}"
        f" : ({t}, {t}, tensor<1xi64>) -> tensor<20000x{element}>",
    ]


def test_distributions():
    draws = {
        "%i": ("i8", "UNIFORM", -100, 100),
        "%u": ("f32", "UNIFORM", 2.0, 4.0),
        "%v": ("f32", "UNIFORM", 2.0, 4.0),
        "%h": ("bf16", "UNIFORM", 1.0, 2.0),
        "%g": ("f64", "NORMAL", 1.0, 3.0),
    }
    lines = ["%n = stablehlo.constant dense<20000> : tensor<1xi64>"]
    lines += [line for name, spec in draws.items() for line in draw(name, *spec)]
    i, u, v, h, g = on_iree(function({}, lines, {name: f"tensor<20000x{spec[0]}>" for name, spec in draws.items()}))
    assert np.array_equal(np.unique(i), np.arange(-100, 100))
    assert np.abs(np.sort(u) - np.linspace(2, 4, u.size)).max() < 0.03
    assert abs(np.corrcoef(u, v)[0, 1]) < 0.03
    assert (h.min(), h.max()) == (1, 2 - 2**-7)
    assert np.allclose(np.percentile(g, [2.275, 50, 97.725]), [-5, 1, 7], atol=0.2)


def test_each_iteration_draws_afresh():
    program = """
    func.func @main(%steps: tensor<i32>) -> tensor<20000xf32> {
      %n = stablehlo.constant dense<20000> : tensor<1xi64>
      %zero = stablehlo.constant dense<0> : tensor<i32>
      %one = stablehlo.constant dense<1> : tensor<i32>
      %zeros = stablehlo.constant dense<0.0> : tensor<20000xf32>
      %r:2 = stablehlo.while(%i = %zero, %sum = %zeros) : tensor<i32>, tensor<20000xf32> cond {
        %go = stablehlo.compare LT, %i, %steps : (tensor<i32>, tensor<i32>) -> tensor<i1>
        stablehlo.return %go : tensor<i1>
      } do {
        DRAW
        %next = stablehlo.add %i, %one : tensor<i32>
        %more = stablehlo.add %sum, %g : tensor<20000xf32>
        stablehlo.return %next, %more : tensor<i32>, tensor<20000xf32>
      }
      return %r#1 : tensor<20000xf32>
    }""".replace("DRAW", "\n".join(draw("%g", "f32", "NORMAL", 0.0, 1.0)))
    (total,) = on_iree(program, np.int32(9))
    assert total.std() == pytest.approx(3, abs=0.1)
