"""The files of Stata, SPSS and SAS, with their value labels."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from unbraid.core.errors import some_of, warn
from unbraid.data.cells import Cells
from unbraid.readers.binary_tables import readable, spelled

READERS = {
    ".dta": ("Stata", "read_dta"),
    ".sav": ("SPSS", "read_sav"),
    ".zsav": ("SPSS", "read_sav"),
    ".por": ("SPSS", "read_por"),
    ".sas7bdat": ("SAS", "read_sas7bdat"),
    ".xpt": ("SAS", "read_xport"),
}
_APART = 0.2  # of the range of the other values


def statistics_columns(path: Path, suffix: str) -> dict[str, Cells]:
    """Reads the columns of a Stata, SPSS or SAS file. A value declared missing is a gap."""
    import pyreadstat

    program, reader = READERS[suffix]
    with readable(path, f"{program} data"):
        frame, noted = getattr(pyreadstat, reader)(str(path))
        labels = noted.value_labels
        catalogs = path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")
        if program == "SAS" and (catalog := next(filter(Path.exists, catalogs), None)):
            labels = pyreadstat.read_sas7bcat(str(catalog))[1].value_labels
    return {
        str(name): _labelled(
            name, np.asarray(column), labels.get(noted.variable_to_label.get(name))
        )
        for name, column in frame.items()
    }


def _labelled(name: str, values: np.ndarray, labels: dict[Any, str] | None) -> Cells:
    """Makes categories of value labels, unless most values have none, as with a scale's ends."""
    is_number = values.dtype.kind in "iuf"
    present = {value for value in set(values.tolist()) if spelled(value)} if labels else set()
    if not (labels := {value: text for value, text in (labels or {}).items() if value in present}):
        return values if is_number else list(map(spelled, values))
    if 2 * len(labels) > len(present) or not all(isinstance(v, int | float) for v in present):
        uses = Counter(labels.values())
        names = {
            v: text if uses[text] == 1 else f"{text} ({spelled(v)})" for v, text in labels.items()
        }
        return [spelled(names.get(value, value)) for value in values.tolist()]
    low, high = min(others := present - labels.keys()), max(others)
    reach, values = max(1, _APART * (high - low)), values.astype(float)
    if codes := [v for v in labels if not low - reach <= v <= high + reach or v < 0 <= low]:
        warn(
            f"In the column {name!r}, {some_of(f'{v:g} ({labels[v]})' for v in codes)} lies apart "
            "from the values without a label, and counts as missing. If it is a measurement, "
            "remove its label."
        )
    return np.where(np.isin(values, codes), np.nan, values)
