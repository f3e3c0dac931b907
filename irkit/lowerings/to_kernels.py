"""Carries out a neutral operation with irkit's own kernels, which IREE compiles for any target."""

from __future__ import annotations

import importlib

from irkit.lowerings.operations import OPTIONAL, Operation, Results
from irkit.mlir import ir

# The file under irkit/kernels/ that has a function named after the operation.
KERNELS = {
    "potrf": "cholesky", "trsm": "triangular_solve", "getrf": "lu", "pivots_to_permutation": "lu",
    "geqrf": "qr", "geqp3": "qr", "orgqr": "qr", "ormqr": "qr", "gtsv": "tridiagonal_solve",
    "gtsv_perturbed": "tridiagonal_solve",
    "syevd": "eigh", "gesdd": "svd", "geev": "eig", "gees": "schur", "gehrd": "hessenberg", "sytrd": "tridiagonal",
}  # fmt: skip


def run_kernel(operation: Operation) -> Results:
    kernel = getattr(importlib.import_module(f"irkit.kernels.{KERNELS[operation.name]}"), operation.name)
    # JAX asks for vectors that it then drops, as in eigvalsh; they are most of the work.
    optional = OPTIONAL.get(operation.name, {})
    wanted = {option for result, option in optional.items() if result not in operation.unused}
    options = {**operation.options, **dict.fromkeys({*optional.values()} - wanted, False)}
    values = kernel(*operation.operands.values(), *operation.sizes.values(), **options)
    return dict(zip(operation.signature.results, [values] if isinstance(values, ir.Value) else values, strict=True))
