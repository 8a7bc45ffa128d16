"""The examples in the docs work as written."""

import re
import shutil
from pathlib import Path

from quadpk import RunSettings, load_run

USAGE = (Path(__file__).parents[1] / "docs" / "usage.md").read_text()


def example(language):
    return re.search(f"```{language}\n(.*?)```", USAGE, re.DOTALL)[1]


def test_the_run_file_shows_the_defaults(tmp_path):
    (tmp_path / "run.toml").write_text(example("toml"))
    assert load_run(tmp_path / "run.toml") == RunSettings()


def test_the_python_example_gives_the_commands_result(finished_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(finished_run[0], "my-run")  # the same run, so that no stage is redone
    names = {}
    exec(example("python"), names)
    assert names["result"].verdict in finished_run[1].stdout
    assert names["result"].replaced is None
    assert len(names["kwargs"]) > 1000
