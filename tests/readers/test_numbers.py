import csv
import json
import warnings
from decimal import Decimal

import numpy as np
import openpyxl
import pandas
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from unbraid import UnbraidError, UnbraidWarning
from unbraid.readers import tables
from unbraid.readers.decimal_marks import NumberReader
from unbraid.readers.frames import of_frame
from unbraid.readers.read_options import ReadOptions

NAN = np.nan


def column(cells, separator="", decimal=None, **others):
    reader = NumberReader(separator, decimal)
    reader.learn({"a": cells, **others})
    return reader.read("a", cells)


def numbers_in(path, whole=True, **options):
    blocks = [
        {name: block.numbers.read(name, cells) for name, cells in block.columns.items()}
        for block in tables.table_blocks(path, whole, options=ReadOptions(**options))
    ]
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["0,125"], [0.125]),
        (["0,5-", "2", "1-2", "2-"], [-0.5, 2, NAN, NAN]),
        (["010,000.50"], [10000.5]),
        (["-0,125", "2,250", "012,500"], [-0.125, 2.25, 12.5]),
        (["0.125", "2.250"], [0.125, 2.25]),
        (["1,234", "2,5"], [1.234, 2.5]),
        (["1,234", "2.5"], [1234, 2.5]),
        (["1.234", "1.234.567"], [1234, 1234567]),
        (["1,234", "12,34,567"], [1234, 1234567]),
        (["1.234", "7", "8."], [1.234, 7, 8]),
        (["1234,567", "1,250", ",5", "1,5E-3"], [1234.567, 1.25, 0.5, 0.0015]),
        (["1\u202f234,5 €", "−3", "(4)", "12%", "1'000", "1e-3"], [1234.5, -3, -4, 12, 1000, 1e-3]),
        (["$32,199", "<0.5", "TRUE", "５．２", "١٢"], [32199, 0.5, 1, 5.2, 12]),
        (["1_2", "12 kg", "n/a", "1 2", "1,2,3", "1\n2"], [NAN] * 6),
    ],
)
def test_numbers(cells, values):
    np.testing.assert_array_equal(column(cells), values)


def test_a_leading_zero_is_no_group_of_thousands(tmp_path):
    (tmp_path / "a.csv").write_text("a;b\n0,125;x\n")
    assert numbers_in(tmp_path / "a.csv")["a"].tolist() == [0.125]


@pytest.mark.parametrize("place", [0, 2500])
def test_one_cell_does_not_overrule_its_column(place):
    cells, values = ["2,125", "0,5"] * 1250, [2.125, 0.5] * 1250
    cells.insert(place, "1.5")
    values.insert(place, NAN)
    with pytest.warns(UnbraidWarning, match="'1.5', though its decimal mark is a comma"):
        np.testing.assert_array_equal(column(cells), values)


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["1.5"] + ["2,125"] * 50, {}, "2,125 may mean 2125 or 2.125, since 1.5.*--decimal"),
        (["1,5"] + ["2.125"] * 50, {}, "2.125 may mean 2125 or 2.125, since 1,5"),
        (["1.5", "2,125"], {"separator": ";"}, "may mean"),
        (["1.5", "2,125"], {"b": ["0,5", "7,25"]}, "may mean"),
        (["1,234", "2.345"], {"separator": ";"}, "may mean"),
        (["1.5", "2,5", "3,5"], {}, "'1.5', with a decimal point, beside.*--decimal"),
        (["1.5", "2.5"], {"decimal": ","}, "but --decimal is ','"),
    ],
)
def test_a_column_in_doubt_is_refused(cells, options, message):
    with pytest.raises(UnbraidError, match=message):
        column(cells, **options)


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        (["1,250"], {"separator": ";"}, [1.25]),
        (["1,250"], {"separator": ";", "decimal": "."}, [1250]),
        (["1.250"], {"decimal": ","}, [1250]),
        (["1.250"], {"separator": ";", "b": ["0,5"]}, [1250]),
        (["1,250"], {"separator": ",", "b": ["0.5"]}, [1250]),
        (["1.048"], {"separator": ",", "b": ["1,2"]}, [1.048]),
        (["1,250"], {"separator": ";", "note": ["see", "chapter", "1.2"]}, [1.25]),
        (["1,250"] * 50 + ["1,000.5"], {}, [1250] * 50 + [1000.5]),
        (["a", "b", "c", "1,5", "2.5"], {}, [NAN] * 4 + [2.5]),
    ],
)
def test_what_settles_the_mark(cells, options, values):
    with warnings.catch_warnings(action="error"):
        np.testing.assert_array_equal(column(cells, **options), values)


