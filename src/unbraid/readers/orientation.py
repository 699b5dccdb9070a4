"""Whether a table has its features in rows, as matrices of genes do."""

import re
from collections.abc import Collection
from itertools import islice

from unbraid.core.errors import UnbraidError, warn
from unbraid.data.cells import Cells, Numbers, words
from unbraid.data.table import InputSpec, Table
from unbraid.readers.columns.roles import LABEL_NAMES
from unbraid.readers.layout.headers import ROW_NAMES
from unbraid.readers.numbers import are_mostly_numbers
from unbraid.readers.read_options import ReadOptions
from unbraid.readers.rows import UNNAMED

_FEATURES_HEADING = re.compile(
    r"(?i)#?((ensembl|entrez|hugo|hgnc)?[\W_]?(gene|probe|probeset|transcript|otu|asv|cpg)s?|hugo"
    r"|ensembl)([\W_]?(id|name|symbol)s?)?|id_ref|ilmnid"
)
_FEATURE_NAME = re.compile(
    r"(?i)ENS[A-Z]*[GT]\d{6,}.*|\d+(_\w)?_at|ILMN_\d+|cg\d{8}|(gene|probe|otu|asv)[\W_]?\d+"
)
_SAMPLE_NAME = re.compile(
    r"(?i)(sample|patient|subject|donor|GSM|[SED]RR|TCGA)[\W_]?\d.*|[ACGT]{12}.*"
)
_WELL_KNOWN_GENES = frozenset(
    ("ACTB", "GAPDH", "TP53", "B2M", "MALAT1", "EGFR", "MYC", "A1BG", "A2M")
)
_LOOKED_AT = 50
_REMEDY = "Give the samples' labels with --sample-sheet FILE, or pass --samples-in columns"


def has_features_in_rows(table: Table, options: ReadOptions, expected: InputSpec | None) -> bool:
    """Tells by the user's word or a run's features whether rows are features. In doubt, it asks."""
    if table.is_matrix and options.samples_in == "columns":
        raise UnbraidError("AnnData always has its samples in rows. Leave --samples-in out.")
    if options.samples_in or table.is_matrix:
        return options.samples_in == "columns"
    if expected:
        features = set(expected.features)
        if not features or features.issubset(table.columns):
            return False
        if not (names := names_column(table, (), features)):
            return False
        in_rows = features.intersection(table.words(names))
        return len(in_rows) > len(features.intersection(table.columns))
    if not table.find(options.label or options.target or "", *LABEL_NAMES):
        _check_for_genes(table)
    return False


def names_column(
    table: Table, samples: Collection[str] = (), features: Collection[str] = ()
) -> str | None:
    """Finds the column that would name the features: the first of words, or else of numbered ids.

    One that has a run's `features` comes first, and otherwise the likes of BIOM's "#OTU ID".
    """
    others = [name for name in table.columns if name not in samples]
    ends = dict.fromkeys(others[:_LOOKED_AT] + others[-1:])
    found = [name for name in ends if not is_numeric(table.columns[name])][:1]
    for headed in list(filter(_FEATURES_HEADING.fullmatch, others[:2]))[:1]:
        found.insert(0 if headed.startswith("#") else 1, headed)
    found += [name for name in others[:1] if not found and _are_ids(table.columns[name])]
    known = set(features)
    return max(found, key=lambda name: len(known.intersection(table.words(name))), default=None)


def is_numeric(cells: Cells) -> bool:
    """Tells whether most of the first cells are numbers."""
    return isinstance(cells, Numbers) or are_mostly_numbers(cells[: 4 * _LOOKED_AT])


def _are_ids(cells: Cells) -> bool:
    spelled = words(cells)
    return all(map(str.isdecimal, spelled)) and len(set(spelled)) == len(spelled)


def _check_for_genes(table: Table) -> None:
    if (column := names_column(table)) is None:
        return
    others = [name for name in islice(table.columns, _LOOKED_AT) if name != column]
    names, numeric = table.words(column), sum(is_numeric(table.columns[name]) for name in others)
    if 2 * numeric <= len(others) or len(others) < 2 or 2 * len(set(names)) < len(names):
        return
    if is_numeric(names) and not all(map(str.isdecimal, names)):
        return
    few, genes = names[:_LOOKED_AT], _WELL_KNOWN_GENES.intersection(map(str.upper, names))
    seems = "This table seems to have a row for each feature and a column for each sample, since"
    if _FEATURES_HEADING.fullmatch(column):
        sign = f"its rows are named in {column!r}"
    elif 2 * sum(bool(_FEATURE_NAME.fullmatch(name)) for name in few) > len(few) or len(genes) > 1:
        sign = f"its rows are named {min(genes, default=few[0])!r} and the like"
    elif 2 * sum(bool(_SAMPLE_NAME.fullmatch(name)) for name in others) > len(others):
        sign = f"its columns are named {others[-1]!r} and the like"
        if is_numeric(names) or not (UNNAMED in column or column == ROW_NAMES):
            # A waveform has samples too.
            warn(f"{seems} {sign}. Its rows are taken for the samples. If they are not: {_REMEDY}.")
            return
    else:
        return
    raise UnbraidError(
        f"{seems} {sign}. {_REMEDY}. If the rows are the samples, pass --samples-in rows."
    )
