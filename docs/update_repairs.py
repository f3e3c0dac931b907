"""Rewrites the manual's tables of repairs, stages and calls from the code."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from irkit.lowerings.table import FAMILIES, Family
from irkit.passes import find_stage
from irkit.pipeline import STAGES

PASSES = Path(__file__).parents[1] / "irkit" / "passes"
REPAIRS = sorted(
    (path for path in PASSES.glob("*/[!_]*.py") if "\nForm: " in path.read_text()), key=lambda path: path.name
)
_FIELDS = re.compile(r"(.+?)\n\nForm: (.+?)\nIREE: (.+?)\nInstead: (.+?)(?:\n\n.*)?", re.DOTALL)
_TABLE = re.compile(r"(?<=<!-- table -->\n).*(?=<!-- end of table -->)", re.DOTALL)


# In each, the middle group is what varies between call targets that read as one.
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


def call_row(family: Family) -> str:
    return f"| {family.summary} | {', '.join(f'`{name}`' for name in _abbreviated(family.targets))} |\n"


def row(path: Path) -> str:
    found = _FIELDS.fullmatch(ast.get_docstring(ast.parse(path.read_text())) or "")
    if found is None:
        raise SystemExit(f"{path}: error: the docstring needs a title, then lines 'Form:', 'IREE:' and 'Instead:'")
    title, *fields = (" ".join(text.split()).replace("|", r"\|") for text in found.groups())
    return f"| {title}<br>`--{path.stem.replace('_', '-')}` | {' | '.join(fields)} |\n"


def stage_row(name: str) -> str:
    summary = ast.get_docstring(ast.parse((PASSES / name / "__init__.py").read_text())) or ""
    rules = "; ".join(dict.fromkeys(rule.statement for rule in find_stage(name).contract))
    return f"| `{name}` | {summary.splitlines()[0]} | {rules[:1].upper() + rules[1:] or 'All that held before'}. |\n"


def current_pages() -> dict[Path, str]:
    tables = {
        "repairs.md": "| Repair | Form | Plain IREE | Instead |\n|---|---|---|---|\n" + "".join(map(row, REPAIRS)),
        "custom-calls.md": "| Operation | Targets |\n|---|---|\n" + "".join(map(call_row, FAMILIES)),
        "design.md": "| Stage | Job | Contract |\n|---|---|---|\n" + "".join(map(stage_row, STAGES)),
    }
    pages = {Path(__file__).with_name(name): table for name, table in tables.items()}
    return {page: _TABLE.sub(lambda _, table=table: table, page.read_text()) for page, table in pages.items()}


if __name__ == "__main__":
    for page, text in current_pages().items():
        page.write_text(text)
