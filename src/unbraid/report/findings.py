"""What was found about the data and the classifier, and what to do next, in plain words."""

from unbraid.core.errors import some_of
from unbraid.groups.confounding import representation, worst_cell
from unbraid.groups.groups import MAY_BE_CONTENT
from unbraid.groups.shortcuts import MIN_PER_CLASS, MIN_PICTURES, MIN_SIDE
from unbraid.planning.photographs import BACKBONE
from unbraid.runs.run import Run
from unbraid.scoring.audit import Audit, CrossTable, Shortcut
from unbraid.sites.auditing.assessment import Interval, SiteSignal
from unbraid.sites.describing.balance import NOTABLE
from unbraid.sites.describing.overview import Overview
from unbraid.sites.describing.variables import SITE
from unbraid.sites.describing.variance import SHARED

_CHANCE_LEVEL = 0.01
_NAME_SITES = "If you know each sample's site, name it with --site."


def audit_lines(audit: Audit) -> list[str]:
    """Says in one finding how well the site tells the label, and the data tells the site."""
    more = balance_lines(audit.overview) if audit.overview else []
    if not audit.has_label:
        lines = ["No label is named, so there is no verdict on whether one is confounded."]
        if SITE in audit.variance:
            lines.append(f"The site alone explains {audit.variance[SITE][0]:.1%} of the variance.")
            if SHARED in audit.variance:
                shared = audit.variance[SHARED][0]
                lines.append(f"Another {shared:.1%} goes with several variables at once.")
        elif (count := len(audit.by_group.groups)) > 1:
            lines.append(f"The samples fall into {count} groups, which may be sites or real kinds.")
        return lines + ([_signal(audit.signal)] if audit.signal else []) + more
    if audit.verdict == "unknown" and not audit.modality.clusters_are_styles:
        return _without_sites(audit.by_group)
    if audit.verdict == "unknown":
        return _nothing_in_pictures(audit)
    table, is_named = audit.leading, audit.leading is audit.by_style
    if audit.shortcut and table is audit.shortcut.table:
        lines = [_shortcut(audit.shortcut)]
    else:
        lines = [_confounding(table, "site" if is_named else "group")]
        lines += [_shortcut(audit.shortcut)] if audit.shortcut else []
    if audit.of_ranges:
        count = len(table.classes)
        lines.insert(0, f"The target is cut into {count} ranges, which serve as the label.")
    if audit.verdict in ("mild", "strong"):
        group, label = worst_cell(units := table.units)
        lines.append(
            f"The largest shortfall is {table.classes[label]!r} in {table.groups[group]!r}: "
            f"{units[group, label]:,.0f} of the {units[group].sum():,.0f} {_unit(table)} counted "
            f"there, where an even spread would give {representation(units)[1][group, label]:,.0f}."
        )
    elif is_named and audit.verdict == "none" and audit.by_group.confounding.verdict == "strong":
        lines.append(
            "Clustering finds other groups that do predict the label. They may be a nuisance that "
            "the sites do not name, or real signal."
        )
    if not is_named:
        lines.append(
            "This rests on the pictures alone. If what sets them apart is what "
            "makes the class, such as its colour, it is no shortcut."
        )
    if audit.signal:
        lines.append(_signal(audit.signal))
    return lines + more


def balance_lines(overview: Overview) -> list[str]:
    """Names the covariates, and counts the columns' gaps, that go with the site."""
    lines = [
        f"The sites differ in {name!r}, and explain {one.share:.0%} of its variance."
        for name, one in overview.balances.items()
        if one.share > NOTABLE and one.p < _CHANCE_LEVEL
    ]
    if overview.gaps and (columns := overview.gaps.columns):
        lines.append(
            f"The gaps of {len(columns):,} column(s) go with the site, most of all those of "
            f"{some_of(columns[:3])}."
        )
    return lines


