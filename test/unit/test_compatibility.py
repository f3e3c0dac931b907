"""Choosing a consumer, the library function, the reports, and damaged artifacts."""

import json
import os
import random
import signal

import pytest
from downgrade_cases import CASES, case

import irkit
from irkit.compatibility.consumers import numbers, resolve
from irkit.errors import UsageError
from irkit.loader.trial import try_in_child
from irkit.mlir import stablehlo
from irkit.passes.downgrade_stablehlo import DowngradeStablehlo, downgrade

from harness import command

pytestmark = pytest.mark.filterwarnings("ignore::irkit.IrkitWarning")

TAN = """func.func @main(%x: tensor<2xf8E3M4>, %y: tensor<2xf32>) -> tensor<2xf32> {
  %0 = stablehlo.tan %y : tensor<2xf32>
  %1 = stablehlo.reverse %0, dims = [0] : tensor<2xf32>
  return %1 : tensor<2xf32>
}"""
PLAIN = TAN.replace("f8E3M4", "f32")


@pytest.mark.parametrize(
    ("name", "version", "waves", "properties", "artifacts"),
    [
        (None, "0.13.4", 0, False, True),
        ("jaxlib-0.4.23", "0.16.1", 1, False, True),
        ("jaxlib-0.4.29", "0.19.9", 2, True, True),
        ("iree-20231218.742", "0.14.0", 0, False, False),
        ("iree-20240226", "0.16.1", 1, False, False),
        ("iree-3.1.0", "1.5.0", 2, True, True),
        ("pjrt-0.39", "0.15.2", 0, False, False),
        ("pjrt-0.40", "0.15.5", 1, False, False),
        ("pjrt-0.45", "0.17.8", 2, False, True),
    ],
)
def test_any_release_resolves(name, version, waves, properties, artifacts):
    found = resolve(name)
    assert found[2:6] == (numbers(version), waves, properties, artifacts)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"consumer": "jaxlib-0.4.12"}, "older than jaxlib-0.4.13"),
        ({"consumer": "jaxlib-9.0.0"}, "newer than any"),
        ({"consumer": "tensorflow-2"}, "unknown consumer"),
        ({"version": "1.0"}, "written like 1.0.0"),
        ({"version": "0.8.0"}, "knows 0.9.0 to"),
        ({"consumer": "pjrt-0.39", "version": "1.0.0"}, "not both"),
        ({"consumer": "iree-20231113", "bytecode": True}, "reads no portable artifacts"),
    ],
)
def test_a_bad_choice_is_a_usage_error(options, cause):
    with pytest.raises(UsageError, match=cause):
        downgrade(PLAIN, **options)


def test_the_callers_module_stays_as_it_is():
    module = irkit.load(PLAIN)
    before = str(module)
    artifact = downgrade(module, "jaxlib-0.4.30", bytecode=True)
    assert b"StableHLO_v1.1." in artifact[:32]
    assert str(module) == before
    assert "stablehlo.cosine" in str(irkit.load(artifact))


@pytest.mark.parametrize("consumer", ["jaxlib-0.4.13", "jaxlib-0.4.25"])
@pytest.mark.parametrize("name", [name for name in CASES if "complex" not in name])
def test_a_second_run_changes_nothing(name, consumer):
    once = DowngradeStablehlo(consumer).run(irkit.load(case(name)[0]))
    assert str(DowngradeStablehlo(consumer).run(once)) == str(once)


def test_range_locations_go_where_they_do_not_parse():
    text = PLAIN.replace("%y : tensor<2xf32>", '%y : tensor<2xf32> loc("f.py":7:2 to :9)')
    assert '"f.py":7:2)' in downgrade(text, "jaxlib-0.4.37", debug_info=True)
    assert '"f.py":7:2 to :9)' in downgrade(text, "jaxlib-0.4.38", debug_info=True)
    assert " to :" not in irkit.load(downgrade(text, bytecode=True)).operation.get_asm(enable_debug_info=True)


_GROUPS = "replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>"


