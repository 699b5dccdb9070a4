import gzip
import logging

import numpy as np
import openpyxl
import pandas
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from made_up import QUICK, flags, patients
from scipy.special import expit, log_softmax

from unbraid import Disentangler, UnbraidError, UnbraidWarning, load
from unbraid.evaluation.audit import audit_data
from unbraid.losses.likelihoods import Columns
from unbraid.pipeline.in_memory import dataset_from
from unbraid.pipeline.plan import make_plan
from unbraid.pipeline.sources import open_data
from unbraid.readers import tables
from unbraid.readers.reading import Reading

FEATURES = ["marker", "weight", "cost", "smoker", "blood"]


def planned(path):
    plan = make_plan(open_data(path, Reading(style="site")), {})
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


def test_each_column_is_handled_and_told(caplog):
    table = patients().drop(columns=["label", "site"])
    table["row"], table["code"] = table.index, [f"AB{n * 7}" for n in table.index]
    table["seen"], table["blank"] = pandas.date_range("2020-01-01", periods=len(table)), None
    with caplog.at_level(logging.INFO, "unbraid"):
        plan = make_plan(dataset_from(table), {"data.held_out": 0})
    kinds = ["numeric", "numeric", "numeric", "binary", "categorical"]
    assert {column.name: column.kind for column in plan.format.columns} == dict(
        zip(FEATURES, kinds, strict=True)
    )
    for told in (
        "'patient_id', 'row', 'code' as ids",
        "'unit' as constant",
        "'seen' as dates",
        "'blank' as empty",
    ):
        assert told in caplog.text
    x, marker = plan.inputs.take(plan.dataset.rows).numpy(), table["marker"]
    np.testing.assert_allclose(x[:, 0], (marker - marker.mean()) / marker.std(ddof=0), atol=1e-5)
    np.testing.assert_array_equal(x[:, 4], table["cost"].isna())
    shown = pandas.DataFrame(plan.inputs.show(plan.dataset.rows))
    pandas.testing.assert_frame_equal(shown, table[FEATURES], check_dtype=False, atol=0.1)


@given(st.integers(0, 999))
def test_the_likelihood_of_columns(seed):
    rng = np.random.default_rng(seed)
    out = rng.normal(size=(4, 7))
    numbers, binary, gap, level = (
        rng.normal(size=(4, 2)),
        rng.integers(2, size=4),
        rng.integers(2, size=4),
        rng.integers(3, size=4),
    )
    target = np.c_[numbers, binary, gap, np.eye(3)[level]]

    def bernoulli(logit, value):
        return -np.log(expit(logit) if value else expit(-logit))

    expected = sum(
        (o[0] - t[0]) ** 2
        + (0 if t[3] else (o[1] - t[1]) ** 2)
        + bernoulli(o[2], t[2])
        + bernoulli(o[3], t[3])
        - log_softmax(o[4:])[k]
        for o, t, k in zip(out, target, level, strict=True)
    )
    found = Columns(2, 1, [1], [3]).error(torch.tensor(out), torch.tensor(target), "squared")
    assert found.item() == pytest.approx(expected / 4)


@pytest.fixture(scope="module")
def model():
    table = patients()
    return Disentangler(steps=250).fit(
        table.drop(columns=["label", "site"]), table["label"], groups=table["site"]
    )


def test_it_learns_and_swaps_in_the_original_units(model):
    new = patients(seed=1)
    assert model.score(new, new["label"]) > 0.9
    content = new[(new.label == "sick") & (new.site == "north")][:8]
    style = new[(new.label == "well") & (new.site == "south")][:8]
    swapped = model.swap(content, style)
    assert (list(swapped), swapped.index.names, len(swapped)) == (
        FEATURES,
        ["content", "style"],
        64,
    )
    assert swapped["marker"].mean() > 11.5 and swapped["weight"].mean() > 85
    assert set(swapped["blood"]) <= set("ABO") and set(swapped["smoker"]) <= {0, 1}


def test_new_columns_are_matched_by_name(model):
    new = patients(seed=1)
    shuffled = new[FEATURES[::-1]].assign(extra=1).rename(columns={"cost": "Cost"})
    np.testing.assert_array_equal(model.predict_proba(shuffled), model.predict_proba(new))
    with pytest.raises(UnbraidError, match="lacks the column 'weight'"):
        model.predict(new.drop(columns="weight"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.assign(blood="AB"), "'blood', 'AB' is unseen"),
        (lambda t: t.assign(marker="high"), "'marker', 'high' is no number"),
        (lambda t: t.assign(weight=t.weight * 1000), "'weight' lie outside"),
    ],
)
def test_doubtful_new_values_give_a_warning(model, change, message):
    with pytest.warns(UnbraidWarning, match=message):
        assert np.isfinite(model.predict_proba(change(patients(seed=1)))).all()


def test_the_commands_read_a_long_table_in_blocks(model, tmp_path, cli, monkeypatch):
    new, run = patients(350, seed=1), tmp_path / "run"
    model.save(run)
    new.to_csv(tmp_path / "new.csv", index=False)
    monkeypatch.setattr(tables, "_BLOCK_CELLS", 1)
    assert len(list(tables.table_blocks(tmp_path / "new.csv"))) == 4
    cli("predict", run, tmp_path / "new.csv", "--out", tmp_path / "p.csv")
    cli("encode", run, tmp_path / "new.csv", "--out", tmp_path / "c.npz")
    written, codes = pandas.read_csv(tmp_path / "p.csv"), dict(np.load(tmp_path / "c.npz"))
    assert written["id"].tolist() == codes["id"].tolist() == list(range(350))
    assert codes["y"].tolist() == new["label"].tolist()
    np.testing.assert_allclose(written["p_sick"], model.predict_proba(new)[:, 0], atol=1e-5)
    np.testing.assert_allclose(codes["content"], load(run).transform(new), atol=1e-4)


