"""The audit's page, and its findings as data."""

from pathlib import Path
from typing import Any

from unbraid.core.files import write_json, write_text
from unbraid.report.findings import audit_lines, next_steps
from unbraid.report.pages import render
from unbraid.scoring.audit import Audit, CrossTable


def write_audit(audit: Audit, source: str, folder: Path) -> Path:
    """Writes audit.json and audit.html, and gives the path of the page."""
    said = {"lines": audit_lines(audit), "steps": next_steps(audit), "warnings": audit.warnings}
    page = render("audit.html", audit=audit, source=Path(source).name, samples=True, **said)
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
    write_json(folder / "audit.json", findings)
    write_text(folder / "audit.html", page)
    return folder / "audit.html"


def _as_data(table: CrossTable) -> dict[str, Any]:
    confounding = table.confounding
    return {
        "verdict": confounding.verdict,
        "balanced_accuracy": confounding.accuracy,
        "chance": confounding.chance,
        "names": table.groups,
        "classes": table.classes,
        "counts": table.counts.tolist(),
    } | ({} if table.subjects is None else {"subjects": table.subjects.tolist()})
