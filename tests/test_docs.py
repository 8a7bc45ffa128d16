"""The examples in the docs work as written.

A page runs top to bottom in an empty folder. A block after <!-- file: NAME --> is saved under that
name; `sh` and `python` blocks are run. `console` blocks are the long runs and the cluster's commands.
"""

import re
import shlex
from pathlib import Path

import nbclient
import nbformat
import pytest
from conftest import ROOT, in_process

from quadpk import RunSettings, load_run
from quadpk.inference.report import page as report

DOCS = ROOT / "docs"
BLOCK = re.compile(r"(?:<!-- file: (\S+) -->\n)?```(\w*)\n(.*?)```", re.DOTALL)


@pytest.mark.parametrize("page", sorted(DOCS.glob("how-to/*.md")), ids=lambda page: page.stem)
def test_how_to(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(report, "save_figure", lambda *_: None)  # each is still drawn once, for the page
    names, ran = {}, set()
    for file, language, text in BLOCK.findall(page.read_text()):
        if file:
            Path(file).write_text(text)
        elif language == "python":
            exec(text, names)
        elif language == "sh":
            for line in text.replace("\\\n", "").splitlines():
                program, *arguments = shlex.split(line, comments=True)
                assert (program, in_process(*arguments)) == ("quadpk", 0), line
        ran.add(language)
    assert {"sh", "python"} <= ran


def test_the_run_file_shows_the_defaults(tmp_path):
    (text,) = (
        text for _, language, text in BLOCK.findall((DOCS / "reference.md").read_text()) if language == "toml"
    )
    (tmp_path / "run.toml").write_text(text)
    assert load_run(tmp_path / "run.toml").model_dump() == RunSettings().model_dump()


def test_the_tutorial(tmp_path):
    notebook = nbformat.read(DOCS / "tutorial.ipynb", as_version=4)
    nbclient.NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any("The chains converged" in output.get("text", "") for output in outputs)
    assert any("image/png" in output.get("data", {}) for output in outputs)


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *DOCS.rglob("*.md")]:
        for target in re.findall(r"\]\(([^)#:]+)[#)]", page.read_text()):
            assert (page.parent / target).exists(), (page, target)
