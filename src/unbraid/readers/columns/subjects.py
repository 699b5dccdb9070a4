"""Noticing a column that names each row's patient, where the user has not said so."""

import re
from collections.abc import Collection
from shlex import quote

import numpy as np

from unbraid.core.arguments import either
from unbraid.core.errors import UnbraidError, warn
from unbraid.data.cells import words
from unbraid.data.dataset import Categories
from unbraid.data.table import Table
from unbraid.readers.columns.column_types import is_id_name

_SUBJECT_NAME = re.compile(
    r"(?i)(patient|subject|subj|participant|person|donor|animal|mouse|speaker|pid|ptid)s?"
    r"([\W_]?(name|code|key))?"
)
_FRACTION = re.compile(r"-?\d*[.,]\d+").fullmatch
_MIN_SUBJECTS, _MIN_UNNAMED_SUBJECTS = 5, 20
_SEARCHED_ROWS, _SEARCHED_COLUMNS = 20_000, 200


def warn_of_subjects(
    table: Table, labels: Categories, known: Collection[str], features: Collection[str] = ()
) -> str:
    """Warns of a column that repeats, and is named like an id or keeps its label.

    It gives the warning, or stops if the column is among the `features`, which the user has not
    chosen one by one.
    """
    warning = ""
    y = labels.numbers[:_SEARCHED_ROWS]
    few = np.arange(0, len(y), 1 + len(y) // 100)
    searched = (n for n in table.columns if n in table.annotations or not table.is_matrix)
    for place, name in enumerate(searched):
        named = is_id_name(name) or bool(_SUBJECT_NAME.fullmatch(name))
        if name in known or not (named or place < _SEARCHED_COLUMNS):
            continue
        if any(map(_FRACTION, words(table.columns[name][:50]))):  # as in PyRadiomics' glcm_Id
            continue
        pairs = {
            pair
            for pair in zip(words(table.columns[name], few), y[few].tolist(), strict=True)
            if pair[0]
        }
        if not named and len(dict(pairs)) < len(pairs):  # a quick first look for a second label
            continue
        spelled = np.array([cell[:100] for cell in words(table.columns[name][:_SEARCHED_ROWS])])
        values, subject = np.unique(spelled[filled := spelled != ""], return_inverse=True)
        repeats = len(subject) - len(values)
        if named:
            least = 3 if _SUBJECT_NAME.match(name) else _MIN_SUBJECTS  # a few ids may be of sites
            likely = len(values) >= least and repeats >= 0.05 * len(subject)
        else:
            whole = not any(map(_FRACTION, values[:50]))
            one_label = len(set(zip(subject, y[filled], strict=True))) == len(values)
            many = len(values) >= _MIN_UNNAMED_SUBJECTS and repeats >= len(values)
            likely = whole and one_label and many
        if not likely:
            continue
        said = (
            f"The column {name!r} looks like a subject's id: {len(subject):,} rows share "
            f"{len(values):,} values. A subject on both sides of a split makes the scores too "
            f"good, so name it with {either(f'--subject {quote(name)}', 'subjects=')}."
        )
        if name in features:
            remedy = either(
                f"leave it out with --ignore {quote(name)}, or name all the features with --input",
                "drop it, or give an array",
            )
            raise UnbraidError(f"{said} If it names no subjects, {remedy}.")
        warning = warning or said
    if warning:
        warn(warning)
    return warning
