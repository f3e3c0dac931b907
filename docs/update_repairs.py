"""Rewrites the table in repairs.md from the docstrings of the passes, and that in design.md from the stages."""

from __future__ import annotations

import ast
import re
from pathlib import Path

from irkit.passes import find_stage
from irkit.pipeline import STAGES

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


def stage_row(name: str) -> str:
    summary = ast.get_docstring(ast.parse((PASSES / name / "__init__.py").read_text())) or ""
    rules = "; ".join(dict.fromkeys(rule.statement for rule in find_stage(name).contract))
    return f"| `{name}` | {summary.splitlines()[0]} | {rules[:1].upper() + rules[1:] or 'All that held before'}. |\n"


def current_pages() -> dict[Path, str]:
    tables = {
        "repairs.md": "| Repair | Form | Plain IREE | Instead |\n|---|---|---|---|\n" + "".join(map(row, REPAIRS)),
        "design.md": "| Stage | Job | Contract |\n|---|---|---|\n" + "".join(map(stage_row, STAGES)),
    }
    pages = {Path(__file__).with_name(name): table for name, table in tables.items()}
    return {page: _TABLE.sub(lambda _, table=table: table, page.read_text()) for page, table in pages.items()}


if __name__ == "__main__":
    for page, text in current_pages().items():
        page.write_text(text)
