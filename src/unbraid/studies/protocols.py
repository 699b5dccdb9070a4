"""Tests on what training never saw: a site, or as in the CLEAR paper all but k styles a class."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from unbraid.core.errors import UnbraidError, some_of, warn
from unbraid.core.grouping import contingency_table
from unbraid.core.seeds import at_most, stream
from unbraid.data.dataset import MISSING, Categories, Dataset, Part
from unbraid.planning.labels import usable_labels
from unbraid.splits.splits import split_rows, units_of
from unbraid.splits.splitters import MAX_HELD_OUT, StratifiedHoldOut

# The paper's 42,500 to train, 7,500 of seen combinations and 10,000 of unseen ones.
_UNSEEN_SHARE, _SEEN_SHARE = 1 / 6, 0.15


class Withheld(NamedTuple):
    """A data set with its parts set, and the (classes, styles) combinations that training shows."""

    dataset: Dataset
    seen: np.ndarray


def thinned(dataset: Dataset, max_per_class: int | None) -> Dataset:
    """Caps the samples of each class, with the same ones for every run, whatever its seed."""
    if not max_per_class or dataset.labels is None:
        return dataset
    rows, numbers = dataset.rows, dataset.labels.numbers[dataset.rows]
    kept = [at_most(rows[numbers == number], max_per_class) for number in np.unique(numbers)]
    return dataset.only(np.concatenate(kept))


def with_sites(dataset: Dataset, purpose: str = "validate") -> Dataset:
    """Leaves out samples that lack a label or a style."""
    dataset = usable_labels(dataset)
    if dataset.styles is None:
        raise UnbraidError(
            f"{purpose} needs a site or style for each sample, and {dataset.source} has none. Name "
            "its column with --site, or use <style>/<class>/<file> folders or a `style` array."
        )
    if lacking := int((dataset.styles.numbers[dataset.rows] == MISSING).sum()):
        warn(f"Left out {lacking:,} of the samples, which have no style.")
    styles = dataset.styles.matched_to(dataset.styles[dataset.rows].present)
    return usable_labels(replace(dataset, styles=styles).without(styles.numbers == MISSING))


def with_styles(dataset: Dataset) -> Dataset:
    """Leaves out samples as `with_sites` does, and warns of combinations that no sample shows."""
    dataset = with_sites(dataset, "--seen-styles")
    labels, styles = _columns(dataset)
    if empty := np.argwhere(~_available(dataset)).tolist():
        cells = some_of(f"{labels.names[c]} in {styles.names[s]}" for c, s in empty)
        warn(f"No sample shows {cells}. Such combinations are neither trained on nor tested.")
    return dataset


def check_k(dataset: Dataset, k: int) -> None:
    """Refuses a k that some class cannot show, or that leaves nothing unseen."""
    labels, styles = _columns(dataset)
    offered = _available(dataset).sum(1)
    if not 1 <= k < offered.max():
        remedy = f"Choose from 1 to {offered.max() - 1}" if offered.max() > 1 else "Add samples"
        raise UnbraidError(
            f"--seen-styles {k} is not possible: no class has more than {offered.max()} of the "
            f"{len(styles.names)} styles, and one must stay unseen. {remedy}, or leave the option "
            "out."
        )
    if len(short := np.flatnonzero(offered < k)):
        raise UnbraidError(
            f"The class {some_of(labels.names[n] for n in short)} has fewer than {k} styles. Lower "
            "--seen-styles, or leave it out with --exclude-class."
        )


def withhold(dataset: Dataset, k: int, split: int, rare_share: float = 0.0) -> Withheld:
    """Lets each class train in k styles, but for a `rare_share` of samples from its others."""
    rng, available = stream(split, "seen styles", k), _available(dataset)
    seen = (rng.random(available.shape) + ~available).argsort(1).argsort(1) < k
    arrange = _restyled if dataset.restyle else _filtered
    return Withheld(arrange(dataset, seen, rare_share, rng), seen)


def _columns(dataset: Dataset) -> tuple[Categories, Categories]:
    assert dataset.labels is not None and dataset.styles is not None
    return dataset.labels, dataset.styles


def _available(dataset: Dataset) -> np.ndarray:
    labels, styles = (column[dataset.rows] for column in _columns(dataset))
    shape = len(labels.names), len(styles.names)
    return contingency_table(labels.numbers, styles.numbers, shape) > 0


def _restyled(
    dataset: Dataset, seen: np.ndarray, rare_share: float, rng: np.random.Generator
) -> Dataset:
    """Draws each generated sample anew in a style that suits its part, so that none is lost."""
    assert dataset.restyle is not None
    labels, styles = _columns(dataset)
    place = rng.permutation(len(dataset)) / len(dataset)
    train = place >= _UNSEEN_SHARE + _SEEN_SHARE * (1 - _UNSEEN_SHARE)
    other = (place < _UNSEEN_SHARE) | (train & (rng.random(len(dataset)) < rare_share))
    allowed = seen[labels.numbers] != other[:, None]
    chosen = (rng.random(allowed.shape) + allowed).argmax(1)
    parts = np.where(train, Part.TRAIN, Part.TEST)
    styles = replace(styles, numbers=chosen)
    return replace(dataset, samples=dataset.restyle(chosen), styles=styles, parts=parts)


def _filtered(
    dataset: Dataset, seen: np.ndarray, rare_share: float, rng: np.random.Generator
) -> Dataset:
    """Picks each part's samples. Any split of the data's own still says which may train or test."""
    labels, styles = _columns(dataset)
    own = dataset.parts if dataset.parts is not None and len(set(dataset.parts)) > 1 else None
    own = _subject_parts(dataset, rng) if own is None else own
    train, seen_test, unseen_test = [], [], []
    for number in range(len(seen)):
        rows = rng.permutation(dataset.rows[labels.numbers[dataset.rows] == number])
        is_seen = seen[number, styles.numbers[rows]]
        usual, other = rows[is_seen], rows[~is_seen]
        if own is None:
            usual_tested, usual = np.split(usual, [int(_SEEN_SHARE * len(usual) + 0.5)])
            spare = other[: len(other) // 2]
        else:
            usual_tested, usual = usual[own[usual] != Part.TRAIN], usual[own[usual] == Part.TRAIN]
            spare, other = other[own[other] == Part.TRAIN], other[own[other] != Part.TRAIN]
        rare = spare[: round(len(usual) * rare_share / (1 - rare_share))]
        train += [*usual, *rare]
        seen_test += list(usual_tested)
        unseen_test += list(np.setdiff1d(other, rare))
    if not unseen_test:
        raise UnbraidError(
            "No test sample shows an unseen combination. Add some, or lower --seen-styles."
        )
    parts = np.full(len(dataset), MISSING)
    parts[train] = Part.TRAIN
    for tested in (seen_test, unseen_test):
        parts[at_most(np.array(tested, np.int64), MAX_HELD_OUT)] = Part.TEST
    return replace(dataset, parts=parts).without(parts == MISSING)


def _subject_parts(dataset: Dataset, rng: np.random.Generator) -> np.ndarray | None:
    """Keeps some subjects for the test alone, where a subject comes in several styles."""
    rows, styles = dataset.rows, _columns(dataset)[1].numbers
    units = units_of(dataset, rows)
    if not dataset.subjects or len(set(zip(units, styles[rows], strict=True))) == len(set(units)):
        return None
    held = split_rows(dataset, StratifiedHoldOut(_UNSEEN_SHARE, int(rng.integers(2**31)))).held_out
    return np.where(np.isin(np.arange(len(dataset)), held), Part.TEST, Part.TRAIN)


def without_site(dataset: Dataset, site: str) -> Dataset:
    """Makes one site the data's test part, and all other sites its training part."""
    styles = _columns(dataset)[1]
    tested = styles.numbers == styles.names.index(site)
    return replace(dataset, parts=np.where(tested, Part.TEST, Part.TRAIN))
