"""The page that shows a data set before and after harmonising."""

from pathlib import Path

from unbraid.core.errors import some_of
from unbraid.core.files import write_text
from unbraid.evaluation.harmonizing import Harmonized
from unbraid.evaluation.harmonizing_check import Check, Probe
from unbraid.figures import charts
from unbraid.report.pages import embedded, render

_LOST, _LEFT, _NOTABLE = 0.1, 0.75, 0.2


def write_harmonizing_page(found: Harmonized, path: Path) -> tuple[list[str], list[str]]:
    """Gives its findings and its warnings, in sentences."""
    check, known = Check.of(found), found.run.harmonization
    lines, warnings = _findings(found, check), [*(known.caveats if known else ()), *_doubts(check)]
    colourings = {"site": check.sites} | check.kept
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
        f"{what}{len(found.after):,} samples from {len(found.sites.present):,} site(s) were "
        f"moved to the style of {where}{how}."
    ]
    format_ = found.run.data.format
    if stay := sorted(set(format_.features) - set(format_.measured)):
        lines[0] += f" The categories and codes in {some_of(stay)} stay as they are."
    if check.site:
        before, after = _best(check)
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


def _best(check: Check) -> tuple[float, float]:
    return max(probe.before for probe in check.site), max(probe.after for probe in check.site)


def _kept(probe: Probe) -> str:
    if probe.chance is None:
        return f"R² for {probe.name} is {probe.before:.2f} before, and {probe.after:.2f} after."
    return (
        f"Balanced accuracy for {probe.name} is {probe.before:.0%} before, and {probe.after:.0%} "
        "after."
    )


def _doubts(check: Check) -> list[str]:
    doubts = []
    if check.site:
        before, after = _best(check)
        chance = check.site[0].chance or 0
        if after - chance > max(_LEFT * (before - chance), _NOTABLE):
            doubts.append(
                "Most of the site can still be told. It may show in what harmonising leaves alone, "
                "such as gaps, categories, the mix of classes, or a picture's fine grain."
            )
    return doubts + [
        f"Less of {probe.name} can be predicted after harmonising. Either the site was a shortcut "
        "to it, or it was taken out with the site. It is kept only if training had it as the "
        "label, the target or a --covariate."
        for probe in check.signal
        if probe.before - probe.after > _LOST
    ]