@pytest.mark.parametrize(
    ("since", "op"),
    [
        ("1.18.0", "stablehlo.custom_call @f(%x) {result_tilings = [[]]} : (tensor<2xf32>) -> tensor<2xf32>"),
        (
            "1.19.0",
            f""""stablehlo.collective_reduce"(%x) ({{ ^bb0(%a: tensor<f32>, %b: tensor<f32>):
            stablehlo.return %a : tensor<f32> }}) {{{_GROUPS}}} : (tensor<2xf32>) -> tensor<2xf32>""",
        ),
        (
            "1.20.0",
            f""""stablehlo.collective_broadcast"(%x, %root) {{has_dynamic_root, {_GROUPS}}}
            : (tensor<2xf32>, tensor<1xi32>) -> tensor<2xf32>""",
        ),
    ],
)
def test_the_newest_gates(since, op):
    if numbers(stablehlo.get_current_version()) < numbers(since):
        pytest.skip("the installed jaxlib cannot parse the op")
    text = f"func.func @main(%x: tensor<2xf32>, %root: tensor<1xi32>) {{\n%0 = {op}\nreturn\n}}"
    assert "stablehlo.c" in downgrade(text, version=since)
    with pytest.raises(irkit.IrkitError, match=f"needs StableHLO {since}"):
        downgrade(text, version=f"1.{numbers(since)[1] - 1}.0")


def test_the_report(tmp_path):
    (path := tmp_path / "in.mlir").write_text(TAN)
    found = json.loads(command("irkit-opt", "--report-compatibility=json", path).stdout)
    assert found["stablehlo"]["downgraded"] == {
        "consumer": "stablehlo-1.7.0",
        "set_by": [{"op": "func.func", "feature": "the type f8E4M3 or f8E3M4", "file": str(path), "line": 1}],
    }
    assert found["iree"]["downgraded"]["consumer"] is None
    path.write_text(PLAIN)
    rows = [
        " ".join(row.split())
        for row in command("irkit-opt", "--report-compatibility", path).stdout.decode().split("\n")
    ]
    assert "jaxlib as written jaxlib-0.4.32 stablehlo.tan at line 2 (tan)" in rows
    assert "jaxlib downgraded jaxlib-0.4.13" in rows


def test_the_list_of_consumers():
    rows = [" ".join(row.split()) for row in command("irkit-opt", "--list-consumers").stdout.decode().split("\n")]
    assert "pjrt-0.40 0.15.5 array dense no no no" in rows
    assert "jaxlib 0.4.24 to 0.4.26 window reversal" in rows


def test_a_later_pass_that_undoes_the_downgrade_is_reported():
    text = """func.func @main(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
      %0 = stablehlo.cholesky %x, lower = true : tensor<2x2xf32>
      return %0 : tensor<2x2xf32>
    }"""
    done = command("irkit-opt", "--downgrade-stablehlo", "--custom-call-lower=to=cpu", stdin=text.encode())
    assert "warning: custom call 'lapack_spotrf_ffi' was written after the downgrade" in done.stderr


@pytest.mark.parametrize(
    "read",
    [os.abort, lambda: os.kill(os.getpid(), signal.SIGSEGV), lambda: bytearray(1 << 33)],
    ids=["abort", "fault", "memory"],
)
def test_a_read_that_ends_its_process_is_an_error(read):
    with pytest.raises(irkit.IrkitError, match="does not survive"):
        try_in_child(read, 100)


def test_damaged_bytecode_loads_or_is_an_error():
    sound, chance, causes = downgrade(case("second_wave")[0], version="1.0.0", bytecode=True), random.Random(0), []
    for _ in range(80):
        damaged = bytearray(sound)
        damaged[chance.randrange(24, len(sound))] = chance.randrange(256)
        try:
            irkit.load(damaged)
        except irkit.IrkitError as error:
            causes.append(str(error))
    assert len(causes) > 40
    assert all("damaged" in cause for cause in causes)


def test_the_text_of_a_kernel_is_read_by_both_mlirs():
    text = """func.func @main() {
      %0 = "memref.alloca"() <{alignment = 16 : i64, operandSegmentSizes = array<i32: 0, 0>}> : () -> memref<2xi32>
      return
    }"""
    written = command("irkit-opt", stdin=text.encode()).stdout
    assert "alignment = 16" in str(irkit.load(written))
    assert "alignment = 16" in command("iree-opt", stdin=written).stdout.decode()
