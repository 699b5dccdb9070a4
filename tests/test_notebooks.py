"""The manual's notebooks run in Jupyter's own kernel."""

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[1] / "docs" / "notebooks"


def outputs_of(name, replacements=()):
    """Runs a notebook, whose cells must show the kinds of output that it has stored."""
    stored, notebook = (nbformat.read(FOLDER / name, 4) for _ in range(2))
    for old, new in replacements:
        assert any(old in cell.source for cell in notebook.cells)
        for cell in notebook.cells:
            cell.source = cell.source.replace(old, new)
    NotebookClient(notebook).execute()
    old, new = (
        [
            out
            for cell in one.cells
            for out in cell.get("outputs", ())
            if "\r" not in out.get("text", "")
        ]
        for one in (stored, notebook)
    )
    assert [kind_of(one) for one in new] == [kind_of(one) for one in old]
    return new


def kind_of(output):
    return output.get("name") or sorted(output.data.keys() - {"text/plain"})


def test_auditing_and_mending():
    found, mended, scores = outputs_of("audit-and-mend.ipynb")
    assert "leans on &#x27;scanner&#x27;" in found.data["text/html"]
    assert "<img" in found.data["text/html"] and "<table" in mended.data["text/html"]
    before, after = map(float, scores.text.split()[1::2])
    assert before < 0.8 and after == pytest.approx(0.95, abs=0.06)


def test_swapping_and_interpolating():
    outputs = outputs_of("swap-and-interpolate.ipynb", [("steps=3000", "steps=5")])
    assert sum("image/png" in one.get("data", ()) for one in outputs) == 4
