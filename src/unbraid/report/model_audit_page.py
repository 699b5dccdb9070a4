"""The audit of a model: its findings in sentences, as a page and as data."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

from unbraid._version import __version__
from unbraid.core.errors import some_of
from unbraid.core.files import write_json, write_text
from unbraid.report.pages import render
from unbraid.runs.provenance import provenance
from unbraid.sites.leaning.auditing import LEVEL, Finding, ModelAudit
from unbraid.sites.leaning.cells import POOLED, Cell, worst_of
from unbraid.sites.leaning.slices import WHOLE, Slice

_NEAR_CHANCE = 1.2


def model_audit_lines(audit: ModelAudit) -> Iterator[str]:
    """Says what the model leans on, and what could not be told."""
    truth = "label" if audit.classes else "true value"
    if audit.slices is not None:
        yield from (_failure(audit, one) for one in audit.slices)
        if not audit.slices:
            yield "No slice was found on which the model does clearly worse than on the rest."
    leaning = [one for one in audit.findings if one.verdict == "leans"]
    if not leaning and len(audit.named("cannot tell")) < len(audit.findings):
        yield "The model was not shown to lean on any suspect."
    for one in leaning:
        yield (
            f"The model leans on {one.name!r}, which explains {one.effect:.0%} of the variance "
            f"that the {truth} leaves in its predictions. {_worst(one)}"
        )
    if len(leaning) > 1:
        yield "Each is judged singly, so a weaker one may only go with a stronger one."
    for one in (one for one in audit.findings if one.verdict == "depends"):
        how = "little, or in another way for each class" if audit.classes else "only a little"
        yield (
            f"The predictions depend on {one.name!r} ({one.effect:.1%} of their remaining "
            f"variance), but it moves them {how}, unlike a shortcut. {_worst(one)}"
        )
    if names := audit.named("not shown"):
        yield f"No dependence on {some_of(names)} shows beyond chance."
    if names := audit.named("cannot tell"):
        yield (
            f"Nothing can be told of {some_of(names)}: too few samples or subjects differ in that "
            f"and have the same {truth}. Add some that do."
        )
    yield from _flip_lines(audit)
    who = f" of {audit.subjects:,} subjects" * (audit.subjects < audit.samples)
    score = "balanced accuracy" if audit.classes else "mean absolute error"
    value = f"{audit.score:.1%}" if audit.classes else f"{audit.score:.3g}"
    yield f"Over all {audit.samples:,} samples{who}, its {score} is {value}. {audit.note}".strip()
    if audit.classes and audit.score == 1:
        yield "It makes no mistake. If it trained on these samples, audit others."
    elif audit.classes and not leaning and audit.score < _NEAR_CHANCE / len(audit.classes):
        yield "That is little better than guessing. Check that X is prepared as in training."


def _flip_lines(audit: ModelAudit) -> Iterator[str]:
    if not audit.flips:
        return
    form = ".0%" if audit.classes else ".3g"
    each = ", ".join(f"{one.changed:{form}} with {one.change}" for one in audit.flips)
    if audit.classes:
        yield f"Of the pictures whose style was changed, these got another class: {each}."
    else:
        yield f"When the pictures' style was changed, their number moved on average by {each}."


def refit_lines(
    before: Mapping[str, list[Cell]], after: Mapping[str, list[Cell]], still: list[str]
) -> Iterator[str]:
    """Says what a new head gains in each suspect's cells, and what it `still` leans on."""
    yield f"The head was refitted against {some_of(before)}, and scored by cross-validation."
    gains = []
    for name in before:
        both = before[name], after[name]
        old, new = map(worst_of, both)
        score, form, sign = ("accuracy", ".0%", 1) if old.label else ("error", ".3g", -1)
        even = [fmean(cell.score for cell in cells) for cells in both]
        whole = [fmean([c.score for c in cells], [c.samples for c in cells]) for cells in both]
        gains += [sign * (new.score - old.score), sign * (even[1] - even[0])]
        yield (
            f"Before, it did worst {_at(old)}. Now it does worst {_at(new)}. With all cells of "
            f"{name!r} counting alike, its {score} goes from {even[0]:{form}} to {even[1]:{form}}."
        )
    yield f"On the samples as they come, it goes from {whole[0]:{form}} to {whole[1]:{form}}."
    if any(cell.level == POOLED for cells in after.values() for cell in cells):
        yield "A class's cells of under ten samples count as one. The worst of them may do worse."
    if max(gains[:2]) <= 0:
        yield "That is no gain, so keep the model, or audit more samples."
    elif min(gains[:2]) <= 0:
        yield "That is no clear gain. Use this head only if the answers must not follow that."
    if still:
        yield f"It still leans on {some_of(still)}, which a linear head cannot take out."