def _nothing_in_pictures(audit: Audit) -> list[str]:
    lines = [
        "No verdict: no site is named, and no shortcut was found. The search was for groups of "
        f"similar style, from {audit.modality.style_source}"
    ]
    if not audit.searched:
        lines[0] += (
            f". Looks and marks were not sought. That takes {MIN_PICTURES} pictures of {MIN_SIDE} "
            f"pixels a side, and {MIN_PER_CLASS} for each class."
        )
    else:
        lines[0] += (
            ", for two distinct looks in tone, colour, sharpness or grain, and for a mark at one "
            "place, that go with the label."
        )
    blind = " These look like photographs, which need a backbone for much else to be seen."
    return [*lines, audit.modality.blind_spot + blind * audit.half_blind]


def _shortcut(found: Shortcut) -> str:
    table, what = found.table, "The pictures come in two distinct looks, and the look"
    if box := found.box:
        down, across = (int(1.5 * (box[n] + box[n + 2])) for n in (0, 1))
        place = f"{('top', '', 'bottom')[down]} {('left', '', 'right')[across]}".strip()
        what = f"Some pictures have a mark at the {place or 'centre'}, and it"
    shares, have = table.counts[1] / table.counts.sum(0).clip(1), table.groups[1]
    most, least = (
        f"{shares[n]:.0%} of the class {table.classes[n]!r}"
        for n in (shares.argmax(), shares.argmin())
    )
    return (
        f"{what} goes with the label: {most} are {have!r}, against {least}. That alone predicts "
        f"the label with {table.confounding.accuracy:.0%} balanced accuracy, where guessing gives "
        f"{table.confounding.chance:.0%}."
    )


def _without_sites(clusters: CrossTable) -> list[str]:
    lines = [
        "No verdict: no site is named, and the data alone cannot tell a site from real signal."
    ]
    if (count := len(clusters.groups)) > 1:
        follow = "go with the label" if clusters.confounding.widespread else "occur in it"
        lines.append(
            f"{count} clusters {follow}. They may be sites, or kinds of sample that matter, so no "
            "verdict or forecast rests on them."
        )
    return lines


def _unit(table: CrossTable) -> str:
    return "samples" if table.subjects is None else "subjects"


def _confounding(table: CrossTable, what: str) -> str:
    found, count = table.confounding, len(table.groups)
    among = f"the {count} sites" if what == "site" else f"{count} groups of similar style"
    lead = {
        "none": f"No confounding with {among} was found: the classes spread alike over them.",
        "mild": f"The label is mildly confounded with {among}.",
        "strong": f"The label is strongly confounded with {among}.",
        "coincide": f"The {what}s coincide with the classes, so nothing can be separated.",
    }[found.verdict]
    if found.verdict == "none" and found.accuracy - found.chance >= 0.25 * (1 - found.chance):
        few = f"There are too few {_unit(table)}"
        lead = f"{few} to tell whether the label is confounded with {among}."
    return (
        f"{lead} The {what} alone predicts the label with {found.accuracy:.0%} balanced accuracy, "
        f"where guessing gives {found.chance:.0%}."
    )


def _signal(signal: SiteSignal) -> str:
    said = (
        f"Logistic regression reads the site from the data with {signal.accuracy:.0%} balanced "
        f"accuracy, where guessing gives {signal.chance:.0%}."
    )
    parts = ", ".join(f"{name} ({share:.0%})" for name, share in signal.parts.items())
    most = f" It shows most in {parts}, where each figure is the share that the site explains."
    return said + most * bool(parts)


def _about(accuracy: Interval) -> str:
    return f"{accuracy.value:.0%} (95% interval {accuracy.low:.0%} to {accuracy.high:.0%})"


