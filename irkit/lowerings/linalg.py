"""Linear algebra from any spelling to any destination."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable

from irkit import hlo, mlir
from irkit.core import replace
from irkit.lowerings import cpu, gpu, xla
from irkit.lowerings.decode import translate
from irkit.lowerings.encode import encode
from irkit.lowerings.forms import Perform
from irkit.lowerings.operations import Operation, Results
from irkit.lowerings.portable import PORTABLE
from irkit.lowerings.site import Site
from irkit.lowerings.spelling import Spelling
from irkit.lowerings.to_kernels import KERNELS, run_kernel
from irkit.mlir import ir, stablehlo

LEGACY_CPU = "legacy cpu"


def _grouped(spellings: Iterable[Spelling], key: Callable[[Spelling], object]) -> dict[object, list[Spelling]]:
    groups = defaultdict(list)
    for spelling in spellings:
        groups[key(spelling)].append(spelling)
    return dict(groups)


def _home(spelling: Spelling) -> str:
    return f"legacy {spelling.platform}" if spelling.legacy else spelling.platform


SPELLINGS = [*cpu.SPELLINGS, *gpu.SPELLINGS, *xla.SPELLINGS]
BY_TARGET = _grouped(SPELLINGS, lambda spelling: spelling.target)
_BY_HOME = _grouped(SPELLINGS, lambda spelling: (_home(spelling), spelling.operation))


def spelling_of(site: Site) -> Spelling:
    rows = BY_TARGET[site.call.target]
    return next((row for row in rows if row.recognizes(site.call)), rows[0])


def performer(site: Site, lacks: str = "") -> Perform:
    """Carries out neutral operations at the site's destination, with no target that matches the pattern `lacks`."""

    def perform(operation: Operation) -> Results:
        if site.to == "iree" and operation.name in KERNELS:
            return run_kernel(operation)
        element = str(operation.first.type.element_type)
        for row in _BY_HOME.get((site.to, operation.name), ()):
            if element in row.elements and row.suits(operation) and not re.fullmatch(lacks, row.target):
                return encode(row, operation)
        if operation.name in PORTABLE:
            return PORTABLE[operation.name](operation, perform)
        raise site.refuse(f"is {operation.name} ({operation.signature.summary}), for which there is no {site.to} call")

    return perform


def lower(site: Site, to: str | None = None) -> list[ir.Value] | None:
    """`to` is `iree`, a platform, or `LEGACY_CPU`; by default, the site's. A call that is at home there stays."""
    site.to = to or site.to
    spelling = spelling_of(site)
    gpus_own = spelling.target == xla.TRIANGULAR_SOLVE.target and site.to in gpu.PREFIXES
    if site.to == _home(spelling) or gpus_own:
        return None
    values = translate(site, spelling, performer(site))
    if site.to == "iree" and spelling.operation == "getrf" and len(site.op.results) > 2 and "info" in spelling.results:
        _fold_argument_checks(site.op.results[2])
    return values


def _fold_argument_checks(info: ir.Value) -> None:
    """JAX masks the whole LU factor if `info` is negative, which is how LAPACK, but no kernel, rejects an argument."""
    for user in [use.owner.opview for use in info.uses]:
        is_check = isinstance(user, stablehlo.CompareOp) and user.lhs == info and hlo.splat(user.rhs) == 0
        if is_check and info.type.has_static_shape and mlir.enum(user, "comparison_direction") == "GE":
            replace(user, [hlo.full(user.result.type.shape, True, "i1")])