def _failure(audit: ModelAudit, one: Slice) -> str:
    kind = f" of the class {one.label!r}" * bool(one.label)
    which = f"samples{kind} ({one.rule})" if one.rule else f"similar samples{kind}"
    if audit.classes:
        scores = f"it is right on {one.score:.0%}, against {one.rest:.0%}"
    else:
        scores = f"its mean error is {one.score:.3g}, against {one.rest:.3g}"
    if one.rule == WHOLE:
        return f"The model fails most on the class {one.label!r}: {scores} on the others."
    others = "the rest of that class" if one.label else "the rest"
    return f"The model does worse on {len(one.rows):,} {which}: {scores} on {others}."


def _worst(finding: Finding) -> str:
    return f"It does worst {_at(finding.worst)}."


def _at(cell: Cell) -> str:
    form = ".0%" if cell.label else ".3g"
    score = f"{cell.score:{form}} ({cell.low:{form}} to {cell.high:{form}})"
    if cell.label:
        return f"on the class {cell.label!r} at {cell.level!r}, with {score} right"
    return f"at {cell.level!r}, with a mean error of {score}"


def write_model_audit(
    audit: ModelAudit, source: str, columns: Mapping[str, str], command: str, folder: Path
) -> Path:
    """Writes audit.json and audit.html, and gives the path of the page."""
    moved = "subjects" if audit.subjects < audit.samples else "samples"
    tested = (
        f"Each suspect's main effect was tested by permuting the predictions among {moved} with "
        f"the same truth. The p-values were adjusted by Holm's method, and judged at {LEVEL:g}. "
        "The effect is the adjusted partial R², and the shift is twice Cohen's f."
        if audit.findings
        else "Slices were cut by k-means and by a table's columns, and their failures were judged "
        f"by Fisher's test on the {moved}, at {LEVEL:g} with Bonferroni's correction."
    )
    methods = f"{audit.samples:,} predictions were audited with unbraid {__version__}. {tested}"
    model = f"the model in {Path(source).name}" if source else "the model"
    shown = {"lines": [*model_audit_lines(audit)], "model": model}
    record = provenance(command, columns, {}, methods)
    page = render("model_audit.html", audit=audit, provenance=record, **shown)
    each = {one.name: _as_data(one) for one in audit.findings}
    score = {"balanced_accuracy" if audit.classes else "mae": audit.score}
    slices = [one._replace(rows=one.rows.tolist())._asdict() for one in audit.slices or ()]
    found: dict[str, Any] = {"leans_on": audit.named("leans"), "suspects": each, "slices": slices}
    found["flips"] = [
        _finite(dict(zip(one._fields[:-2], one, strict=False))) | {"rows": one.rows.tolist()}
        for one in audit.flips
    ]
    write_json(folder / "audit.json", found | score)
    write_text(folder / "audit.html", page)
    return folder / "audit.html"


def _finite(values: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: None if isinstance(value, float) and not math.isfinite(value) else value
        for key, value in values.items()
    }


def _as_data(finding: Finding) -> dict[str, Any]:
    cells = [_finite(cell._asdict()) for cell in finding.cells]
    test = _finite({key: getattr(finding, key) for key in ("verdict", "effect", "shift", "p")})
    return test | {"worst": _finite(finding.worst._asdict()), "cells": cells}
