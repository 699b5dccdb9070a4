"""What was found about the data and the classifier, and what to do next, in plain words."""

from unbraid.core.errors import some_of
from unbraid.evaluation.audit import Audit, CrossTable
from unbraid.groups.confounding import representation, worst_cell
from unbraid.pipeline.photographs import BACKBONE
from unbraid.runs.assessment import Interval, SiteSignal
from unbraid.runs.run import Run


def audit_lines(audit: Audit) -> list[str]:
    """One finding: how well the site tells the label, and how well the data tells the site."""
    if audit.verdict == "unknown":
        return [
            "No verdict: these look like photographs, and without a backbone only their tone and "
            "edges could be checked. Those show no confounding, but a difference of camera, "
            "background or manner of drawing would not be seen."
        ]
    table, is_named = audit.leading, audit.leading is audit.by_style
    lines = [_confounding(table, "site" if is_named else "group")]
    if audit.of_ranges:
        lines.insert(
            0, f"The target is cut into {len(table.classes)} ranges, which serve as the label."
        )
    if audit.verdict in ("mild", "strong"):
        group, label = worst_cell(table.counts)
        even = representation(table.counts)[1][group, label]
        lines.append(
            f"The rarest combination is {table.classes[label]!r} in {table.groups[group]!r}: "
            f"{table.counts[group, label]:,} of the {table.counts[group].sum():,} samples counted "
            f"there, where an even spread would give {even:,.0f}."
        )
    elif is_named and audit.verdict == "none" and audit.by_group.confounding.verdict == "strong":
        lines.append(
            "Clustering finds other groups that do predict the label. Their examples show whether "
            "they are a nuisance that the sites do not name, or just kinds within each class."
        )
    if audit.signal:
        lines.append(_signal(audit.signal))
    elif audit.verdict == "none" and not audit.by_style:
        lines.append(f"That is no proof that there is none. {audit.modality.blind_spot}")
    return lines


def _confounding(table: CrossTable, what: str) -> str:
    found, count = table.confounding, len(table.groups)
    if count == 1:
        return "No confounding found, but no styles either: the samples form no separate clusters."
    among = f"the {count} sites" if what == "site" else f"{count} groups of similar style"
    lead = {
        "none": f"No confounding found: the classes spread much alike over {among}.",
        "mild": f"The label is mildly confounded with {among}.",
        "strong": f"The label is strongly confounded with {among}.",
        "coincide": f"The {what}s coincide with the classes, so nothing can be separated.",
    }[found.verdict]
    if found.verdict == "none" and found.accuracy - found.chance >= 0.25 * (1 - found.chance):
        lead = f"There are too few samples to tell whether the label is confounded with {among}."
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
    """What to expect when the combinations change, and then what that rests on."""
    if run.data.cuts or not (assessment := run.assessment):
        return []
    what = "site" if assessment.sites else "style"
    if not (found := assessment.forecast):
        return [
            f"No forecast can be made for new combinations of class and {what}, because "
            f"{assessment.no_forecast}. Accuracy there may be far below that on held-out samples."
        ]
    count = f"{found.samples:,} samples, each predicted by a model that had not trained on it"
    when, basis = {
        "rare": (
            f"If the combinations of class and {what} change",
            f"That was measured on each class's rarest combinations, with {count}.",
        ),
        "unseen": (
            f"On combinations of class and {what} that training never showed",
            "That comes from leaving some of training's own combinations out in turn. It tends to "
            "be too low, since each such test had fewer combinations to learn from.",
        ),
        "all": (
            f"On new samples from {what}s like these",
            f"No combination of class and {what} is clearly rare, so that was measured on {count}.",
        ),
    }[found.basis]
    if found.ours.value <= 1 / len(run.data.classes):
        basis += " That is no better than guessing, so do not rely on the model there."
    elif found.ours.low <= 1 / len(run.data.classes):
        basis += " The interval includes guessing, so this is only a rough guide."
    if not assessment.sites:
        basis += " It allows only for the styles that clustering found, and so may be too high."
    return [
        f"{when}, expect a balanced accuracy of {_about(found.ours)}. Plain logistic regression "
        f"gets {_about(found.plain)}, and guessing {1 / len(run.data.classes):.0%}.",
        basis,
    ]


def next_steps(audit: Audit, run: Run | None = None) -> list[str]:
    """After an audit, or after this run. Nothing is advised that the run already did."""
    table, steps = audit.leading, []
    debiasing = run.config.method.debiasing if run else None
    if audit.verdict == "unknown":
        steps.append(f'Use --backbone {BACKBONE}. It needs pip install ".[text]", and a download.')
    elif audit.verdict == "coincide":
        steps.append(
            "Each class has a style of its own. If that style is what defines the class, all is "
            "well. If it comes from a scanner, a site or a background, no method can tell the two "
            "apart: collect samples that show a class in another's style."
        )
    elif audit.verdict != "none":
        group, label = worst_cell(table.counts)
        where = some_of([table.groups[group]])
        steps.append(f"More samples of {table.classes[label]!r} in {where} would help most.")
        if not debiasing:
            how = ", and name the site with --site" * (table is audit.by_style)
            steps.append(f"Train with the default method{how}. It does not lean on the shortcut.")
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
        steps.append("If you know each sample's site, give it with --site: a column, or folders.")
    return steps
