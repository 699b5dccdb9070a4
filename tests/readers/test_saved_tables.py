import gzip

import numpy as np
import openpyxl
import pytest
import torch
from made_up import patients

from unbraid import UnbraidError
from unbraid.planning.preparing import make_plan
from unbraid.readers import tables
from unbraid.readers.read_options import ReadOptions
from unbraid.sources.opening import open_data

FEATURES = ["marker", "weight", "cost", "smoker", "blood"]


def planned(path):
    plan = make_plan(open_data(path, ReadOptions(style="site")), {})
    return plan.format.columns, plan.inputs.take(plan.dataset.rows), plan.dataset.labels.spelled()


def workbook(table, path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("patients")
    for row in [
        ["Export of the ward"],
        [],
        list(table),
        *table.astype(object).where(table.notna(), None).values.tolist(),
    ]:
        sheet.append(row)
    book.save(path)


def with_thousands(table, path):
    cost = table["cost"].map("${:,.2f}".format).where(table["cost"].notna(), "N/A")
    table.assign(cost=cost).to_csv(path, index=False)


TWINS = {
    "comma.csv": lambda t, p: t.to_csv(p, sep=";", decimal=",", index=False, encoding="cp1252"),
    "index.tsv": lambda t, p: t.to_csv(p, sep="\t", na_rep="NA", encoding="utf-16"),
    "title.csv": lambda t, p: p.write_text(
        "Ward 3, spring\r\n\r\n" + t.to_csv(index=False) + ",,,\n"
    ),
    "total.csv": lambda t, p: p.write_text(
        t.to_csv(index=False)
        + "Total,{:.1f},{:.0f},{:.2f},{:.0f},,,,\n".format(*t[FEATURES[:4]].sum())
    ),
    "units.csv": lambda t, p: p.write_text(
        t.to_csv(index=False).replace("\n", "\n,mg,kg,$,,type,,,kind\n", 1)
    ),
    "truth.csv": lambda t, p: t.astype({"smoker": bool}).to_csv(p, index=False),
    "money.csv": with_thousands,
    "lines.jsonl.gz": lambda t, p: p.write_bytes(
        gzip.compress(t.to_json(orient="records", lines=True).encode())
    ),
    "array.json": lambda t, p: t.to_json(p, orient="records", indent=1),
    "typed.parquet": lambda t, p: t.set_axis(t.index[::-1].to_numpy() * 7 % 121).to_parquet(p),
    "book.xlsx": workbook,
}


@pytest.mark.parametrize("name", TWINS)
def test_a_saved_table_gives_what_its_clean_twin_gives(tmp_path, name):
    patients().to_csv(tmp_path / "clean.csv", index=False)
    TWINS[name](patients(), tmp_path / name)
    clean, twin = planned(tmp_path / "clean.csv"), planned(tmp_path / name)
    assert [column.name for column in twin[0]] == FEATURES
    torch.testing.assert_close(twin[1], clean[1])
    assert twin[2].tolist() == clean[2].tolist()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('a,label\n"1,234",x\n"2,345",y\n7,x\n8,y\n', "1,234 may mean 1234 or 1.234"),
        ("a,b,label\n1,2,x\n2,inf,y\n3,1,x\n4,5,y\n", "Row 1.*inf.*'b'"),
        ("1.4,3.5,5.1,x\n4.9,3.0,1.4,x\n", "no header"),
        ("5.1,3.5,1.4,x\n4.9,3.0,1.4,y\n", "no header"),
        (
            "id,a,label\n1,1,x\n2,1,y\n3,1,x\n4,1,y\n",
            "No column is left.*'id' as ids.*'a' as constant",
        ),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(UnbraidError, match=message):
        make_plan(open_data(tmp_path / "a.csv"), {"data.held_out": 0})


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet"])
def test_a_web_page_in_place_of_a_table(tmp_path, name):
    (tmp_path / name).write_text("<html>")
    with pytest.raises(UnbraidError, match="Cannot read"):
        open_data(tmp_path / name)


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        (",body\n0,so good\n1,so bad\n", {"body": ["so good", "so bad"]}),
        ("text,label,\nhi,a,x\nho,a,y\n", {"text": ["hi", "ho"], "label": ["a", "a"]}),
        (
            "Study,2024\npath,label\na.png,\nb.png,x\n",
            {"path": ["a.png", "b.png"], "label": ["", "x"]},
        ),
        ("2021,2020,label\n5,7,a\n", {"2021": ["5"], "2020": ["7"], "label": ["a"]}),
        (
            'text\nGood; one\n""\nBad; two\nNo; three\n',
            {"text": ["Good; one", "", "Bad; two", "No; three"]},
        ),
        ('text\tn\n"Big\t1\nIt is 15"\t2\n', {"text": ['"Big', 'It is 15"'], "n": ["1", "2"]}),
        ('text\tn\n"a ""b"""\t1\nc\t2\n', {"text": ['a "b"', "c"], "n": ["1", "2"]}),
    ],
)
def test_the_header_and_the_rows_are_found(tmp_path, text, columns):
    (tmp_path / "a.csv").write_text(text)
    found = next(tables.table_blocks(tmp_path / "a.csv", names=["text"])).columns
    assert {name: found[name] for name in found if tables.UNNAMED not in name} == columns


def test_measurements_are_taken_for_neither_text_nor_ids(tmp_path):
    table = patients().assign(review=np.arange(120) % 5, salary=30_000 + np.arange(120) ** 2)
    table["lab"] = table["marker"].astype(str).where(table.index % 4 > 0, "<0.5")
    table.loc[:5, "notes"] = [f"called back on day {n}" for n in range(6)]
    table.to_csv(tmp_path / "a.csv")
    kinds = {column.name: column.kind for column in planned(tmp_path / "a.csv")[0]}
    assert [kinds[name] for name in ("review", "salary", "lab")] == ["numeric"] * 3
