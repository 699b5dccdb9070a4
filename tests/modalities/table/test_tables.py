import logging

import numpy as np
import pandas
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from made_up import QUICK, flags, patients
from scipy.special import expit, log_softmax

from unbraid import Disentangler, UnbraidError, UnbraidWarning, load
from unbraid.losses.likelihoods import Columns
from unbraid.planning.preparing import make_plan
from unbraid.readers import tables
from unbraid.scoring.audit import audit_data
from unbraid.sources.in_memory import dataset_from

FEATURES = ["marker", "weight", "cost", "smoker", "blood"]


def test_each_column_is_handled_and_told(caplog):
    table = patients().drop(columns=["label", "site"])
    table["row"], table["code"] = table.index, [f"AB{n * 7}" for n in table.index]
    table["seen"], table["blank"] = pandas.date_range("2020-01-01", periods=len(table)), None
    guessed = "'patient_id', 'row', 'code' as ids; 'seen' as dates"
    with caplog.at_level(logging.INFO, "unbraid"), pytest.warns(UnbraidWarning, match=guessed):
        plan = make_plan(dataset_from(table), {"data.held_out": 0})
    kinds = ["numeric", "numeric", "numeric", "binary", "categorical"]
    assert {column.name: column.kind for column in plan.format.columns} == dict(
        zip(FEATURES, kinds, strict=True)
    )
    assert "'unit' as constant; 'blank' as empty" in caplog.text
    x, marker = plan.inputs.take(plan.dataset.rows), table["marker"]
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
    assert found.by_group.confounding.verdict == "strong"
    one_site = patients(600).query("site == 'north'")
    assert len(audit_data(dataset_from(one_site[FEATURES], one_site["label"])).by_group.groups) == 1


def test_an_ambiguous_number_is_read_as_in_training(tmp_path):
    rows = "".join(
        f"{cost};{label}\n"
        for cost, label in zip(["1.250", "2,5", "3.100", "7,25"] * 3, "abab" * 3, strict=True)
    )
    (tmp_path / "a.csv").write_text(f"cost;label\n{rows}")
    (tmp_path / "one.csv").write_text("cost;label\n1.250;a\n")
    model = Disentangler(settings=QUICK).fit(tmp_path / "a.csv")
    np.testing.assert_array_equal(model.transform(tmp_path / "one.csv"), model.transform([[1250]]))


def test_answers_among_the_features_are_left_out_and_repeats_are_told():
    table = pandas.concat([patients()] * 2)
    with pytest.raises(ValueError, match="'patient_id' looks like a subject's id.*subjects="):
        dataset_from(table, table["label"])
    table = table.drop(columns="patient_id")
    with pytest.warns(UnbraidWarning) as said:
        plan = make_plan(dataset_from(table, table["label"], table["site"]), {})
    assert [column.name for column in plan.format.columns] == FEATURES
    assert "'site', 'label' repeats y" in str(said[0].message)
    assert "repeat a training row" in str(said[-1].message)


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