def forecast_lines(run: Run) -> list[str]:
    """Says what to expect, with what was tested in the same sentence, and what that rests on."""
    if not (assessment := run.sites.assessment):
        return []
    sites, found = assessment.sites, assessment.forecast
    what, lines = "look" if found and found.of_looks else "site" if sites else "style", []
    if not sites:
        lines.append(
            "Nothing is known about other sites, scanners or sources: the data names only one, or "
            "none, so the model was tested on no other."
        )
    if run.data.cuts:
        return lines or ["The scores are for more samples from the training sites, and no others."]
    if found and found.basis != "all" and not (sites or run.modality.clusters_are_styles):
        outdated = "This run's forecast took clusters for sites. Train it again for a new one."
        return [*lines, outdated]
    if not found:
        none = f"No forecast can be made, because {assessment.no_forecast}."
        return [*lines, f"{none} Other data may score far below the held-out samples."]
    count = f"{found.samples:,} samples, each predicted by a model that had not trained on it"
    where = f"at the {len(sites.names)} training sites" if sites else "within the training data"
    when, basis = {
        "rare": (
            f"On the rarest combinations of class and {what} {where}",
            f"That was measured on {count}.",
        ),
        "unseen": (
            f"On combinations of class and {what} that were left out in turn, {where}",
            "That tends to be too low, since each such test had fewer combinations to learn from.",
        ),
        "all": (
            f"On more samples {where}" if sites else "On more samples just like the training data",
            f"That was measured on {count}.",
        ),
    }[found.basis]
    basis += " Commoner combinations usually do better." * (found.basis == "rare")
    if found.ours.high < 1 / len(run.data.classes):
        basis += " That is worse than guessing, so do not rely on the model there."
    elif found.ours.value <= 1 / len(run.data.classes):
        basis += " That is no better than guessing, so do not rely on the model there."
    elif found.ours.low <= 1 / len(run.data.classes):
        basis += " The interval includes guessing, so this is only a rough guide."
    return [
        *lines,
        f"{when}, expect a balanced accuracy of {_about(found.ours)}. Plain logistic regression "
        f"gets {_about(found.plain)}, and guessing {1 / len(run.data.classes):.0%}.",
        basis + " No other site was tested." * bool(sites),
    ]


def next_steps(audit: Audit, run: Run | None = None) -> list[str]:
    """Advises what to do after an audit, or after this run, but nothing that the run did."""
    table, steps = audit.leading, []
    debiasing = run.config.method.debiasing if run else None
    if not audit.has_label:
        step = "To take the site out, run unbraid harmonize." if audit.by_style else _NAME_SITES
        return ["If the samples have classes, name them with --label.", step]
    if audit.verdict == "unknown":
        if audit.half_blind:
            steps.append(f"Use --backbone {BACKBONE}. It needs a download.")
    elif audit.shortcut and table is audit.shortcut.table:
        steps.append(
            "Look at the two kinds of picture. Unless what sets them apart is what makes the "
            "class, a model will lean on it: crop or mask it, or name its source with --site."
        )
    elif audit.verdict == "coincide":
        steps.append(
            "Each class has a style of its own. If that style is what defines the class, all is "
            "well. If it comes from a scanner, a site or a background, no method can tell the two "
            "apart: collect samples that show a class in another's style."
        )
    elif audit.verdict != "none":
        group, label = worst_cell(table.units)
        where = some_of([table.groups[group]])
        steps.append(f"More samples of {table.classes[label]!r} in {where} would help most.")
        unguarded = audit.unguarded or (run and debiasing and not run.sites.debiased)
        if unguarded and table is not audit.by_style:
            return [f"{MAY_BE_CONTENT} If they are sites, name them with --site."]
        if not debiasing:
            how = ", and name the site with --site" * (table is audit.by_style)
            steps.append(f"Train with the default method{how}. It guards against the shortcut.")
        elif table is audit.by_style and debiasing.groups != "given":
            steps.append("Train with --site, so that the classifier does not lean on the site.")
        if table is not audit.by_style:
            steps.append(
                "Look at the examples of the groups. If what sets them apart is part of what makes "
                "the class, and no nuisance, use --method plain."
            )
    if audit.by_style:
        steps.append("To learn how it does at a new site, run unbraid validate.")
    else:
        steps.append(_NAME_SITES)
    return steps
