import pytest
from hypothesis import given
from hypothesis import strategies as st
from jaxlib.xla_client import CompileOptions

import irkit
from irkit import flags, targets
from irkit.backend.compiler import inspect_session


def resolve(options=None, names="cpu", **kwargs):
    return flags.resolve(targets.resolve_all(names), options, **kwargs)


def spelled(*args, **kwargs):
    return [str(flag) for flag in resolve(*args, **kwargs)]


def test_the_session_gets_the_defaults():
    wanted = {
        "--iree-input-type=stablehlo_xla",
        "--iree-input-demote-f64-to-f32=false",
        "--iree-input-demote-i64-to-i32=false",
        "--iree-llvmcpu-target-cpu=host",
        "--iree-execution-model=async-external",
    }
    assert wanted <= set(inspect_session(spelled(execution_model="async")).flags)


def test_order_of_precedence(monkeypatch):
    monkeypatch.setenv("IRKIT_IREE_FLAGS", "--iree-llvmcpu-target-cpu=generic '--iree-a=b c' --iree-input-type=none")
    found = {flag.name: flag[1:] for flag in resolve({"iree-input-type": "auto"})}
    assert found["iree-input-demote-f64-to-f32"] == ("false", "irkit's defaults")
    assert found["iree-hal-target-device"] == ("local", "target cpu")
    assert found["iree-llvmcpu-target-cpu"] == ("generic", "IRKIT_IREE_FLAGS")
    assert found["iree-a"] == ("b c", "IRKIT_IREE_FLAGS")
    assert found["iree-input-type"] == ("auto", "the caller")


def test_a_list_flag_is_replaced_and_may_repeat():
    name = "--iree-hal-local-target-device-backends"
    assert [flag for flag in spelled([f"{name}=a", f"{name}=b"]) if name in flag] == [f"{name}=a", f"{name}=b"]


def test_values_of_each_type():
    pairs = [("iree-a", True), ("--iree-b", False), ("iree_c_d", 7), ("iree-e", 0.1), ("iree-f", "x --iree-g=$y")]
    options = CompileOptions()
    options.env_option_overrides = pairs
    wanted = ["--iree-a=true", "--iree-b=false", "--iree-c-d=7", "--iree-e=0.1", "--iree-f=x --iree-g=$y"]
    assert spelled(dict(pairs))[-5:] == spelled(options)[-5:] == wanted


@given(st.floats(allow_nan=False))
def test_floats_lose_nothing(value):
    assert float(resolve({"iree-x": value})[-1].value) == value


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"iree-a": None}, "not NoneType"),
        ({"iree-a=1 --iree-b": 1}, "not the name of an IREE flag"),
        ({"help": True}, "not the name of an IREE flag"),
        ({"iree-a": "x\0y"}, "NUL"),
        (["@response-file"], "is not a flag"),
        ("--iree-a=1", "options are a mapping"),
        ({"iree-opt-levl": "O1"}, "unknown IREE flag '--iree-opt-levl'; did you mean '--iree-opt-level'"),
        ({"iree-opt-const-eval": "maybe"}, "iree-opt-const-eval.*maybe"),
        ({"mlir-timing": "maybe"}, "bad value for the IREE flag '--mlir-timing'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(irkit.IrkitError, match=message):
        inspect_session(spelled(options))


def test_a_bad_environment_variable(monkeypatch):
    monkeypatch.setenv("IRKIT_IREE_FLAGS", "'--iree-a")
    with pytest.raises(irkit.IrkitError, match="cannot split IRKIT_IREE_FLAGS"):
        resolve()


def test_a_bundle_has_one_device_with_the_cpu_last():
    assert "--iree-hal-target-device=device=cuda,vulkan,local" in spelled(names=["cpu", "cuda", "vmvx", "vulkan"])
    with pytest.raises(irkit.IrkitError, match="one target of each kind"):
        resolve(names=["cpu", "cpu:aarch64"])
