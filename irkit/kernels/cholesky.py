"""The Cholesky factorization."""

from __future__ import annotations

from irkit.kernels import blas, lockstep
from irkit.kernels.builder import Kernel, Scalar, View, dim, sqrt
from irkit.mlir import ir


def potrf(a: ir.Value, *, lower: bool) -> tuple[ir.Value, ir.Value]:
    """Returns `a` with its factor in one triangle, and `info`: the order of the first minor that is not positive."""
    n = dim(a, -1)
    with lockstep.kernel_for("potrf", a) as k:
        source = k.input(a)
        factor, info = k.output([n, n], source.dtype), k.output([], "i32")
        if lower and not blas.is_small(n):
            # A = L Lᴴ is Aᵀ = Uᴴ U with U = Lᵀ, whose rows are contiguous.
            work = blas.workspace(k, n, n, source)
            blas.transpose(k, work, source)
            info[()] = _factor_upper(k, work)
            blas.transpose(k, factor, work)
        else:
            k.copy(factor, source)
            info[()] = _factor_upper(k, factor.T if lower else factor)
    return factor.tensor, info.tensor


def _factor_upper(k: Kernel, u: View) -> Scalar:
    n = u.shape[0]
    info = k.var(0, "i32")
    corner = None if blas.is_small(n) else k.scratch([blas.PANEL, blas.PANEL], u.dtype)
    for start, stop in blas.panels(k, n):
        panel = u[start:stop, start:]
        size = panel.shape[0]
        if corner is not None:
            # The product spills over the diagonal, into the triangle that belongs to the caller.
            k.copy(corner[:size, :size], panel[:, :size])
            blas.multiply(k, panel, u[:start, start:stop].T, u[:start, start:], subtract=True, conjugate=True)
            for i in k.range(size):
                k.copy(panel[i, :i], corner[i, :i])
        for i in k.range(size):
            blas.multiply(k, panel[i, i:], panel[:i, i], panel[:i, i:], subtract=True, conjugate=True)
            pivot = panel[i, i].real
            with k.if_(~(pivot > 0) & (info == 0)):
                info.set(start + i + 1)
            panel[i, i] = root = sqrt(pivot)
            blas.scale(k, panel[i, i + 1 :], 1 / root)
    return info
