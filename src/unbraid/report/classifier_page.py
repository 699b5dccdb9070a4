"""The part of a run's report that shows how its classifier does on the held-out samples."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from unbraid.core.grouping import contingency_table
from unbraid.data.dataset import MISSING
from unbraid.figures import charts
from unbraid.report.pages import embedded
from unbraid.report.samples import varied_rows
from unbraid.runs.run import Run
from unbraid.scoring.attribution import leading_parts
from unbraid.scoring.scores import Evaluation

_MISTAKES, _MARKED = 8, 12
_MAX_CLASSES, _MAX_SITES = 30, 40
_TELLING_CELL = 5  # with fewer samples, a cell is the worst by chance


def classifier_section(run: Run, found: Evaluation, samples: bool) -> dict[str, Any] | None:
    """Gives the classifier's section. Without `samples` it holds no picture, row, text or id."""
    y, guesses, shares = found.labels, found.guesses, found.probabilities
    if y is None or guesses is None or shares is None:
        return None
    names, rows = run.data.classes, found.dataset.rows
    section: dict[str, Any] = dict.fromkeys(("confusion", "chart", "mistakes", "parts", "regions"))
    section |= {"classes": _per_class(names, y, guesses), "cells": _cells(run, found, y, guesses)}
    if len(names) <= _MAX_CLASSES:
        section["confusion"] = contingency_table(y, guesses, (len(names),) * 2).tolist()
    if len(set(y)) > 1:
        section["chart"] = embedded("svg+xml", charts.roc_and_calibration(shares, y, names))
    wrong = np.flatnonzero(guesses != y)
    wrong = wrong[np.argsort(-shares[wrong].max(1), kind="stable")[:_MISTAKES]]
    if samples and len(wrong):
        shown: Sequence[Any] = (
            found.inputs.show(rows[wrong]) if found.inputs else [None] * len(wrong)
        )
        ids = found.dataset.ids_of(rows[wrong])
        section["mistakes"] = [
            (sample, name, names[y[place]], names[guesses[place]], shares[place].max())
            for sample, name, place in zip(shown, ids, wrong, strict=True)
        ]
    if run.data.format.parts:
        section["parts"] = leading_parts(run)
    elif samples and found.inputs and len(run.data.format.shape) == 3:
        from unbraid.codes.saliency import marked_pictures

        x = found.inputs.take(varied_rows(found.dataset, _MARKED))
        section["regions"] = marked_pictures(run.codes, x)
    return section


def _per_class(names: tuple[str, ...], y: np.ndarray, guesses: np.ndarray) -> list[tuple[Any, ...]]:
    """Gives each class's name, samples scored, recall and precision."""
    rows = []
    for number, name in enumerate(names):
        true, guessed = (guesses == y)[y == number], (guesses == y)[guesses == number]
        recall, precision = (float(hits.mean()) if len(hits) else None for hits in (true, guessed))
        rows.append((name, len(true), recall, precision))
    return rows


def _cells(run: Run, found: Evaluation, y: np.ndarray, guesses: np.ndarray) -> Any:
    """Counts hits and samples by class and site or, without sites, by class and found group."""
    if found.dataset.styles and found.styles is not None and (found.styles != MISSING).any():
        what, names, members = "site", found.dataset.styles.names, found.styles
    elif found.inputs and run.sites.groups and len(run.sites.groups.names) > 1:
        parts = map(run.sites.groups.assign, found.inputs.chunks(found.dataset.rows))
        what, names, members = "group", run.sites.groups.names, np.concatenate(list(parts))
    else:
        return None
    shape, known = (len(names), len(run.data.classes)), members != MISSING
    sizes, hits = (
        contingency_table(members[rows], y[rows], shape) for rows in (known, known & (guesses == y))
    )
    telling = sizes >= min(_TELLING_CELL, sizes.max())
    worst = np.unravel_index(np.where(telling, hits / sizes.clip(1), 2).argmin(), shape)
    shown = np.flatnonzero(sizes.any(1))[: _MAX_SITES * (shape[1] <= _MAX_CLASSES)]
    return {"what": what, "names": names, "rows": shown, "worst": worst, "hits": hits, "of": sizes}
