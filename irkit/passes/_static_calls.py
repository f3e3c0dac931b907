"""JAX spells some ops as calls where an attribute is symbolic. Once the sizes are known, they are ops again."""

from __future__ import annotations

from collections.abc import Callable

from irkit import hlo
from irkit.core import Replacement
from irkit.lowerings import table
from irkit.lowerings.site import Site
from irkit.mlir import ir, stablehlo


def to_static(op: ir.OpView) -> Replacement:
    """None until the operands have fixed shapes and the attributes are constants."""
    site = Site(op)
    if site.call.target not in table.BY_TARGET or not all(x.type.has_static_shape for x in site.call.operands):
        return None
    if site.call.target not in _BUILDERS:
        return table.lower(op, "iree")
    build, count = _BUILDERS[site.call.target]
    known = [array.tolist() for x in site.call.operands[-count:] if (array := hlo.constant_value(x)) is not None]
    if len(known) != count:
        return None
    # The next refinement removes the casts, which only forget the sizes.
    return site.replacement(build(site, *known))


def _reduce_window(
    site: Site,
    window: list[int],
    strides: list[int],
    spacings: list[int],
    dilations: list[int],
    padding: list[list[int]],
) -> list[ir.Value]:
    count = len(site.call.result_types)
    site.expect(2 * count + 5, count)
    operands, inits = site.call.operands[:count], site.call.operands[count : 2 * count]
    axes = zip(operands[0].type.shape, window, strides, spacings, dilations, padding, strict=True)
    shape = [
        max((max((n - 1) * spacing + 1, 0) + sum(edges) - ((w - 1) * dilation + 1)) // stride + 1, 0)
        for n, w, stride, spacing, dilation, edges in axes
    ]
    op = stablehlo.ReduceWindowOp(
        [hlo.tensor_type(shape, of.element_type) for of in site.call.result_types],
        operands,
        inits,
        window,
        window_strides=strides,
        base_dilations=spacings,
        window_dilations=dilations,
        padding=hlo.dense(padding, "i64"),
    )
    scalars = [init.type for init in inits]
    hlo.region(op.body, scalars * 2, site.computation(scalars * 2, scalars))
    return list(op.results)


def _rng_bit_generator(site: Site, shape: list[int]) -> list[ir.Value]:
    site.expect(2, 2)
    state, bits = site.call.operands[0], hlo.tensor_type(shape, site.call.result_types[1].element_type)
    algorithm = {"rng_algorithm": site.attribute("rng_algorithm")}
    return list(ir.Operation.create("stablehlo.rng_bit_generator", [state.type, bits], [state], algorithm).results)


# For each target, its builder and how many of its last operands are attributes.
_BUILDERS: dict[str, tuple[Callable[..., list[ir.Value]], int]] = {
    "stablehlo.dynamic_reduce_window": (_reduce_window, 5),
    "stablehlo.dynamic_rng_bit_generator": (_rng_bit_generator, 1),
}
