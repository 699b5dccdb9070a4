"""Reading a table as people save it. Every cell stays text, exactly as it was spelled."""

import _csv
import codecs
import csv
import gzip
import io
import json
import zlib
from collections import Counter
from pathlib import Path

from unbraid.core.errors import UnbraidError, log, some_of, suggestion
from unbraid.data.dataset import spelling

MOST_BYTES = 2 * 2**30
_DELIMITED = (".csv", ".tsv", ".txt")
_JSON_LINES = (".jsonl", ".ndjson")
_SEPARATORS = ",;\t|"
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
Table = dict[str, list[str]]
Rows = list[list[str]]


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_table(path: Path) -> bool:
    return path.is_file() and _suffix(path) in (*_DELIMITED, *_JSON_LINES)


def read_table(path: Path) -> Table:
    """Columns by name. Blank rows, and a title above the header, are passed over."""
    text = read_text(path)
    rows = _json_rows(text, path) if _suffix(path) in _JSON_LINES else _delimited_rows(text, path)
    return _columns(rows, path)


def column_named(table: Table, name: str) -> str:
    """The exact name, or the one column that differs from it only in letter case."""
    alike = [column for column in table if column.casefold() == name.strip().casefold()]
    if name not in table and len(alike) != 1:
        raise UnbraidError(f"The table has no column {name!r}. {suggestion(name, table)}")
    return name if name in table else alike[0]


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            packed = file.read(2) == b"\x1f\x8b"
        with gzip.open(path) if packed else path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
        if len(content) > MOST_BYTES:
            raise UnbraidError(f"{path} is past the limit of 2 GiB for a table. Give a part of it.")
        for mark, encoding in _BYTE_ORDER_MARKS:
            if content.startswith(mark):
                return content.decode(encoding)
        if 4 * content[:200].count(0) > len(content[:200]):
            return content.decode("utf-16-be" if content[0] == 0 else "utf-16-le")
        try:
            return content.decode("utf-8-sig")
        except UnicodeDecodeError:
            log.info(f"{path.name} is not UTF-8. Reading it as Windows-1252")
            return content.decode("cp1252")
    except (OSError, EOFError, UnicodeDecodeError, zlib.error) as error:
        raise UnbraidError(f"Cannot read {path} ({error}). Save it again as UTF-8 text.") from error


def _json_rows(text: str, path: Path) -> Rows:
    records = []
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        try:
            record = json.loads(line) if line.strip() else {}
        except ValueError:
            record = None
        if not isinstance(record, dict):
            raise UnbraidError(f"Line {number} of {path} is not a JSON object. Mend or remove it.")
        records.append(record)
    names = list(dict.fromkeys(name for record in records for name in record))
    return [names, *([spelling(record.get(name)) for name in names] for record in records)]


def _delimited_rows(text: str, path: Path) -> Rows:
    text = text.rstrip("\x1a")  # the end-of-file mark of old Windows programs
    if text[:4].lower() == "sep=" and text[4:5] in _SEPARATORS:  # a hint that Excel understands
        separator, text = text[4], text[5:]
    else:
        separator = max(_SEPARATORS, key=lambda candidate: _regularity(text[:65536], candidate))
    reader = _reader(text, separator, strict=True)
    try:
        return list(reader)
    except csv.Error as error:
        raise UnbraidError(
            f"Cannot read line {reader.line_num} of {path} ({error}). Check its quotation marks."
        ) from error


def _reader(text: str, separator: str, strict: bool = False) -> "_csv.Reader":
    return csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=strict
    )


def _regularity(text: str, separator: str) -> tuple[int, int]:
    """How many rows have the commonest width above one, and that width."""
    widths = Counter(len(row) for row in _reader(text, separator))
    width, count = max(widths.items(), key=lambda item: item[::-1], default=(0, 0))
    return (count, width) if width > 1 else (0, 0)


def _columns(rows: Rows, path: Path) -> Table:
    rows = [[cell.strip() for cell in row] for row in rows]
    rows = [row for row in rows if any(row)]
    filled = [sum(map(bool, row)) for row in rows]
    if len(rows) < 2:
        raise UnbraidError(f"{path} has no rows below a header. Give a row for each sample.")
    usual = Counter(filled).most_common(1)[0][0]
    # A header may lack a name for the row numbers, but a title fills fewer cells still.
    start = next(
        n for n, count in enumerate(filled) if count + (usual > 2 and not rows[n][0]) >= usual
    )
    if start:
        log.info(f"Passed over {start} rows above the header of {path.name}")
    header, body = rows[start], [row for row in rows[start + 1 :] if row != rows[start]]
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        raise UnbraidError(f"{path} has two columns named {some_of(repeated)}. Rename one.")
    for row in body:
        if any(row[len(header) :]):
            raise UnbraidError(
                f"In {path}, the row that starts {some_of(row, 3)} has more cells than the header. "
                "Put quotation marks around cells that hold the separator."
            )
    return {
        name: [row[place] if place < len(row) else "" for row in body]
        for place, name in enumerate(header)
        if name
    }
