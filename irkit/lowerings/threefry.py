"""Threefry-2x32 with 20 rounds, unrolled into elementwise ops that fuse into one loop."""

from __future__ import annotations

from irkit import emitters, hlo
from irkit.hlo import Array
from irkit.lowerings.site import Site
from irkit.mlir import ir
from irkit.numerics.integers import threefry

TARGETS = [*(f"{prefix}_threefry2x32_ffi" for prefix in ("cu", "hip", "oneapi")), "cu_threefry2x32", "hip_threefry2x32"]


def lower(site: Site) -> list[ir.Value]:
    # The untyped call has the number of elements as a fifth operand when that is dynamic.
    site.expect(5 if len(site.call.operands) == 5 and not site.call.target.endswith("_ffi") else 4, 2)
    key0, key1, x0, x1 = operands = list(map(Array, site.call.operands[:4]))
    if str(x0.type.element_type) != "ui32" or not all(hlo.compatible(value.type, x0.type) for value in operands):
        raise site.refuse("must have four operands of one ui32 type")
    site.expect_one_layout()
    if site.to in emitters.GPU_PREFIXES:
        return site.replacement(emitters.threefry2x32(site.to, (key0, key1), (x0, x1)))
    return site.replacement(threefry([key0, key1], [x0, x1]))