def test_a_decimal_point_between_semicolons_is_said():
    with pytest.warns(UnbraidWarning, match="--decimal"):
        assert column(["1.250"], ";") == 1.25
    with pytest.warns(UnbraidWarning, match="1,250 is read as 1250"):
        assert column(["1,250"], ";", b=["0.5"]) == 1250


def test_a_slip_elsewhere_never_makes_thousands_in_silence():
    assert column(["1.100"], "\t", b=["2,5"] + ["7"] * 30) == 1.1
    with pytest.warns(UnbraidWarning, match="1.100 is read as 1100.*--decimal '.'"):
        assert column(["1.100"], "\t", b=["0,1", "1,2"]) == 1100


@pytest.mark.parametrize(
    ("cell", "separator", "trained", "value"),
    [("1.100", ",", ",", 1.1), ("1,100", ";", ".", 1.1), ("1.100", ";", ",", 1100)],
)
def test_trainings_mark_yields_to_the_new_files_separator(cell, separator, trained, value):
    assert NumberReader(separator).read("a", [cell], trained) == value


def test_a_later_block_cannot_change_the_mark(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "_BLOCK_CELLS", 1)
    (tmp_path / "a.tsv").write_text("a\tb\n" + "1.250\tx\n" * 100 + "2,5\ty\n")
    with pytest.raises(UnbraidError, match="--decimal"):
        numbers_in(tmp_path / "a.tsv", whole=False)
    assert numbers_in(tmp_path / "a.tsv", whole=False, decimal=",")["a"][-2:].tolist() == [
        1250,
        2.5,
    ]


def test_numbers_that_are_stored_as_numbers_have_no_mark(tmp_path):
    rows = [{"a": 1.234, "b": "0,5"}, {"a": "2,5", "b": "1,5"}]
    (tmp_path / "a.json").write_text(json.dumps(rows))
    book = openpyxl.Workbook()
    for row in [["a", "b"], *(list(row.values()) for row in rows)]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    for name in ("a.json", "a.xlsx"):
        assert numbers_in(tmp_path / name)["a"].tolist() == [1.234, 2.5]
    assert of_frame(pandas.DataFrame(rows)).numbers("a").tolist() == [1.234, 2.5]


MARKS = st.sampled_from([".", ",", ".,", ",.", ", ", ",\u202f", ".'"])  # decimal, then thousands
ORNAMENTS = st.sampled_from(["{}", "{} €", "{}%", "<{}"])


@st.composite
def columns(draw, length):
    """Exact numbers, with up to nine decimals, and how Python spells them."""
    decimals, size = draw(st.sampled_from([3, 3, *range(10)])), draw(st.integers(1, 12))
    digits = draw(st.lists(st.integers(-(10**size), 10**size), min_size=length, max_size=length))
    values = [Decimal(n).scaleb(-decimals) for n in digits]
    return [value.normalize() for value in values] if draw(st.booleans()) else values


@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.integers(1, 12).flatmap(lambda length: st.lists(columns(length), min_size=1, max_size=3)),
    MARKS,
    ORNAMENTS,
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
@example([[Decimal("0.125"), Decimal("2.250")]], ",", "{}", ";", "utf-8")
def test_any_table_in_any_spelling_reads_back(tmp_path, values, marks, ornament, sep, encoding):
    spelling = str.maketrans({".": marks[0], ",": marks[1:]})
    cells = [[ornament.format(f"{v:,f}".translate(spelling)) for v in part] for part in values]
    with (path := tmp_path / "a.csv").open("w", encoding=encoding, newline="") as file:
        names = [f"dose {n}" for n in range(len(values))]
        rows = zip(*cells, ["x"] * len(cells[0]), strict=True)
        csv.writer(file, delimiter=sep).writerows([[*names, "label"], *rows])

    def assert_read_back(**options):
        found = numbers_in(path, **options)
        np.testing.assert_array_equal([found[name] for name in names], np.array(values, float))

    assert_read_back(decimal=marks[0])
    # With the other mark, 1,234 and 1.234 spell other numbers. Nothing else does.
    if not any(could_be_misread(part, marks) for part in values):
        assert_read_back()


def could_be_misread(values, marks):
    def is_ambiguous(value):
        decimals = max(0, -value.as_tuple().exponent)
        grouped = marks[1:] in (".", ",") and not decimals and 1000 <= abs(value) < 10**6
        return grouped or (decimals == 3 and 1 <= abs(value) < 1000)

    showing = [v for v in values if v.as_tuple().exponent < 0 and not is_ambiguous(v)]
    thousands = [v for v in values if is_ambiguous(v) and abs(v) >= 1000]
    return bool(thousands) or (any(map(is_ambiguous, values)) and not showing)
