"""The tutorials run, in their quick setting, and their notebooks are up to date."""

import runpy
from pathlib import Path

import jupytext
import matplotlib.pyplot as plt
import pytest

FOLDER = Path(__file__).parents[1] / "tutorials"
each_tutorial = pytest.mark.parametrize(
    "source", sorted(FOLDER.glob("[0-9]*.py")), ids=lambda path: path.stem
)


@each_tutorial
def test_tutorial_runs_and_draws(source, monkeypatch, tmp_path):
    shown = []
    monkeypatch.setenv("TUTORIALS_QUICK", "1")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.syspath_prepend(FOLDER)
    plt.switch_backend("agg")
    monkeypatch.setattr(plt, "show", lambda: (shown.append(plt.gca().has_data()), plt.close("all")))
    runpy.run_path(str(source), run_name="__main__")
    assert len(shown) > 1
    assert all(shown)


@each_tutorial
def test_notebook_is_its_source_with_pictures(source):
    script, notebook = (jupytext.read(source.with_suffix(suffix)).cells for suffix in (".py", ".ipynb"))
    assert [cell.source for cell in script] == [cell.source for cell in notebook]
    outputs = [output for cell in notebook for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert not any(output.get("name") == "stderr" for output in outputs)
