"""Results that a vendor gives in another form than the neutral operation does."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from irkit import hlo
from irkit.lowerings import tensors
from irkit.lowerings.operations import Operation, Results
from irkit.mlir import ir, stablehlo

Perform: TypeAlias = "Callable[[Operation], Results]"


class Form(NamedTuple):
    signature: str
    sources: tuple[str, ...]
    """The neutral results that it is made of."""
    make: Callable[[Operation, Results, Perform], ir.Value]


def _zero_based(pivots: ir.Value) -> ir.Value:
    return stablehlo.subtract(pivots, hlo.full_like(pivots, 1))


def _permutation(operation: Operation, results: Results, perform: Perform) -> ir.Value:
    swaps = {"pivots": _zero_based(results["pivots"])}
    return perform(Operation("pivots_to_permutation", swaps, sizes={"m": operation.size("m")}))["permutation"]


def _clean_factor(operation: Operation, results: Results, _: Perform) -> ir.Value:
    return tensors.nan_where_failed(tensors.triangle(results["factor"], operation.options["lower"]), results["info"])


def _packed(side: str) -> Form:
    """The eigenvectors of a real matrix as real columns: a conjugate pair holds the first one's two parts."""

    def make(operation: Operation, results: Results, _: Perform) -> ir.Value:
        vectors, rank = results[side], results[side].type.rank
        if tensors.is_complex(operation.first):
            return vectors
        second = tensors.spread(
            hlo.compare("LT", stablehlo.imag(results["w"]), 0), vectors, [*range(rank - 2), rank - 1]
        )
        return stablehlo.select(second, stablehlo.negate(stablehlo.imag(vectors)), stablehlo.real(vectors))

    return Form("T n n", (side, "w"), make)


def _or_nan(name: str, signature: str) -> Form:
    """For a call with no `info`, in which a failure can show only as NaN."""
    return Form(
        signature, (name, "info"), lambda _, results, __: tensors.nan_where_failed(results[name], results["info"])
    )


FORMS = {
    "clean_factor": Form("T n n", ("factor", "info"), _clean_factor),
    "swaps": Form("i32 k", ("pivots",), lambda _, results, __: _zero_based(results["pivots"])),
    "row_order": Form("i32 m", ("pivots",), _permutation),
    "wr": Form("R n", ("w",), lambda _, results, __: stablehlo.real(results["w"])),
    "wi": Form("R n", ("w",), lambda _, results, __: stablehlo.imag(results["w"])),
    "packed_vl": _packed("vl"),
    "packed_vr": _packed("vr"),
    "vt_adjoint": Form("T n rows", ("vt",), lambda _, results, __: tensors.adjoint(results["vt"])),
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
        results["vt"] = tensors.adjoint(given["vt_adjoint"])
    if "x_or_nan" in given:
        results |= {"x": given["x_or_nan"], "info": hlo.full(operation.batch, 0, "i32")}
    return results
