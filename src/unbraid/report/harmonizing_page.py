"""The page that shows a data set before and after harmonising."""

from pathlib import Path

from unbraid.core.files import write_text
from unbraid.evaluation.harmonizing import Harmonized
from unbraid.evaluation.harmonizing_check import Check, Probe
from unbraid.figures import charts
from unbraid.report.pages import embedded, render

_LOST = 0.1


def write_harmonizing_page(found: Harmonized, path: Path) -> tuple[list[str], list[str]]:
    """Gives its findings and its warnings, in sentences."""
    check, known = Check.of(found), found.run.harmonization
    lines, warnings = _findings(found, check), [*(known.caveats if known else ()), *_doubts(check)]
    colourings = {"site": check.sites} | ({"class": check.labels} if check.labels else {})
    chart = check.maps and embedded("svg+xml", charts.before_and_after(check.maps, colourings))
    said = {"lines": lines, "warnings": warnings, "source": Path(found.dataset.source).name}
    write_text(path, render("harmonizing.html", check=check, chart=chart, **said))
    return lines, warnings


def _findings(found: Harmonized, check: Check) -> list[str]:
    what = f"{len(found.run.data.format.measured):,} columns of " * bool(
        found.run.data.format.measured
    )
    where = "the average site" if found.to is None else repr(found.to)
    how = ", by ComBat" * (found.way == "combat")
    lines = [
        f"{what}{len(found.after):,} samples from {len(found.sites.present):,} site(s) now have "
        f"the style of {where}{how}."
    ]
    if check.site:
        before, after = (max(getattr(p, when) for p in check.site) for when in ("before", "after"))
        lines.append(
            f"The better of two probes tells the site with {before:.0%} balanced accuracy before, "
            f"and {after:.0%} after. Guessing gives {check.site[0].chance:.0%}."
        )
        lines.append(
            f"That is on {check.rows:,} samples that the run was not fitted to."
            if check.fresh
            else "The run was fitted to these samples, so new ones will show more of their site."
        )
    return lines + [_kept(probe) for probe in check.signal]


def _kept(probe: Probe) -> str:
    if probe.chance is None:
        return f"R² for {probe.name} is {probe.before:.2f} before, and {probe.after:.2f} after."
    return (
        f"Balanced accuracy for {probe.name} is {probe.before:.0%} before, and {probe.after:.0%} "
        "after."
    )


def _doubts(check: Check) -> list[str]:
    return [
        f"Less of {probe.name} can be predicted after harmonising. Either the site was a shortcut "
        "to it, or it was taken out with the site. It is kept only if training had it as the "
        "label, the target or a --covariate."
        for probe in check.signal
        if probe.before - probe.after > _LOST
    ]
