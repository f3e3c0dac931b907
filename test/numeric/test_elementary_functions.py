"""Real functions over the whole range of each type, against NumPy's in a longer one."""

import numpy as np
import pytest
import scipy.special
from elementwise import BINARY, assert_within, operands, program

from harness import RUNNABLE_TARGETS, on_iree

# The reference, and the most ulp of error.
FUNCTIONS = {
    "sine": (np.sin, 2),
    "cosine": (np.cos, 2),
    "tan": (np.tan, 4),
    "atan2": (np.arctan2, 3),
    "cbrt": (np.cbrt, 1),
    "power": (np.power, 2),
    "remainder": (np.fmod, 0),
    "exponential": (np.exp, 2),
    "exponential_minus_one": (np.expm1, 5),
    "log": (np.log, 2),
    "log_plus_one": (np.log1p, 3),
    "logistic": (lambda x: 1 / (1 + np.exp(-x)), 3),
    "tanh": (np.tanh, 5),
}


def check(element, target, names=FUNCTIONS):
    x, y = operands(element, 4096 if target == "cpu" else 1024)
    # The numbers nearest to multiples of pi/2 are the hardest for the argument reduction.
    x[-64:] = np.arange(1, 65) ** 4 * np.arctan(np.longdouble(1)) * 2
    results = on_iree(program(names, element, x.shape), x, y, target=target)
    for name, got in zip(names, results, strict=True):
        reference, limit = FUNCTIONS[name]
        inputs = [x, y] if name in BINARY else [x]
        with np.errstate(all="ignore"):
            want = reference(*(v.astype(np.float64).astype(np.longdouble) for v in inputs))
        assert_within(limit, got, want, inputs, name)
        zeros = (want == 0) & (got == 0)
        if target == "cpu" and name in ("sine", "tan", "atan2", "cbrt", "power", "remainder"):
            np.testing.assert_array_equal(np.signbit(got[zeros]), np.signbit(want[zeros]), name)


@pytest.mark.parametrize("target", RUNNABLE_TARGETS)
def test_single_precision(target):
    check("f32", target)


@pytest.mark.skipif(np.finfo(np.longdouble).nmant <= 52, reason="the reference needs more digits than f64 has")
@pytest.mark.parametrize("target", ["cpu", "vmvx"])
def test_double_precision(target):
    check("f64", target)


def test_half_precision():
    check("bf16", "cpu", ["sine", "power", "remainder"])


def test_chlo_in_double_precision():
    x = np.linspace(0.05, 0.95, 32)
    references = {"asinh": np.arcsinh, "acos": np.arccos, "erfc": scipy.special.erfc, "lgamma": scipy.special.gammaln}
    results = on_iree(program([f"chlo.{name}" for name in references], "f64", x.shape), x, x)
    for (name, reference), got in zip(references.items(), results, strict=True):
        np.testing.assert_allclose(got, reference(x), rtol=1e-12, err_msg=name)


def test_demotion_to_single_precision():
    x = np.linspace(1, 9, 8, dtype=np.float32)
    options = {"iree-input-demote-f64-to-f32": True}
    (got,) = on_iree(program(["sine"], "f64", x.shape), x, x, like=[x], options=options)
    np.testing.assert_allclose(got, np.sin(x), rtol=1e-6)
