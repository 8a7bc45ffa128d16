"""The package's modules import each other in one direction only."""

import ast
import graphlib
import os
from pathlib import Path

import pytest
from conftest import ROOT

PACKAGE = ROOT / "src" / "quadpk"
LEVELS = {"simulate": 1, "emulator": 2, "inference": 3} | dict.fromkeys(
    ("cli", "cobaya", "pipeline", "__main__"), 4
)
MODULES = {
    path.relative_to(PACKAGE).with_suffix("").parts: path
    for folder, _, names in os.walk(PACKAGE, followlinks=True)
    for name in names
    if (path := Path(folder, name)).suffix == ".py"
}


def imported_by(module, source):
    """Wherever in it they stand: in functions and under TYPE_CHECKING too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom):
            base = ("quadpk", *module[: len(module) - node.level]) if node.level else ()
            names = [
                (*base, *filter(None, (node.module or "").split(".")), alias.name) for alias in node.names
            ]
        else:
            names = (
                [tuple(alias.name.split(".")) for alias in node.names] if isinstance(node, ast.Import) else []
            )
        for name in (name[1:] for name in names if name[0] == "quadpk"):
            yield from [found for found in (name, name[:-1]) if found in MODULES][:1]


GRAPH = {module: set(imported_by(module, path.read_text())) for module, path in MODULES.items()}


def test_there_is_no_circle():
    graphlib.TopologicalSorter(GRAPH).prepare()
    assert ("errors",) in GRAPH["simulate", "campaign"]
    back = set(imported_by(("errors",), "def late():\n    from .simulate import campaign"))
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(GRAPH | {("errors",): back}).prepare()


def test_no_stage_imports_a_later_one():
    """Beneath the stages are the records, models and theory, and above them the modules that join several."""
    for module, imported in GRAPH.items():
        assert max((LEVELS.get(name[0], 0) for name in imported), default=0) <= LEVELS.get(module[0], 0), (
            module
        )


def test_the_source_uses_no_test_tools():
    assert [path for path in MODULES.values() if "unittest" in path.read_text()] == []
