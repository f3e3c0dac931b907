"""The Cholesky factorization."""

from __future__ import annotations

from irkit.kernels.builder import Kernel, dims, sqrt
from irkit.mlir import ir


def potrf(a: ir.Value, *, lower: bool) -> tuple[ir.Value, ir.Value]:
    """Returns `a` with its factor in one triangle, and `info`: the order of the first minor that is not positive."""
    *batch, _, n = dims(a)
    with Kernel("potrf", batch) as k:
        source = k.input(a)
        factor, info = k.output([n, n], source.dtype), k.output([], "i32")
        k.copy(factor, source)
        f = factor if lower else factor.T
        failed = k.var(0)
        for j in k.range(n):
            for i in k.range(j, n):
                f[i, j] -= k.dot(f[j, :j], f[i, :j], conjugate=True)
            pivot = f[j, j].real
            with k.if_(~(pivot > 0) & (failed == 0)):
                failed.set(j + 1)
            f[j, j] = root = sqrt(pivot)
            for i in k.range(j + 1, n):
                f[i, j] /= root
        info[()] = failed
    return factor.tensor, info.tensor
