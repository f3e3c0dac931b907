"""Operations in plain StableHLO, or by way of other operations, for a platform that has no call for them."""

from __future__ import annotations

from collections.abc import Callable

from irkit import hlo
from irkit.lowerings import tensors, xla
from irkit.lowerings.forms import Perform
from irkit.lowerings.operations import Operation, Results
from irkit.mlir import ir, stablehlo


def _triangular_solve(operation: Operation, _: Perform) -> Results:
    fields = {field.name: field.write(operation.options) for field in xla.TRIANGULAR_SOLVE.fields}
    fields["transpose_a"] = stablehlo.TransposeAttr.get(fields["transpose_a"])
    return {"x": stablehlo.triangular_solve(operation.operands["a"], operation.operands["b"], **fields)}


def _pivots_to_permutation(operation: Operation, _: Perform) -> Results:
    last = operation.batch_rank
    rows, count = hlo.iota(operation.shape("i32 m"), last), hlo.size_value(operation.size("m"))

    def swap(i: ir.Value, order: ir.Value) -> list[ir.Value]:
        at_i = hlo.compare("EQ", rows, tensors.spread(i, rows))
        pivot = tensors.spread(tensors.take(operation.first, last, i), rows)
        # A swap with a row out of range is left out.
        is_row = stablehlo.and_(hlo.compare("GE", pivot, 0), hlo.compare("LT", pivot, tensors.spread(count, rows)))
        at_pivot = stablehlo.select(is_row, hlo.compare("EQ", rows, pivot), at_i)
        of_i, of_pivot = (
            tensors.spread(tensors.sum_over(stablehlo.select(at, order, hlo.full_like(order, 0)), [last]), order)
            for at in (at_i, at_pivot)
        )
        return [stablehlo.select(at_pivot, of_i, stablehlo.select(at_i, of_pivot, order))]

    return {"permutation": tensors.loop(operation.size("r"), [rows], swap)[0]}


def _ormqr(operation: Operation, _: Perform) -> Results:
    a, taus, c = operation.operands.values()
    left, transpose, batch = operation.options["left"], operation.options["transpose"], operation.batch_rank
    taus = tensors.conjugate(taus) if transpose else taus
    last = hlo.size_value((operation.extent("r") + -1).size)
    along, across = (batch, batch + 1) if left else (batch + 1, batch)

    def reflect(step: ir.Value, c: ir.Value) -> list[ir.Value]:
        i = step if left == transpose else stablehlo.subtract(last, step)
        v = tensors.take(a, batch + 1, i)
        below = stablehlo.subtract(tensors.index(v, batch), tensors.spread(i, v))
        head = stablehlo.select(hlo.compare("EQ", below, 0), hlo.full_like(v, 1), hlo.full_like(v, 0))
        v = stablehlo.select(hlo.compare("GT", below, 0), v, head)
        inner, outer = (tensors.conjugate(v), v) if left else (v, tensors.conjugate(v))
        products = tensors.contract(c, [along], inner, [batch], batch)
        scaled = stablehlo.multiply(products, tensors.spread(tensors.take(taus, batch, i), products))
        factors = (tensors.spread(x, c, [*range(batch), axis]) for x, axis in ((scaled, across), (outer, along)))
        return [stablehlo.subtract(c, stablehlo.multiply(*factors))]

    return {"c": tensors.loop(operation.size("r"), [c], reflect)[0]}


def _gtsv(operation: Operation, perform: Perform) -> Results:
    """Solves the dense system. Its pivots are those of gtsv, and so is `info`."""
    dense = hlo.full(operation.shape("T n n"), 0, operation.element("T"))
    offset = stablehlo.subtract(tensors.index(dense, -1), tensors.index(dense, -2))
    for band, name in enumerate(("dl", "d", "du"), start=-1):
        dense = stablehlo.select(
            hlo.compare("EQ", offset, band), tensors.spread(operation.operands[name], dense), dense
        )
    factored = perform(Operation("getrf", {"a": dense}))
    swaps = {"pivots": stablehlo.subtract(factored["pivots"], hlo.full_like(factored["pivots"], 1))}
    order = perform(Operation("pivots_to_permutation", swaps, sizes={"m": operation.size("n")}))["permutation"]
    chosen = hlo.compare("EQ", tensors.spread(order, dense), tensors.index(dense, -1))
    rows = stablehlo.select(chosen, hlo.full_like(dense, 1), hlo.full_like(dense, 0))
    x = tensors.matmul(rows, operation.operands["b"])
    for lower in (True, False):
        options = {"left": True, "lower": lower, "transpose": "N", "unit_diagonal": lower}
        x = perform(Operation("trsm", {"a": factored["lu"], "b": x}, options))["x"]
    return {"x": x, "info": factored["info"]}


def _cholesky_update(operation: Operation, _: Perform) -> Results:
    """Rotates the vector into each row of the upper factor in turn."""
    batch, multiply = operation.batch_rank, stablehlo.multiply

    def rotate(k: ir.Value, r: ir.Value, w: ir.Value) -> list[ir.Value]:
        row = tensors.take(r, batch, k)
        x, y = tensors.take(row, batch, k), tensors.take(w, batch, k)
        x = stablehlo.select(hlo.compare("EQ", y, 0), hlo.full_like(x, 1), x)
        larger = stablehlo.maximum(stablehlo.abs(x), stablehlo.abs(y))
        x, y = stablehlo.divide(x, larger), stablehlo.divide(y, larger)
        norm = stablehlo.sqrt(stablehlo.add(multiply(x, x), multiply(y, y)))
        cos, sin = (tensors.spread(stablehlo.divide(part, norm), row) for part in (x, y))
        ahead = hlo.compare("GE", tensors.index(row, batch), tensors.spread(k, row))
        rotated = stablehlo.select(ahead, stablehlo.add(multiply(cos, row), multiply(sin, w)), row)
        here = hlo.compare("EQ", tensors.index(r, batch), tensors.spread(k, r))
        r = stablehlo.select(here, tensors.spread(rotated, r, [*range(batch), batch + 1]), r)
        return [r, stablehlo.subtract(multiply(cos, w), multiply(sin, row))]

    return {"r": tensors.loop(operation.size("n"), list(operation.operands.values()), rotate)[0]}


PORTABLE: dict[str, Callable[[Operation, Perform], Results]] = {
    "trsm": _triangular_solve,
    "pivots_to_permutation": _pivots_to_permutation,
    "ormqr": _ormqr,
    "gtsv": _gtsv,
    "cholesky_update": _cholesky_update,
}
