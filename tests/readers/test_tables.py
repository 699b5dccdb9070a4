import csv
import gzip
import io

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from made_up import write_pictures

from unbraid import UnbraidError
from unbraid.readers.read_options import ReadOptions
from unbraid.readers.tables import table_blocks
from unbraid.sources.opening import open_data

CLEAN = "path,label\na.png,007\né.png,NA\nc.png,\nd.png,x\n"


def read_table(path):
    return next(table_blocks(path, whole=True)).columns


EXPECTED = {"path": ["a.png", "é.png", "c.png", "d.png"], "label": ["007", "NA", "", "x"]}


@pytest.mark.parametrize(
    "content",
    [
        *(
            CLEAN.encode(encoding)
            for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252")
        ),
        *(CLEAN.replace(",", separator).encode() for separator in (";", "\t", "|", ", ")),
        *(CLEAN.replace("\n", ending).encode() for ending in ("\r\n", "\r", "\n\n", ",,\n")),
        ("My pictures,\n,\n" + CLEAN).encode(),
        ("sep=;\n" + CLEAN.replace(",", ";")).encode(),
        gzip.compress(CLEAN.encode(), mtime=0),
    ],
)
def test_a_table_as_people_save_it(tmp_path, content):
    (tmp_path / "a.csv").write_bytes(content)
    assert read_table(tmp_path / "a.csv") == EXPECTED


def test_a_stray_nul_and_old_line_ends(tmp_path):
    (tmp_path / "a.csv").write_bytes(b"one,two\na\0b,c\n")
    (tmp_path / "a.jsonl").write_bytes(b'{"one": 1}\r{"one": 2}\r')
    assert read_table(tmp_path / "a.csv") == {"one": ["a\0b"], "two": ["c"]}
    assert read_table(tmp_path / "a.jsonl") == {"one": ["1", "2"]}


cells = st.text('ab1,;|"\né ', min_size=1, max_size=6).map(lambda text: f"<{text}>")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(cells, cells), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_what_the_csv_module_writes_is_read_back(tmp_path, rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("one", "two"), *rows])
    (tmp_path / "a.csv").write_bytes(text.getvalue().encode())
    assert list(zip(*read_table(tmp_path / "a.csv").values(), strict=True)) == rows


def test_a_listing_with_labels_and_styles(tmp_path):
    write_pictures(tmp_path, ["p/b.png", "p/a.png"])
    (tmp_path / "a.jsonl").write_text(
        '{"file": "p\\\\b.png", "kind": 3, "site": "x"}\n{"file": "./p/a.png", "kind": 10}\n'
    )
    dataset = open_data(tmp_path / "a.jsonl", ReadOptions(label="Kind", style="site"))
    assert dataset.ids == ["p/b.png", "p/a.png"]
    assert (dataset.labels.spelled().tolist(), dataset.styles.spelled().tolist()) == (
        ["3", "10"],
        ["x", ""],
    )


def test_two_paths_a_row_are_pairs(tmp_path):
    (tmp_path / "a.csv").write_text("before,after,k\na.png,b.png,1\nb.png,c.png,2\n")
    dataset = open_data(tmp_path / "a.csv")
    assert [[dataset.ids[row] for row in pair] for pair in dataset.pairs.rows] == [
        ["a.png", "b.png"],
        ["b.png", "c.png"],
    ]
    assert dataset.pairs.changes.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("text", "label", "message"),
    [
        (CLEAN, "lable", "Did you mean 'label'"),
        ("path,label\n", None, "no rows"),
        ("a.png,b.png\nc.png,d.png\n", None, "no header"),
        ("path,path\na.png,b.png\n", None, "two columns named"),
        ("one,two\na.png,b.png\nc.png,\ne.png,f.png\n", None, "Row 1 .* no path in 'two'"),
        ('path,label\na.png,"x\nb.png,y\n', None, "quotation"),
        (CLEAN + "e.png,x,y\n", None, "more cells"),
    ],
)
def test_malformed_listings(tmp_path, text, label, message):
    (tmp_path / "a.csv").write_text(text, encoding="utf-8")
    with pytest.raises(UnbraidError, match=message):
        open_data(tmp_path / "a.csv", ReadOptions(label=label))
