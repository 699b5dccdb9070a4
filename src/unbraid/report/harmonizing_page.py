"""The page that shows a data set before and after harmonising."""

from pathlib import Path

import numpy as np

from unbraid.core.errors import some_of
from unbraid.core.files import write_text
from unbraid.data.dataset import Categories
from unbraid.figures import harmonizing_charts as charts
from unbraid.report.findings import balance_lines
from unbraid.report.pages import embedded, render
from unbraid.runs.harmonizing import Embedding, Harmonized
from unbraid.runs.provenance import harmonizing_provenance
from unbraid.scoring.audit import CrossTable
from unbraid.scoring.harmonized_result import Result
from unbraid.scoring.harmonizing_check import Check, Probe
from unbraid.sites.describing.variables import SITE
from unbraid.sites.harmonizing.columns.kinds import KINDS
from unbraid.sites.harmonizing.findings import MEANINGS, kinds_line, value_caveats

_LOST, _LEFT, _NOTABLE = 0.1, 0.75, 0.2


def write_harmonizing_page(
    found: Harmonized, embedding: Embedding | None, command: str, path: Path
) -> tuple[list[str], list[str]]:
    """Writes the page, and gives its findings and its warnings in sentences."""
    check, known, columns = Check.of(found), found.known, found.run.data.format.measured
    lines, warnings = _findings(found, check), [*known.caveats, *_doubts(check, not columns)]
    steps, kinds = list(known.findings if found.method == "default" else ()), known.model.kinds
    warnings += known.doubts if found.method == "default" and (columns or known.knows_kinds) else ()
    if columns:
        warnings += value_caveats(found.before, found.sites, kinds, columns)
    if columns and found.method == "default":
        steps.insert(0, kinds_line(kinds, columns))
    each = ((kind, np.array(columns)[kinds.names == kind].tolist()) for kind in KINDS if columns)
    taken = [(kind, MEANINGS[kind], names) for kind, names in each if names and steps]
    left_in = ["The drift with the run order is left in some or all rows."] * found.keeps_drift
    said = {"lines": lines, "method": steps, "kinds": taken, "warnings": warnings + left_in}
    result = Result.of(found, embedding)
    overview, effects = result.overview, result.effects
    shown = {
        "source": Path(found.dataset.source).name,
        "table": _classes_by_site(found),
        "balance": balance_lines(overview),
        "maps": overview.maps and embedded("svg+xml", charts.principal_components(overview)),
        "effects": effects and embedded("svg+xml", charts.effect_sizes(effects)),
        "provenance": harmonizing_provenance(found, command),
    }
    write_text(path, render("harmonizing.html", check=check, result=result, **said, **shown))
    return [lines[0], *steps, *lines[1:]], warnings


def _classes_by_site(found: Harmonized) -> CrossTable:
    sites, classes = (set(names) for names in zip(*found.counts, strict=True))
    rows = [name for name in found.known.sites if name in sites]
    columns = [*Categories.of(classes).names, *classes & {""}]
    counts = np.array([[found.counts[site, name] for name in columns] for site in rows])
    named = (name or ("no label" if len(columns) > 1 else "samples") for name in columns)
    return CrossTable(tuple(name or "new data" for name in rows), tuple(named), counts, [])


def _findings(found: Harmonized, check: Check) -> list[str]:
    format_ = found.run.data.format
    is_changed = found.known.model.kinds.names != "unchanged"
    changed = np.array(format_.measured)[is_changed] if format_.measured else ()
    what = f"{len(changed):,} columns of " * bool(format_.measured)
    where = "the average site" if found.to is None else repr(found.to)
    how = ", by ComBat" * (found.method == "combat")
    lines = [
        f"{what}{found.counts.total():,} samples from {len(dict(found.counts.keys())):,} site(s) "
        f"were made like those of {where}{how}."
    ]
    if format_.measured and (stay := sorted(set(format_.features) - set(changed))):
        lines[0] += f" The column(s) {some_of(stay)} stay as they are."
    if check.site or check.signal:
        fit = "the run was not fitted to"
        if check.refitted:
            fit = "a fit to the other half has not seen"
        lines.append(f"The scores are from {check.rows:,} samples that {fit}.")
    lines += [_kept(probe) for probe in check.signal]
    if check.replicates:
        first, second = check.replicates
        lines.append(
            f"Of {first.subjects:,} subjects, {first.found:.0%} are nearest to themselves at "
            f"another site before, and {second.found:.0%} after."
        )
    if check.site and SITE in check.variance:
        (before, after), shares = _best(check), check.variance[SITE]
        lines.append(
            f"Beyond any label and covariates, the site explains {shares[0]:.1%} of the "
            f"variance before, and {shares[1]:.1%} after. The better of two probes tells "
            f"it with {before:.0%} balanced accuracy before, "
            f"and {after:.0%} after. Guessing gives {check.site[0].chance:.0%}."
        )
    return lines


def _best(check: Check) -> tuple[float, float]:
    return max(probe.before for probe in check.site), max(probe.after for probe in check.site)


def _kept(probe: Probe) -> str:
    if probe.chance is None:
        return f"R² for {probe.name} is {probe.before:.2f} before, and {probe.after:.2f} after."
    return (
        f"Balanced accuracy for {probe.name} is {probe.before:.0%} before, and {probe.after:.0%} "
        "after."
    )


def _doubts(check: Check, of_pictures: bool) -> list[str]:
    doubts = []
    if check.site and SITE in check.variance:
        before, after = _best(check)
        chance = check.site[0].chance or 0
        # A probe also reads the mere error of shifts that rest on few rows, which does no harm.
        stays = (
            check.variance[SITE][1] > check.variance[SITE][0] / 2
            or check.site[-1].after > check.site[0].after + _NOTABLE
        )
        if after - before > _LOST and after - chance > _NOTABLE:
            doubts.append(
                "The site is easier to tell than before. That happens where columns follow from "
                "each other and are corrected singly. Keep the site in your statistical model, "
                "and do not train a classifier on the result if its label goes with the site."
            )
        elif stays and after - chance > max(_LEFT * (before - chance), _NOTABLE):
            places = "a picture's fine grain" if of_pictures else "zeros, gaps or categories"
            doubts.append(
                "Most of the site can still be told. It may show in what harmonising leaves alone, "
                f"such as the mix of classes, or {places}. Keep the site in your statistical model."
            )
    return doubts + [
        f"Less of {probe.name} can be predicted after harmonising. Either the site was a shortcut "
        "to it, or it was taken out with the site. Training must have it as the label, the target "
        "or a --covariate, and it must vary within the sites."
        for probe in check.signal
        if probe.before - probe.after > _LOST
    ]
