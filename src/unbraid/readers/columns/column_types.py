"""Telling ids, bookkeeping, dates and prose from the other columns of a table."""

import re
from collections.abc import Collection, Sequence

from unbraid.readers.rows import plain_heading

_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uid|uuid|guid|mrn|accession)([\W_]?(no|nr|number))?|index|idx|unnamed: \d+"
    r"|(patient|subject|sample|record|case|customer|user|row)[\W_]?(id|no|nr|number))|.*[a-z]I[Dd]"
)
# What CellProfiler, REDCap and Qualtrics write beside the measurements and the answers.
_BOOKKEEPING = re.compile(r"(\w+_)?(Metadata_.*|(?i:(image|object)_?number))|(metadata|redcap)_.+")
_OF_CELLPROFILER = re.compile(
    r"(\w+_)?((?i:metadata_.*|table_?number)|Group_(Index|Number|Length)|Parent_[A-Z]\w*"
    r"|(FileName|PathName|URL|MD5Digest|ExecutionTime|ModuleError)_.+"
    r"|Location_(Center|\w+Intensity)_[XYZ].*|AreaShape_(Center|BoundingBoxM\w+)_[XYZ])"
)
_OF_QUALTRICS = re.compile(
    r"(?i)(Start|End|Recorded)Date|Status|IPAddress|Progress|Durationinseconds|Finished"
    r"|Recipient.+|External(Data)?Reference|Location(Latitude|Longitude)|DistributionChannel"
    r"|UserLanguage|Q(Recaptcha|RelevantID|Total|Ballot|Unanswered|Straightlining).*"
)
_QUALTRICS_MARKS = frozenset(
    (
        "responseid",
        "startdate",
        "progress",
        "durationinseconds",
        "recordeddate",
        "distributionchannel",
    )
)

DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ]\d{2,4})([ T].*)?"
)


def is_id_name(name: str) -> bool:
    """Whether a column of this name numbers its rows or patients."""
    return bool(_ID_NAME.fullmatch(name))


def bookkeeping_among(names: Collection[str]) -> set[str]:
    """The columns that record how the data was gathered, and say nothing of the samples."""
    # Elsewhere a name such as URL_length or Status is a feature.
    patterns = [_BOOKKEEPING, _OF_CELLPROFILER] * any(map(_BOOKKEEPING.fullmatch, names))
    found = {name for name in names if any(pattern.fullmatch(name) for pattern in patterns)}
    plain = {name: plain_heading(name) for name in names}
    if sum(name in _QUALTRICS_MARKS for name in plain.values()) > 1 + ("ResponseId" not in names):
        found.update(name for name in names if _OF_QUALTRICS.fullmatch(plain[name]))
    return found


def is_prose(cells: Sequence[str]) -> bool:
    """Whether most cells are several words long, and differ from each other."""
    filled = [cell for cell in cells[:2000] if cell]
    wordy = sum(
        len(cell.split()) >= 3 or len(cell.encode()) > 2.5 * len(cell) > 20 for cell in filled
    )
    dates = sum(bool(DATE.fullmatch(cell)) for cell in filled)
    return 2 * wordy > len(filled) > 2 * dates and len(set(filled)) > min(len(filled) / 3, 100)
