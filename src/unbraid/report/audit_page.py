"""The audit's page, and its findings as data."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from unbraid._version import __version__
from unbraid.core.files import write_json, write_text
from unbraid.data.dataset import Dataset
from unbraid.figures.harmonizing_charts import principal_components
from unbraid.report.findings import audit_lines, next_steps
from unbraid.report.pages import embedded, render
from unbraid.runs.provenance import provenance
from unbraid.scoring.audit import Audit, CrossTable


def write_audit(
    audit: Audit, dataset: Dataset, settings: Mapping[str, Any], command: str, folder: Path
) -> Path:
    """Writes audit.json and audit.html, and gives the path of the page."""
    said = {"lines": audit_lines(audit), "steps": next_steps(audit), "warnings": audit.warnings}
    maps = audit.overview and audit.overview.maps and principal_components(audit.overview)
    settings = {
        key: Path(str(value)).name if Path(str(value)).is_absolute() else value
        for key, value in settings.items()
    }
    shown = {
        "source": Path(dataset.source).name,
        "maps": maps and embedded("svg+xml", maps),
        "provenance": provenance(command, dataset.columns, settings, _methods(audit)),
    }
    page = render("audit.html", audit=audit, samples=True, **said, **shown)
    findings: dict[str, Any] = {"verdict": audit.verdict, "groups": _as_data(audit.by_group)}
    if not audit.modality.clusters_are_styles or audit.by_group.confounding.verdict == "none":
        findings["groups"]["verdict"] = "unknown"
    if audit.warnings:
        findings["warnings"] = audit.warnings
    if audit.signal:
        findings["site_signal"] = audit.signal.model_dump()
    if found := audit.shortcut:
        findings["shortcut"] = _as_data(found.table) | {"box": found.box}
    if audit.by_style:
        findings["styles"] = _as_data(audit.by_style)
    findings["variance"] = {name: float(share[0]) for name, share in audit.variance.items()}
    write_json(folder / "audit.json", findings)
    write_text(folder / "audit.html", page)
    return folder / "audit.html"


def _methods(audit: Audit) -> str:
    table, what = audit.leading, "site" if audit.leading is audit.by_style else "group"
    units = "samples" if table.subjects is None else "subjects"
    said = [f"{table.counts.sum():,} samples were audited with unbraid {__version__}."]
    if audit.has_label:
        said.append(
            f"Confounding was measured as the balanced accuracy with which the {what} alone "
            f"predicts the label, and tested by Pearson's χ² on the counts of {units}."
        )
    if audit.signal:
        said.append("The site was predicted from the data by cross-validated logistic regression.")
    if audit.variance:
        said.append(
            "A variable's share of the variance is what it adds to a linear model of the others, "
            "less what chance would add, over all standardised features."
        )
    return " ".join(said)


def _as_data(table: CrossTable) -> dict[str, Any]:
    confounding, has_label = table.confounding, len(table.classes) > 1
    return {
        "verdict": confounding.verdict if has_label else "unknown",
        "balanced_accuracy": confounding.accuracy if has_label else None,
        "chance": confounding.chance if has_label else None,
        "names": table.groups,
        "classes": table.classes,
        "counts": table.counts.tolist(),
    } | ({} if table.subjects is None else {"subjects": table.subjects.tolist()})
