"""Threefry-2x32 with 20 rounds, unrolled into elementwise ops that fuse into one loop."""

from __future__ import annotations

from irkit import emitters, hlo
from irkit.lowerings.site import Site, compatible
from irkit.mlir import ir, stablehlo

TARGETS = [*(f"{prefix}_threefry2x32_ffi" for prefix in ("cu", "hip", "oneapi")), "cu_threefry2x32", "hip_threefry2x32"]

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = 0x1BD11BDA


def lower(site: Site) -> list[ir.Value]:
    # The untyped call has the number of elements as a fifth operand when that is dynamic.
    site.expect(5 if len(site.call.operands) == 5 and not site.call.target.endswith("_ffi") else 4, 2)
    key0, key1, x0, x1 = operands = site.call.operands[:4]
    if str(x0.type.element_type) != "ui32" or not all(compatible(value.type, x0.type) for value in operands):
        raise site.refuse("must have four operands of one ui32 type")
    site.expect_one_layout()
    if site.to in emitters.GPU_PREFIXES:
        return site.replacement(emitters.threefry2x32(site.to, (key0, key1), (x0, x1)))

    def plus(value: ir.Value, n: int) -> ir.Value:
        return stablehlo.add(value, hlo.full_like(value, n))

    def rotate(value: ir.Value, n: int) -> ir.Value:
        high = stablehlo.shift_left(value, hlo.full_like(value, n))
        return stablehlo.or_(high, stablehlo.shift_right_logical(value, hlo.full_like(value, 32 - n)))

    keys = (key0, key1, stablehlo.xor(stablehlo.xor(key0, key1), hlo.full_like(key0, _PARITY)))
    x0, x1 = stablehlo.add(x0, key0), stablehlo.add(x1, key1)
    for group in range(1, 6):
        for distance in _ROTATIONS[(group - 1) % 2]:
            x0 = stablehlo.add(x0, x1)
            x1 = stablehlo.xor(x0, rotate(x1, distance))
        x0, x1 = stablehlo.add(x0, keys[group % 3]), plus(stablehlo.add(x1, keys[(group + 1) % 3]), group)
    return site.replacement([x0, x1])
