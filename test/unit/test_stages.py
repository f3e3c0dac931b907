"""The contracts of the stages, their verifier, and the names that a release had."""

import importlib

import pytest

import irkit
from irkit import mlir, released
from irkit.analysis import traits
from irkit.core import VerifyStages, pattern
from irkit.errors import BrokenContract
from irkit.passes import find_pass, find_stage
from irkit.pipeline import STAGES, default_passes
from irkit.targets import resolve

from harness import command

X = "tensor<70000xf32>"
PROGRAM = f"func.func @main(%x: {X}) -> {X} {{\n  %0 = stablehlo.abs %x : {X}\n  return %0 : {X}\n}}"


def prepared(*extra, **options):
    return default_passes([resolve("cpu")], before_tuning=[step() for step in extra], **options).run(
        irkit.load(PROGRAM)
    )


@pattern("stablehlo.abs")
def late_sine(op):
    return mlir.stablehlo.sine(op.operand)


@pattern("stablehlo.abs")
def late_power(op):
    return mlir.stablehlo.power(op.operand, op.operand)


def test_an_op_that_a_later_pass_makes_breaks_the_contract():
    with pytest.raises(BrokenContract, match=r":2:8: .*'stablehlo.power' op after 'late-power' .* stage 'math'"):
        prepared(late_power, verify_each=True)


def test_an_op_that_should_be_gone_is_an_error_without_verify_each(monkeypatch):
    monkeypatch.delenv("IRKIT_VERIFY_EACH")
    with pytest.raises(BrokenContract, match=r"'stablehlo.sine' op"):
        prepared(late_sine)


def test_a_disabled_pass_waives_its_own_rule_alone():
    assert "stablehlo.sine" in str(prepared(late_sine, disable=["expand-trigonometry"]))
    with pytest.raises(BrokenContract):
        prepared(late_power, disable=["expand-trigonometry"])


def test_the_memory_rule_sees_a_write_to_an_argument():
    update = f"""func.func @main(%x: {X}, %u: tensor<2xf32>, %i: tensor<i32>) -> {X} {{
      %0 = stablehlo.dynamic_update_slice %x, %u, %i : ({X}, tensor<2xf32>, tensor<i32>) -> {X}
      return %0 : {X}
    }}"""
    unowned = default_passes([resolve("cpu")], disable=["own-buffers"]).run(irkit.load(update))
    with pytest.raises(BrokenContract, match="overwrites only memory that its function owns"):
        VerifyStages((find_stage("memory"),), ("cpu",), "the test").run(unowned)


def test_the_flag_verifies(monkeypatch):
    monkeypatch.delenv("IRKIT_VERIFY_EACH")
    plain, verified = (
        command("irkit-opt", "--prepare-for-iree", "--mlir-print-ir-after-all", *flag, stdin=PROGRAM.encode())
        for flag in ([], ["--verify-each"])
    )
    assert plain.stdout == verified.stdout != b""
    assert plain.stderr.count("verify-stages") == 1 < verified.stderr.count("verify-stages")


def test_no_op_of_the_bindings_can_slip_by():
    """Each is one that later stages know, or the first stage removes it, or the last pass refuses it."""
    dialects = (mlir.stablehlo, mlir.chlo)
    names = {x.OPERATION_NAME for dialect in dialects for x in vars(dialect).values() if hasattr(x, "OPERATION_NAME")}
    gone = [rule.ops for rule in find_stage(STAGES[0]).contract if rule.holds is None]
    others = {name for name in names - traits.CORE - traits.TUPLES - traits.TOKENS if not any(name in x for x in gone)}
    assert "stablehlo.infeed" in others
    with mlir.new_context(), mlir.ir.Location.unknown():
        module = mlir.ir.Module.create()
        for name in others - {"stablehlo.custom_call"}:
            module.body.append(mlir.ir.Operation.create(name))
        with pytest.raises(irkit.IrkitError) as error:
            find_pass("check-legality")().apply(module)
    assert len(error.value.diagnostics) == len(others) - 1


@pytest.mark.parametrize("name", released.RETIRED)
def test_a_retired_pass_still_imports_runs_and_can_be_disabled(name):
    stem = name.replace("-", "_")
    home = next(path for path in released._PATHS if path.endswith(f".{stem}"))
    step = getattr(importlib.import_module(home), stem)
    assert "stablehlo.abs" in str(step().run(irkit.load(PROGRAM)))
    assert str(prepared(disable=[name])) == str(prepared())
