"""Rewrites the table in repairs.md from the docstrings of the passes."""

from __future__ import annotations

import ast
import re
from pathlib import Path

PAGE = Path(__file__).with_name("repairs.md")
PASSES = Path(__file__).parents[1] / "irkit" / "passes"
REPAIRS = sorted(
    (path for path in PASSES.glob("*/[!_]*.py") if "\nForm: " in path.read_text()), key=lambda path: path.name
)
_FIELDS = re.compile(r"(.+?)\n\nForm: (.+?)\nIREE: (.+?)\nInstead: (.+?)(?:\n\n.*)?", re.DOTALL)
_TABLE = re.compile(r"(?<=<!-- table -->\n).*(?=<!-- end of table -->)", re.DOTALL)


def row(path: Path) -> str:
    found = _FIELDS.fullmatch(ast.get_docstring(ast.parse(path.read_text())) or "")
    if found is None:
        raise SystemExit(f"{path}: error: the docstring needs a title, then lines 'Form:', 'IREE:' and 'Instead:'")
    title, *fields = (" ".join(text.split()).replace("|", r"\|") for text in found.groups())
    return f"| {title}<br>`--{path.stem.replace('_', '-')}` | {' | '.join(fields)} |\n"


def current_page() -> str:
    rows = map(row, REPAIRS)
    table = "| Repair | Form | Plain IREE | Instead |\n|---|---|---|---|\n" + "".join(rows)
    return _TABLE.sub(lambda _: table, PAGE.read_text())


if __name__ == "__main__":
    PAGE.write_text(current_page())
