"""The calls that stand for ops of StableHLO whose attributes have symbolic sizes."""

from __future__ import annotations

from irkit import hlo
from irkit.kernels import random, windows
from irkit.lowerings.site import Site
from irkit.mlir import ir, stablehlo


def reduce_window(site: Site) -> list[ir.Value]:

    count = max(len(site.call.result_types), 1)
    site.expect(2 * count + 5, count)
    operands, inits = site.call.operands[:count], site.call.operands[count : 2 * count]
    rank = operands[0].type.rank
    if any(init.type.rank for init in inits) or any(
        of.rank != rank for of in (*site.call.result_types, *(x.type for x in operands))
    ):
        raise site.refuse("needs operands and results of one rank, and a scalar initial value for each")
    window, strides, base_dilations, dilations = (site.sizes(2 * count + i, [rank]) for i in range(4))
    edges = site.sizes(2 * count + 4, [rank, 2])
    scalars = [init.type for init in inits]
    reducer = site.computation(scalars * 2, scalars)
    holder = ir.Operation.create("irkit.pending", regions=1)
    hlo.region(holder.regions[0], scalars * 2, reducer)
    try:
        padding = list(zip(edges[::2], edges[1::2], strict=True))
        results = windows.reduce_window(
            operands,
            inits,
            holder.regions[0],
            window,
            strides,
            base_dilations,
            dilations,
            padding,
            site.call.result_types,
        )
    finally:
        holder.erase()
    return site.replacement(results)


def rng_bit_generator(site: Site) -> list[ir.Value]:

    site.expect(2, 2)
    algorithm, bits = stablehlo.RngAlgorithmAttr(site.attribute("rng_algorithm")), site.call.result_types[1]
    if problem := random.state_problem(algorithm.value, site.call.operands[0]):
        raise site.refuse(problem)
    shape = [size if bits.is_dynamic_dim(i) else bits.shape[i] for i, size in enumerate(site.sizes(1, [bits.rank]))]
    return site.replacement(random.bit_generator(algorithm.value, site.call.operands[0], shape, bits.element_type))
