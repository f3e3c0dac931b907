"""The manual's table of repairs matches the code."""

import runpy
from pathlib import Path

from irkit.passes import find_pass

SCRIPT = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "update_repairs.py"))


def test_the_table_is_current():
    for page, text in SCRIPT["current_pages"]().items():
        assert page.read_text() == text, "run: python docs/update_repairs.py"


def test_each_row_names_a_pass():
    names = [path.stem.replace("_", "-") for path in SCRIPT["REPAIRS"]]
    assert names
    assert [name for name in names if find_pass(name) is None] == []
