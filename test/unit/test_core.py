import subprocess
import sys
from dataclasses import dataclass

import pytest

import irkit
from irkit import core, hlo, mlir, passes
from irkit.mlir import stablehlo

TEXT = """func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %0 = stablehlo.negate %x : tensor<f32>
  %1 = stablehlo.negate %x : tensor<f32>
  %2 = stablehlo.add %0, %1 : tensor<f32>
  return %2 : tensor<f32>
}"""


@irkit.pattern("stablehlo.negate")
def subtract_from(op, start=0.0):
    """Writes -x as a difference."""
    return stablehlo.subtract(hlo.full_like(op.operand, start), op.operand)


@irkit.pattern("stablehlo.negate", "stablehlo.add")
def refuse_all(op):
    raise irkit.refuse(op, "is unwelcome")


def names(module):
    return [op.name.removeprefix("stablehlo.") for op in mlir.walk(module) if op.name.startswith("stablehlo.")]


def test_a_function_becomes_a_pass_with_options():
    assert (subtract_from.name, subtract_from.summary()) == ("subtract-from", "Writes -x as a difference.")
    assert "dense<3.0" in str(subtract_from(start=3.0).run(irkit.load(TEXT)))


def test_a_pipeline_mixes_passes_and_works_on_a_copy():
    module = irkit.load(TEXT)
    result = irkit.Pipeline(irkit.Pipeline(subtract_from), "cse").run(module)
    assert names(result) == ["constant", "subtract", "add"]
    assert names(module) == ["negate", "negate", "add"]


def test_a_pass_sees_what_the_one_before_built():
    @irkit.pattern("stablehlo.subtract")
    def to_maximum(op):
        return stablehlo.maximum(*op.operands)

    assert names(irkit.Pipeline(to_maximum, subtract_from, to_maximum).run(irkit.load(TEXT))).count("maximum") == 2


def test_each_refused_op_is_reported_once():
    module = irkit.load(TEXT)
    with pytest.raises(irkit.IrkitError) as caught:
        irkit.Pipeline(refuse_all, refuse_all).run(module)
    assert [d.position.line for d in caught.value.diagnostics] == [2, 3, 4]
    assert str(caught.value).startswith("<text>:2:8: error: 'stablehlo.negate' op is unwelcome")
    assert str(module) == str(irkit.load(TEXT))


def test_the_pass_that_breaks_the_module_is_named():
    @dataclass(frozen=True)
    class DropReturn(irkit.Pass):
        name = "drop-return"

        def apply(self, module):
            mlir.walk(module, "func.return")[0].erase()

    with pytest.raises(irkit.IrkitError, match="invalid IR after 'drop-return'"):
        irkit.Pipeline(DropReturn, "cse").run(irkit.load(TEXT))


def test_warnings_reach_python():
    @irkit.pattern("stablehlo.add")
    def grumble(op):
        core.warn(op, "is noted")

    with pytest.warns(irkit.IrkitWarning, match="<text>:4:8: warning: 'stablehlo.add' op is noted"):
        grumble().run(irkit.load(TEXT))


@pytest.mark.parametrize("name", passes.pass_names())
def test_each_file_holds_the_pass_of_its_name(name):
    found = passes.find_pass(name)
    assert found.name == name
    assert found.summary() not in ("", irkit.Pass.summary(), irkit.Pattern.summary())


def test_every_exported_name_loads():
    assert all(callable(getattr(irkit, name)) for name in irkit.__all__)


def test_jax_can_be_imported_after_the_bindings():
    script = "import irkit.mlir, jax; jax.jit(jax.numpy.linalg.cholesky).lower(jax.numpy.ones((2, 3, 3)))"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
