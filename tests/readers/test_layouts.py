"""What stands around a table's samples, and the options that settle it."""

import csv
import re
import warnings

import openpyxl
import pytest
from made_up import patients

from unbraid import UnbraidError, UnbraidWarning
from unbraid.readers.read_options import ReadOptions
from unbraid.readers.tables import table_blocks

HEADER = "name,dose,weight,label\n"
BODY = "".join(f"P{n},{n}.5,{60 + n},{'ab'[n % 2]}\n" for n in range(12))
NAMES = [f"P{n}" for n in range(12)]


@pytest.fixture
def read(tmp_path):
    """The columns of a file with this content, and the warnings."""

    def columns(content, **options):
        path = tmp_path / "a.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        with warnings.catch_warnings(record=True, action="always") as said:
            found = next(table_blocks(path, True, ["text"], ReadOptions(**options))).columns
        assert all(warning.category is UnbraidWarning for warning in said)
        return found, " ".join(str(warning.message) for warning in said)

    return columns


@pytest.mark.parametrize(
    ("first", "options", "kept", "told"),
    [
        (",mg,kg,", {}, False, "row of units.*--skip-rows 0"),
        ("text,mg,kg,class", {}, False, "row of units"),
        ("Ann,pending,pending,a", {}, True, "kept as a sample"),
        ("P99,pending,pending,", {}, True, "kept as a sample"),
        (",mg,kg,", {"skip_rows": 0}, True, "^$"),
    ],
)
def test_units_are_passed_over_and_a_pending_sample_is_kept(read, first, options, kept, told):
    columns, said = read(f"{HEADER}{first}\n{BODY}", **options)
    assert columns["name"] == first.split(",")[:kept] + NAMES
    assert re.search(told, said)


@pytest.mark.parametrize(
    ("last", "options", "kept", "told"),
    [
        ("Total,72,786,", {}, False, "--skip-footer 0"),
        ("Sum:,72.0,,", {}, False, "holds the sums"),
        ("Total,72,65.5,12", {}, False, "holds the sums"),
        ("Total,6,65.5,a", {}, True, "--skip-footer 1"),
        ("Total,3.5,70,a", {}, True, "--skip-footer 1"),
        ("Sum,72,70,", {}, True, "--skip-footer 1"),
        ("Total,3.5,70,a", {"skip_footer": 1}, False, ""),
        ("Total,72,786,", {"skip_footer": 0}, True, ""),
    ],
)
def test_a_last_row_is_dropped_only_for_holding_the_sums(read, last, options, kept, told):
    columns, said = read(f"{HEADER}{BODY}{last}\n\n", **options)
    assert columns["name"] == NAMES + last.split(",")[:kept]
    assert told in said if told else not said


@pytest.mark.parametrize("footer", ["Total,72,786,\n\nSource: UCI\n", "Exported by the ward,,,\n"])
def test_what_may_be_a_footer_is_kept_and_named(read, footer):
    columns, said = read(HEADER + BODY + footer)
    assert len(columns["name"]) > 12 and "--skip-footer" in said
    assert read(HEADER + BODY + footer, skip_footer=footer.count("\n")) == read(HEADER + BODY)


def test_sums_with_decimal_commas_and_thousands(read):
    body = "".join(f"P{n};0,125;1.000,5\n" for n in range(2000))
    assert len(read(f"name;a;b\n{body}Total;250;2.001.000\n")[0]["a"]) == 2000


def test_a_row_like_the_header_is_dropped_only_among_several_columns(read):
    assert read("text\ngood\ntext\nbad\n") == ({"text": ["good", "text", "bad"]}, "")
    columns, said = read(HEADER + BODY + HEADER + BODY)
    assert columns["name"] == NAMES * 2 and "1 row(s) of a.csv that repeat its header" in said


def test_titles_are_said_and_flags_beat_the_search(read):
    columns, said = read("Ward 3\n\n" + HEADER + BODY)
    assert columns["name"] == NAMES and "'Ward 3'" in said and "--skip-rows" in said
    wrapped = f'a,b,c,d,e\n"open\n\n{HEADER}{BODY}\nSource: x,y,z,1,2,3\n"open\n\n'
    assert read(wrapped, skip_rows=3, skip_footer=3) == (columns, "")
    assert list(read("5.1,3.5\n1,2\n", skip_rows=0)[0]) == ["5.1", "3.5"]
    with pytest.raises(UnbraidError, match="Lower --skip-rows"):
        read(HEADER + BODY, skip_rows=20)


@pytest.mark.parametrize(
    ("written", "sep"), [(":", ":"), ("\t", "tab"), ("\t", "\\t"), ("  ", " ")]
)
def test_a_named_separator(read, written, sep):
    assert read((HEADER + BODY).replace(",", written), sep=sep) == read(HEADER + BODY)


