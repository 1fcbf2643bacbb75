"""The example notebook runs, and shows tables and pictures."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]


@pytest.mark.slow
def test_the_tour_runs_and_shows_its_results(tmp_path, monkeypatch):
    nbformat, nbclient = pytest.importorskip("nbformat"), pytest.importorskip("nbclient")
    notebook = nbformat.read(ROOT / "examples/tour.ipynb", as_version=4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    cells[0].source = cells[0].source.replace("STEPS = 300", "STEPS = 10")
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    nbclient.execute(notebook, cwd=tmp_path)
    run, frame, model, pure, scores, table = (cell.outputs[-1]["data"] for cell in cells)
    assert run["text/html"].count("<td>finished</td>") == 4 and "<img" in run["text/html"]
    assert "orientation" in frame["text/html"]
    assert "Codes: floor_hue" in model["text/html"] and "<img" in model["text/html"]
    assert pure["text/plain"] == "((4, 6), (4, 8, 8, 3))"
    assert "<td>mig</td>" in scores["text/html"]
    assert "<td>random projection</td><td>2</td>" in table["text/html"]
    assert "<img" in table["text/html"]
