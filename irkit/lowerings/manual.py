"""The manual's table of calls. `python -m irkit.lowerings.manual docs/custom-calls.md` brings it up to date."""

from __future__ import annotations

import re
import sys
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from irkit.lowerings.table import FAMILIES

_TABLE = re.compile(r"(?<=<!-- table of calls -->\n).*?(?=<!-- end -->)", re.DOTALL)
# In each, the middle group is what varies between targets that read as one.
_VARIANTS = (
    r"(lapack_|blas_)([sdcz])(.*)",
    r"()(cpu|cu|hip|oneapi)(.*)",
    r"(mhlo\.)(.*)()",
    r"(.*sparse_)(coo|csr)(.*)",
    r"(.*?)(_ffi_v2|_ffi|)()",
)


def _abbreviated(targets: Iterable[str]) -> list[str]:
    """In the shell's brace notation."""
    names = list(targets)
    for pattern in _VARIANTS:
        groups = defaultdict(list)
        for name in names:
            before, variant, after = found.groups() if (found := re.fullmatch(pattern, name)) else (name, "", "")
            groups[before, after].append(variant)
        names = [f"{a}{{{','.join(each)}}}{b}" if len(each) > 1 else a + each[0] + b for (a, b), each in groups.items()]
    return names


def updated(page: str) -> str:
    rows = [(family.summary, ", ".join(f"`{name}`" for name in _abbreviated(family.targets))) for family in FAMILIES]
    table = "".join(f"| {left} | {right} |\n" for left, right in [("Operation", "Targets"), ("---", "---"), *rows])
    return _TABLE.sub(lambda _: table, page)


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_text(updated(path.read_text()))
