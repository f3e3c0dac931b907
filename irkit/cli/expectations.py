"""`--verify-diagnostics`: compares diagnostics with the `expected-error {{...}}` comments of the input."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from irkit.errors import Diagnostic, IrkitError, Position

_DIRECTIVE = re.compile(
    r"expected-(?P<severity>error|warning|note|remark)(?P<regex>-re)? *"
    r"(?:@(?P<where>[+-]\d+|above|below|unknown))? *\{\{(?P<text>.*)\}\}"
)


class _Expectation(NamedTuple):
    severity: str
    line: int
    """0 for a diagnostic that has no line in this file."""
    text: str
    pattern: re.Pattern[str]
    written_at: Position


def _expectations(text: str, name: str) -> Iterator[_Expectation]:
    lines = text.split("\n")
    directives = {n: found for n, line in enumerate(lines, 1) if (found := _DIRECTIVE.search(line.partition("//")[2]))}
    for number, found in directives.items():
        where, written_at = found["where"] or "+0", Position(name, number)
        if where in ("above", "below"):
            line = number
            while line in directives:
                line += 1 if where == "below" else -1
        else:
            line = 0 if where == "unknown" else number + int(where)
        # In `expected-error-re`, what stands in a further pair of double braces is a regular expression.
        parts = re.split(r"\{\{(.*?)\}\}", found["text"]) if found["regex"] else [found["text"]]
        try:
            pattern = re.compile("".join(f"(?:{p})" if i % 2 else re.escape(p) for i, p in enumerate(parts)))
        except re.error as error:
            raise IrkitError(Diagnostic(f"bad regular expression: {error.msg}", written_at)) from None
        yield _Expectation(found["severity"], line, found["text"], pattern, written_at)


def mismatches(text: str, name: str, produced: Sequence[Diagnostic]) -> list[Diagnostic]:
    """An error for each diagnostic that the text does not expect, and for each expected one that is missing."""
    expected = list(_expectations(text, name))
    waiting = list(expected)
    errors = []
    for diagnostic in produced:
        line = diagnostic.position.line if diagnostic.position and diagnostic.position.file == name else 0
        matches = [
            expectation
            for expectation in expected
            if (expectation.severity, expectation.line) == (diagnostic.severity, line)
            and expectation.pattern.search(diagnostic.message)
        ]
        if not matches:
            errors.append(Diagnostic(f"unexpected {diagnostic.severity}: {diagnostic.message}", diagnostic.position))
        elif first := next((expectation for expectation in matches if expectation in waiting), None):
            waiting.remove(first)
    return errors + [Diagnostic(f'expected {e.severity} "{e.text}" was not produced', e.written_at) for e in waiting]
