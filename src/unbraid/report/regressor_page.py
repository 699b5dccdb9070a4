"""The part of a run's report that shows how well it predicts a number."""

from typing import Any

from unbraid.figures import charts
from unbraid.report.pages import embedded
from unbraid.runs.run import Run
from unbraid.scoring.attribution import leading_parts
from unbraid.scoring.scores import Evaluation


def regressor_section(run: Run, found: Evaluation) -> dict[str, Any] | None:
    """The errors at each site, a chart, and for a table the columns that it leans on."""
    if found.numbers is None or found.dataset.targets is None:
        return None
    rows, name = found.dataset.rows, run.data.columns.get("target", "the target")
    sites = found.dataset.styles and found.dataset.styles[rows]
    chart = charts.predicted_and_true(found.numbers, found.dataset.targets[rows], sites, name)
    parts = leading_parts(run) if run.data.format.parts else []
    return {
        "name": name,
        "sites": found.by_site,
        "chart": embedded("svg+xml", chart),
        "parts": parts,
    }
