"""Telling ids, dates and prose from the other columns of a table."""

import re
from collections.abc import Sequence

from unbraid.readers.exporters import is_measured

_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uid|uuid|guid|mrn|accession)([\W_]?(no|nr|number))?|index|idx|unnamed: \d+"
    r"|(patient|subject|sample|record|case|customer|user|row)[\W_]?(id|no|nr|number))|.*[a-z]I[Dd]"
)
DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ]\d{2,4})([ T].*)?"
)


def is_id_name(name: str) -> bool:
    """Tells whether a column of this name numbers its rows or patients."""
    return bool(_ID_NAME.fullmatch(name)) and not is_measured(name)


def is_prose(cells: Sequence[str]) -> bool:
    """Tells whether most cells are several words long, and differ from each other."""
    filled = [cell for cell in cells[:2000] if cell]
    wordy = sum(
        len(cell.split()) >= 3 or len(cell.encode()) > 2.5 * len(cell) > 20 for cell in filled
    )
    dates = sum(bool(DATE.fullmatch(cell)) for cell in filled)
    return 2 * wordy > len(filled) > 2 * dates and len(set(filled)) > min(len(filled) / 3, 100)