def test_a_workbook_takes_the_rows_to_skip_and_no_separator(tmp_path):
    book = openpyxl.Workbook()
    for row in [["x", "y", "z"], ["a", "b"], [1, 2], ["Checked", 1]]:
        book.active.append(row)
    book.save(path := tmp_path / "a.xlsx")
    reading = ReadOptions(skip_rows=1, skip_footer=1)
    assert next(table_blocks(path, options=reading)).columns == {"a": ["1"], "b": ["2"]}
    with pytest.raises(UnbraidError, match="--sep cannot apply"):
        next(table_blocks(path, options=ReadOptions(sep=";")))


def test_other_code_pages_are_named_and_never_garbled_in_silence(read):
    text = "город;диагноз\n" + "Москва;здоров\nКазань;болен\n" * 20
    with pytest.raises(UnbraidError, match="--encoding"):
        read(text.encode("cp1251"))
    columns, said = read(text.encode("cp1251"), encoding="cp1251")
    assert (columns["диагноз"][:2], said) == (["здоров", "болен"], "")
    assert "--encoding" in read("miasto;stan\nGdańsk;zdrów\nOpole;chory\n".encode("cp1250"))[1]
    with pytest.raises(UnbraidError, match="name its encoding"):
        read(text.encode("cp1251"), encoding="utf-8")


@pytest.mark.parametrize("cell", ["−{}", "{} €", "نعم", "α", "✓"])
@pytest.mark.parametrize("count", [1, 2, 5, 20, 300])
def test_utf_8_that_is_rich_in_signs_is_utf_8(read, cell, count):
    cells = [cell.format(n * 37 % 101) for n in range(count)]
    columns, said = read("a|b|label\n" + "".join(f"{c}|{c}|sick\n" for c in cells))
    assert (columns["a"], said) == (cells, "")


@pytest.mark.parametrize(
    ("late", "message"),
    [('"a,1,2,b\n"c,3,4,a\n', "quotation"), ("a,1,2,b" + ",c" * 9 + "\n", "has more cells")],
)
def test_a_late_fault_loses_no_row_in_silence(read, late, message):
    with pytest.raises(UnbraidError, match=message):
        read(HEADER + BODY * 100 + late + BODY)


def test_separators_may_trail_a_late_row(read):
    late = "P1,1,2,a" + "," * 30 + "\n" + "," * 90 + "\n"
    assert read(HEADER + BODY * 100 + late + BODY)[0]["name"] == [*NAMES * 100, "P1", *NAMES]


def test_a_long_cell_is_read_and_the_limit_of_csv_is_left_alone(read):
    before = csv.field_size_limit()
    assert len(read(f'text,label\n"{"so " * 10**5}",a\n')[0]["text"][0]) == 3 * 10**5 - 1
    assert csv.field_size_limit() == before < 3 * 10**5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sep": ";;"}, "one character"),
        ({"decimal": "x"}, "'.' or ','"),
        ({"encoding": "u9"}, "u9"),
    ],
)
def test_a_wrong_option(options, message):
    with pytest.raises(UnbraidError, match=message):
        ReadOptions(**options)


def test_every_command_that_reads_a_table_takes_the_options(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    table = patients(40).replace({"sick": "болен"})
    table.to_csv("clean.csv", index=False)
    text = "a:b\n" + table.to_csv(index=False, sep=":", decimal=",") + "End:1\n"
    (tmp_path / "odd.csv").write_bytes(text.encode("cp1251"))
    odd = ["--sep", ":", "--decimal", ",", "--encoding", "cp1251"]
    odd += ["--skip-rows", 1, "--skip-footer", 1]
    cli("train", "odd.csv", "--out", "run", *odd)
    for line in (
        "predict run {0} --out {0}-p.csv",
        "encode run {0} --out {0}-e.csv",
        "swap run {0} {0} --out {0}-s.csv",
        "interpolate run {0} {0} --along style --out {0}-i.csv",
        "audit {0} --out {0}-audit",
    ):
        cli(*line.format("clean.csv").split())
        cli(*line.format("odd.csv").split(), *odd)
    for ending in ("p.csv", "e.csv", "s.csv", "i.csv", "audit/audit.json"):
        clean, twin = (tmp_path / f"{name}.csv-{ending}" for name in ("clean", "odd"))
        assert clean.read_bytes() == twin.read_bytes()
    assert cli("evaluate", "run", "odd.csv", *odd).out == cli("evaluate", "run", "clean.csv").out
    cli("compare", "odd.csv", "--methods", "plain", "--seeds", 1, "--out", "s", *odd)
    assert "cannot apply" in cli("audit", "demo-digits", "--out", "a", "--sep", ";", status=2).err
