"""How strongly the label is confounded with the groups, judged from the table of counts."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.stats import binom, chi2_contingency

Verdict = Literal["none", "mild", "strong", "coincide"]
_CHANCE_LEVEL = 1e-3  # of the χ² and binomial tests: a customary strict level
# The share of the samples from which a gap in a group matters. It and the bounds below were chosen
# by judgement.
_LARGE_GROUP = 0.1
# Lower bounds on the group's rescaled balanced accuracy and on the share of the label's entropy.
_MILD, _STRONG, _COINCIDE = 0.1, 0.25, 0.9


@dataclass(frozen=True)
class Confounding:
    """A measure of what the group alone says of the label.

    Attributes:
        accuracy: balanced accuracy of predicting the label from the group.
        widespread: the confounding is more than a few gaps, yet can be separated.
        gaps: (groups, classes) marks cells under a twentieth of the expected count, beyond chance.
    """

    verdict: Verdict
    accuracy: float
    chance: float
    gaps: np.ndarray
    widespread: bool


def subject_table(
    groups: np.ndarray, y: np.ndarray, subjects: np.ndarray, shape: tuple[int, ...]
) -> np.ndarray:
    """Counts subjects as (groups, classes). One with samples in several cells is shared out."""
    _, subject, sizes = np.unique(subjects, return_inverse=True, return_counts=True)
    counts = np.zeros(shape)
    np.add.at(counts, (groups, y), 1 / sizes[subject])
    return counts.round(9)


def measure_confounding(counts: np.ndarray) -> Confounding:
    """Judges confounding from (groups, classes) `counts` of independent samples, or subjects."""
    table = counts[counts.sum(1) > 0][:, counts.sum(0) > 0]
    chance = 1 / table.shape[1]
    accuracy = float((table / table.sum(0)).max(1).sum() * chance)
    joint = table / table.sum()
    by_class = joint.sum(0)
    independent = joint.sum(1, keepdims=True) * by_class
    information = (joint * np.log(np.where(table > 0, joint / independent, 1))).sum()
    explained = float(information / max(1e-12, -(by_class * np.log(by_class)).sum()))
    sizes, overall = counts.sum(1, keepdims=True).round(6), counts.sum(0) / counts.sum()
    gaps = (counts < sizes * overall / 20) & (
        binom.cdf(np.ceil(counts), sizes // 1, overall) < _CHANCE_LEVEL
    )

    strength = max(explained, (accuracy - chance) / max(1e-12, 1 - chance))
    verdict: Verdict = "none"
    if min(table.shape) > 1 and chi2_contingency(table).pvalue < _CHANCE_LEVEL:
        # A few samples against the rule are enough to learn from; a stray one is not.
        against = table.sum() - table.max(1).sum()
        if explained >= _COINCIDE and against < max(5, 0.002 * table.sum()):
            verdict = "coincide"
        elif strength >= _MILD:
            verdict = "strong" if strength >= _STRONG else "mild"
    widespread = verdict in ("mild", "strong")
    # One class missing from a large group barely moves the averages, yet is a shortcut.
    if verdict == "none" and (gaps & (sizes >= _LARGE_GROUP * counts.sum())).any():
        verdict = "mild"
    return Confounding(verdict, accuracy, chance, gaps, widespread)


def has_scattered_exceptions(counts: np.ndarray) -> bool:
    """Tells whether most classes have samples outside their main group, falling as if at random.

    That is how a shortcut fails. The classes' own looks spill only into a group or two nearby.
    """
    counts = counts[:, counts.any(0)]
    others = np.arange(len(counts))[:, None] != counts.argmax(0)
    exceptions, sizes = counts * others, counts.sum(1, keepdims=True) * others
    expected = 1 - (1 - sizes / sizes.sum(0).clip(1)) ** exceptions.sum(0)  # of being non-empty
    return bool(exceptions.any(0).mean() > 0.5 and (exceptions > 0).sum() > 0.75 * expected.sum())


def representation(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gives each cell's count over that expected without confounding, and the expected count."""
    expected = counts.sum(1, keepdims=True) * counts.sum(0) / counts.sum()
    return counts / expected.clip(1e-9), expected


def worst_cell(counts: np.ndarray) -> tuple[int, int]:
    """Gives the group and the class whose count falls short by most, beyond chance."""
    share, expected = representation(counts)
    group, label = np.unravel_index(((share - 1) * expected**0.5).argmin(), counts.shape)
    return int(group), int(label)