def test_from_a_csv_to_swapped_rows(tmp_path, cli):
    table, run = patients(), tmp_path / "run"
    table["blood"] = "=" + table["blood"]
    table.to_csv(tmp_path / "a.csv", index=False)
    table[:2].to_csv(tmp_path / "two.csv", index=False)
    cli("train", tmp_path / "a.csv", "--style", "site", "--out", run, *flags())
    for _ in range(2):  # its own output is replaced
        cli("swap", run, tmp_path / "two.csv", tmp_path / "two.csv", "--out", tmp_path / "s.csv")
    swapped = pandas.read_csv(tmp_path / "s.csv")
    assert list(swapped) == ["content_row", "style_row", *FEATURES]
    assert swapped["blood"].str.startswith("'=").all()
    cli("traverse", run, "--out", tmp_path / "t.csv")
    assert "must end in .csv" in cli("traverse", run, "--out", tmp_path / "t.png", status=2).err
    assert (
        "is a table"
        in cli(
            "train", tmp_path / "a.csv", "--backbone", "x", "--out", tmp_path / "b", status=2
        ).err
    )


def test_embeddings_in_an_array_or_a_parquet_column(tmp_path):
    x, y = np.random.default_rng(0).normal(size=(40, 70)).astype(np.float32), np.arange(40) % 2
    pandas.DataFrame({"vector": list(x), "label": y}).to_parquet(tmp_path / "a.parquet")
    of_array, of_file = (
        Disentangler(settings=QUICK).fit(*data) for data in ((x, y), (tmp_path / "a.parquet",))
    )
    np.testing.assert_allclose(
        of_array.transform(x), of_file.transform(tmp_path / "a.parquet"), atol=1e-5
    )
    assert of_array.swap(x[:2], x[:3]).shape == (2, 3, 70)


def test_groups_are_sites_and_never_the_classes():
    table = patients(600)
    table = table[((table.site == "south") == (table.label == "sick")) | (table.index % 5 == 0)]
    found = audit_data(dataset_from(table[FEATURES], table["label"], table["site"]))
    assert sorted(found.by_group.counts.tolist()) == sorted(found.by_style.counts.tolist())
    assert found.by_group.tangle.verdict == "strong"
    one_site = patients(600).query("site == 'north'")
    assert len(audit_data(dataset_from(one_site[FEATURES], one_site["label"])).by_group.groups) == 1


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
    assert next(tables.table_blocks(tmp_path / "a.csv", names=["text"])).columns == columns


def test_an_ambiguous_number_is_read_as_in_training(tmp_path):
    rows = "".join(
        f"{cost};{label}\n"
        for cost, label in zip(["1.250", "2,5", "3.100", "7,25"] * 3, "abab" * 3, strict=True)
    )
    (tmp_path / "a.csv").write_text(f"cost;label\n{rows}")
    (tmp_path / "one.csv").write_text("cost;label\n1.250;a\n")
    model = Disentangler(settings=QUICK).fit(tmp_path / "a.csv")
    np.testing.assert_array_equal(model.transform(tmp_path / "one.csv"), model.transform([[1250]]))


def test_measurements_are_taken_for_neither_text_nor_ids(tmp_path):
    table = patients().assign(review=np.arange(120) % 5, salary=30_000 + np.arange(120) ** 2)
    table["lab"] = table["marker"].astype(str).where(table.index % 4 > 0, "<0.5")
    table.loc[:5, "notes"] = [f"called back on day {n}" for n in range(6)]
    table.to_csv(tmp_path / "a.csv")
    kinds = {column.name: column.kind for column in planned(tmp_path / "a.csv")[0]}
    assert [kinds[name] for name in ("review", "salary", "lab")] == ["numeric"] * 3


def test_answers_among_the_features_are_left_out_and_repeats_are_told():
    table = pandas.concat([patients()] * 2)
    with pytest.warns(UnbraidWarning) as said:
        plan = make_plan(dataset_from(table, table["label"], table["site"]), {})
    assert [column.name for column in plan.format.columns] == FEATURES
    assert "'site', 'label' repeats y" in str(said[0].message)
    assert "repeat a training row" in str(said[1].message)


def test_features_may_be_called_class_or_style_and_labels_may_lose_their_point(tmp_path):
    table, y = patients().rename(columns={"marker": "class", "blood": "style"}), np.arange(120) % 2
    model = Disentangler(settings=QUICK).fit(x := table[["class", "style"]], y)
    x.assign(label=y.astype(float)).to_csv(tmp_path / "a.csv")
    assert model.evaluate(tmp_path / "a.csv") == model.evaluate(x, y)


def test_a_label_that_first_comes_late_in_a_stream(model, tmp_path, cli):
    model.save(tmp_path / "run")
    lines = patients(10_010).to_json(orient="records", lines=True).splitlines()
    early = (
        patients(10_010).drop(columns="label").to_json(orient="records", lines=True).splitlines()
    )
    (tmp_path / "a.jsonl").write_text("\n".join(early[:10_000] + lines[10_000:]))
    cli("encode", tmp_path / "run", tmp_path / "a.jsonl", "--out", tmp_path / "c.npz")
    assert {len(array) for array in np.load(tmp_path / "c.npz").values()} == {10_010}
    (tmp_path / "mine.csv").write_text("id,p_value,y\n")
    cli("predict", tmp_path / "run", tmp_path / "a.jsonl", "--out", tmp_path / "mine.csv", status=2)
