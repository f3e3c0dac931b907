"""Results that a vendor gives in another form than the neutral operation does."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from irkit import hlo
from irkit.hlo import Array, where
from irkit.lowerings.operations import Operation, Results
from irkit.mlir import ir, stablehlo

Perform: TypeAlias = "Callable[[Operation], Results]"


class Form(NamedTuple):
    signature: str
    sources: tuple[str, ...]
    """The neutral results that it is made of."""
    make: Callable[[Operation, Results, Perform], ir.Value]


def triangle(matrix: ir.Value, lower: bool, rest: ir.Value | float = 0) -> Array:
    """One triangle with the diagonal; the other comes from `rest`."""
    return where(hlo.index(matrix, -2).compare("GE" if lower else "LE", hlo.index(matrix, -1)), matrix, rest)


def _nan_where_failed(value: ir.Value, info: ir.Value) -> Array:
    nan = complex("nan+nanj") if hlo.dtype(value).kind == "complex" else float("nan")
    return where(hlo.spread(Array(info).eq(0), value), value, nan)


def permutation_of(pivots: ir.Value, rows: hlo.Size, perform: Perform) -> ir.Value:
    """The order of the rows after getrf's swaps."""
    return perform(Operation("pivots_to_permutation", {"pivots": Array(pivots) - 1}, sizes={"m": rows}))["permutation"]


def _clean_factor(operation: Operation, results: Results, _: Perform) -> ir.Value:
    return _nan_where_failed(triangle(results["factor"], operation.options["lower"]), results["info"])


def _packed(side: str) -> Form:
    """The eigenvectors of a real matrix as real columns: a conjugate pair holds the first one's two parts."""

    def make(operation: Operation, results: Results, _: Perform) -> ir.Value:
        vectors, rank = Array(results[side]), results[side].type.rank
        if hlo.dtype(operation.first).kind == "complex":
            return vectors
        second = hlo.spread(Array(results["w"]).imag < 0, vectors, [*range(rank - 2), rank - 1])
        return where(second, -vectors.imag, vectors.real)

    return Form("T n n", (side, "w"), make)


def _or_nan(name: str, signature: str) -> Form:
    """For a call with no `info`, in which a failure can show only as NaN."""
    return Form(signature, (name, "info"), lambda _, results, __: _nan_where_failed(results[name], results["info"]))


FORMS = {
    "clean_factor": Form("T n n", ("factor", "info"), _clean_factor),
    "swaps": Form("i32 k", ("pivots",), lambda _, results, __: Array(results["pivots"]) - 1),
    "row_order": Form(
        "i32 m", ("pivots",), lambda o, results, perform: permutation_of(results["pivots"], o.size("m"), perform)
    ),
    "wr": Form("R n", ("w",), lambda _, results, __: stablehlo.real(results["w"])),
    "wi": Form("R n", ("w",), lambda _, results, __: stablehlo.imag(results["w"])),
    "packed_vl": _packed("vl"),
    "packed_vr": _packed("vr"),
    "vt_adjoint": Form("T n rows", ("vt",), lambda _, results, __: Array(results["vt"]).mT.conj()),
    "v_or_nan": _or_nan("v", "T n n"),
    "w_or_nan": _or_nan("w", "R n"),
    "x_or_nan": _or_nan("x", "T n r"),
    # A status or a count that is zero in every call that can be decoded.
    "zero": Form("i32", (), lambda operation, _, __: hlo.full(operation.batch, 0, "i32")),
}


def neutral(operation: Operation, given: Results) -> Results:
    """The neutral results, from those of a call that an encoder wrote."""
    results = dict(given)
    if "wr" in given:
        results["w"] = stablehlo.complex(given["wr"], given["wi"])
    if "vt_adjoint" in given:
        results["vt"] = Array(given["vt_adjoint"]).mT.conj()
    if "x_or_nan" in given:
        results |= {"x": given["x_or_nan"], "info": hlo.full(operation.batch, 0, "i32")}
    return results
