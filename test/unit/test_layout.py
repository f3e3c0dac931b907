"""The order of imports, those inside functions included, as docs/design.md shows it."""

import ast
import graphlib
import re
from pathlib import Path

import irkit
from irkit.passes import find_stage
from irkit.pipeline import STAGES

ROOT = Path(irkit.__file__).parent
DESIGN = (Path(__file__).parents[2] / "docs" / "design.md").read_text()
# The first column of the page's table of folders, from the top down.
ROWS = [
    re.findall(r"`(\w+)(?:/|\.py)`", line.split("|")[1])
    for line in DESIGN.partition("## Layout")[2].partition("\n## ")[0].splitlines()
    if line.startswith("| `")
]
LEVELS = {name: level for level, row in enumerate(ROWS) for name in row}


def module_name(path):
    return ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__")


FILES = {module_name(path): path for path in ROOT.rglob("*.py")}


def imports(path):
    """The modules that a file may load. A public name such as `irkit.compile` loads its home."""
    homes = {f"irkit.{name}": home for home, names in irkit._HOMES.items() for name in names}
    pending, found = [ast.parse(path.read_text())], set()
    while pending:
        node = pending.pop()
        if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
            continue
        pending += ast.iter_child_nodes(node)
        if isinstance(node, ast.Import):
            found.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            full = [f"{node.module}.{alias.name}" for alias in node.names]
            found.update(name if name in FILES else homes.get(name, node.module) for name in full)
        elif isinstance(node, ast.Attribute) and ast.unparse(node) in homes:
            found.add(homes[ast.unparse(node)])
    return found


IMPORTS = {name: imports(path) for name, path in FILES.items() if name != "irkit"}
OWN = {name: {other for other in found if other.startswith("irkit.")} for name, found in IMPORTS.items()}


def folder(name):
    return name.split(".")[1]


def test_the_page_lists_every_folder():
    assert set(LEVELS) == set(map(folder, IMPORTS))


def test_nothing_imports_from_a_row_above():
    assert [(a, b) for a, found in OWN.items() for b in found if LEVELS[folder(b)] < LEVELS[folder(a)]] == []


def test_there_is_no_cycle():
    folders = {}
    for name, found in OWN.items():
        folders.setdefault(folder(name), set()).update({folder(other) for other in found} - {folder(name)})
    for graph in (OWN, folders):
        assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(graph)


def importers(*packages):
    return {folder(name) for name, found in IMPORTS.items() if any(x.split(".")[0] in packages for x in found)}


def test_who_imports_jax_and_jaxlib():
    assert importers("jax") <= set(ROWS[0])
    assert importers("jaxlib") <= {"mlir", *ROWS[0]}
    reached = {"backend", "runtime", "artifact"}
    for _ in ROWS:
        reached |= {folder(other) for name, found in OWN.items() if folder(name) in reached for other in found}
    assert "mlir" not in reached


def test_each_pass_is_listed_by_the_stage_in_whose_folder_it_is():
    for stage in map(find_stage, STAGES):
        files = {path.stem.replace("_", "-") for path in (ROOT / "passes" / stage.name).glob("[!_]*.py")}
        assert files - set(stage.passes) <= {"choose-flags"}
        assert {rule.by for rule in stage.contract} <= set(stage.passes)
