"""The examples in the docs work as written.

A page runs top to bottom in an empty folder. A block after <!-- file: NAME --> is saved under that
name; `sh` and `python` blocks are run. `console` blocks are the long runs and the cluster's commands.
A block after <!-- prints, within X --> has lines that the block before it prints, with numbers to within X.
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
BLOCK = re.compile(r"(?:<!-- (file:|prints, within) (\S+) -->\n)?```(\w*)\n(.*?)```", re.DOTALL)
NUMBER = re.compile(r"(?<![\w.])[-+]?\d[\d,]*\.?\d*(?:e[-+]\d+)?(?<![,.])")


def words_and_numbers(line):
    return NUMBER.sub("#", line).split(), [float(x.replace(",", "")) for x in NUMBER.findall(line)]


def assert_printed(expected, printed, within):
    lines = [words_and_numbers(line) for line in printed.splitlines()]
    for words, numbers in map(words_and_numbers, expected.splitlines()):
        assert (words, pytest.approx(numbers, abs=within)) in lines, printed


@pytest.mark.slow
@pytest.mark.parametrize("page", sorted(DOCS.glob("how-to/*.md")), ids=lambda page: page.stem)
def test_how_to(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(report, "save_figure", lambda *_: None)  # each is still drawn once, for the page
    names, ran = {}, set()
    for mark, value, language, text in BLOCK.findall(page.read_text()):
        printed = capsys.readouterr().out
        if mark == "file:":
            Path(value).write_text(text)
        elif mark:
            assert_printed(text, printed, float(value))
        elif language == "python":
            exec(text, names)
        elif language == "sh":
            for line in text.replace("\\\n", "").splitlines():
                program, *arguments = shlex.split(line, comments=True)
                assert (program, in_process(*arguments)) == ("quadpk", 0), line
        ran.add(mark or language)
    assert {"sh", "python", "prints, within"} <= ran


def test_the_run_file_shows_the_defaults(tmp_path):
    (text,) = (
        text
        for *_, language, text in BLOCK.findall((DOCS / "reference.md").read_text())
        if language == "toml"
    )
    (tmp_path / "run.toml").write_text(text)
    assert load_run(tmp_path / "run.toml").model_dump() == RunSettings().model_dump()


@pytest.mark.slow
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
