"""The audit's page, and its findings as data."""

from pathlib import Path
from typing import Any

from unbraid.core.files import write_json, write_text
from unbraid.evaluation.audit import Audit, CrossTable
from unbraid.report.pages import render
from unbraid.report.wording import confounding_verdict


def audit_lines(audit: Audit) -> list[str]:
    """The verdict on the groups that were found, then that on the user's own styles."""
    lines = [confounding_verdict(audit.by_group.confounding, len(audit.by_group.groups))]
    if audit.by_style:
        named = confounding_verdict(audit.by_style.confounding, len(audit.by_style.groups), "style")
        lines.append(f"By your own styles: {named[0].lower()}{named[1:]}")
    return lines


def write_audit(audit: Audit, source: str, folder: Path) -> Path:
    """Writes audit.json and audit.html, and gives the path of the page."""
    lines, name = audit_lines(audit), Path(source).name
    page = render("audit.html", audit=audit, lines=lines, source=name, samples=True)
    findings = {"groups": _as_data(audit.by_group)}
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
    }
