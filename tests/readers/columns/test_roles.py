"""Splits, ids, names of classes and sites, and the columns that are no features."""

import json

import numpy as np
import pandas
import pytest
from made_up import dots, patients, saved, write_pictures

import unbraid
from unbraid import UnbraidError, UnbraidWarning
from unbraid.planning.preparing import make_plan
from unbraid.readers.read_options import ReadOptions
from unbraid.sources.opening import open_data
from unbraid.studies.protocols import withhold

FEATURES = ("marker", "weight", "cost", "smoker", "blood")
TABLE = patients().drop(columns=["unit"])
PARTS = np.repeat([0, 1, 2], [80, 10, 30])


def written(tmp_path, table, name="a.csv"):
    table.to_csv(tmp_path / name, index=False)
    return tmp_path / name


def planned(tmp_path, table, **options):
    return make_plan(open_data(written(tmp_path, table), ReadOptions(**options)), {})


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("split", ["0.0E+00", "1.0", "２"]),
        ("split", [0, 1, 2]),
        ("Split", ["Train", "val", "TEST"]),
        ("set", ["training", "dev", "test"]),
    ],
)
@pytest.mark.parametrize("manifest", [False, True])
def test_a_split_column_is_used_and_said(tmp_path, name, values, manifest):
    table = TABLE.drop(columns="site").assign(**{name: np.array(values)[PARTS]})
    if manifest:
        write_pictures(tmp_path, ["0.png"])
        table = table[["label", name]].assign(path="0.png")
    with pytest.warns(UnbraidWarning, match=f"'{name}' is used as the data's own split"):
        plan = planned(tmp_path, table)
    assert [rows.tolist() for rows in plan.split] == [list(range(80)), list(range(90, 120))]
    assert name not in plan.format.features
    trained = planned(tmp_path, table, ignore=(name,)).split.train
    assert len(trained) == (96 if manifest else 120)  # only pictures have a share held out


@pytest.mark.parametrize("values", [[1, 1, 0], [1, 2, 3], [0, "x1", 2], ["train", "extra", "test"]])
def test_a_split_in_doubt_is_refused_with_the_flags_that_settle_it(tmp_path, values):
    table = TABLE.assign(split=np.array(values)[PARTS])
    with pytest.raises(UnbraidError, match="which rows.*--split 'split=.*--split none"):
        planned(tmp_path, table)
    held = planned(tmp_path, table, split=f"split={values[2]}").split.held_out
    assert held.tolist() == list(range(90, 120))
    assert "split" in planned(tmp_path, table, split="none").format.features


def test_rows_that_are_called_test_never_train(tmp_path):
    table = TABLE.assign(split=np.array(["train", "extra", "test"])[PARTS])
    assert list(map(len, planned(tmp_path, table, split="split=extra").split)) == [80, 10]


def test_objects_that_come_in_every_view_are_held_out_whole(tmp_path):
    x, factors = dots((3, 8, 4))
    names = np.array(["tone", "object", "view"])
    path = saved(tmp_path / "a.npz", x=x, factors=factors, factor_names=names)
    dataset = open_data(path, ReadOptions(label="tone", style="view", subject="tone\nobject"))
    withheld = withhold(dataset, 2, 0)
    train, held = (factors[rows] for rows in make_plan(withheld.dataset, {}).split)
    assert not set(map(tuple, train[:, :2])) & set(map(tuple, held[:, :2]))
    assert withheld.seen[train[:, 0], train[:, 2]].all()
    assert withheld.seen[held[:, 0], held[:, 2]].mean() == 0.5


def test_thirds_are_parts_and_other_even_folds_are_not(tmp_path):
    held = planned(tmp_path, TABLE.assign(split=np.arange(120) % 3)).split.held_out
    assert held.tolist() == list(range(2, 120, 3))
    with pytest.warns(UnbraidWarning, match="may hold folds.*--split 'split=4'"):
        assert len(planned(tmp_path, TABLE.assign(split=np.arange(120) % 5)).split.train) == 120
    assert (
        "partition" in planned(tmp_path, TABLE.assign(partition=np.arange(120) % 4)).format.features
    )


def test_features_that_only_sound_like_bookkeeping_stay(tmp_path):
    names = ("url_length", "URL_entropy", "filename_length", "group_number", "Parent_Age", "Status")
    names += ("start_date", "progress", "finished")
    table = TABLE[["label"]].assign(**dict.fromkeys(names, TABLE.weight))
    assert planned(tmp_path, table).format.features == names


def test_a_python_program_gives_the_flags_with_a_data_file(tmp_path):
    path = written(tmp_path, TABLE.assign(fold=np.arange(120) % 4))
    data = unbraid.DataFile(path, site=["site", "smoker"], ignore="c*", split="fold=1")
    run = unbraid.Disentangler(steps=4).fit(data).run_
    assert (
        run.data.format.features == ("marker", "weight", "blood") and run.sites.groups.from_styles
    )
    assert (len(run.sites.names), run.split.held_out.tolist()) == (4, list(range(1, 120, 4)))
    with pytest.raises(UnbraidError, match="no flag 'ignor'. Did you mean 'ignore'"):
        unbraid.DataFile(path, ignor="cost")


def test_a_measurement_may_be_called_split_and_rows_may_lack_a_part(tmp_path):
    assert "split" in planned(tmp_path, TABLE.assign(split=TABLE.weight / 7)).format.features
    table = TABLE.assign(part=np.array(["train", "", "test"])[PARTS])
    with pytest.warns(UnbraidWarning, match="Left out 10 of the rows"):
        assert list(map(len, planned(tmp_path, table, split="part").split)) == [80, 30]


@pytest.mark.parametrize("cell", ["NA", "#NULL!", ".", "#N/A", "?", "nan"])
def test_a_missing_value_is_no_class_and_no_site_unless_it_is_kept(tmp_path, cell):
    table = TABLE.copy()
    table.loc[:9, "label"], table.loc[10:24, "site"] = cell, cell
    with pytest.warns(UnbraidWarning, match="counts as missing, in 1[05] row.*--not-missing"):
        plan = planned(tmp_path, table, sites=("site",))
    assert (plan.classes, plan.dataset.styles.names) == (("sick", "well"), ("north", "south"))
    assert plan.dataset.rows.tolist() == list(range(25, 120))
    assert "Left out 15 of the samples, which have no site" in " ".join(plan.dataset.warnings)
    kept = planned(tmp_path, table, sites=("site",), not_missing=(cell,))
    assert cell in kept.classes and cell in kept.dataset.styles.names


def test_names_that_only_look_missing_are_kept(tmp_path, cli):
    names = np.array(["None", "-", "unknown", "Na"])[np.arange(120) % 4]
    assert set(planned(tmp_path, TABLE.assign(label=names)).classes) == set(names)
    two = TABLE.assign(label=np.where(TABLE.label == "sick", "NA", "EU"))
    with pytest.warns(UnbraidWarning, match="'NA' may mean a missing value. It is kept"):
        assert planned(tmp_path, two).classes == ("EU", "NA")
    cli("train", tmp_path / "a.csv", "--out", tmp_path / "run")
    assert "missing, in" not in cli("evaluate", tmp_path / "run", tmp_path / "a.csv").err


def test_missing_values_among_the_labels_of_an_npz(tmp_path):
    path = saved(tmp_path / "a.npz", x=np.eye(4), y=np.array(["a", "nan", "b", "a"]))
    assert open_data(path).labels.numbers.tolist() == [0, -1, 1, 0]


def test_a_near_match_of_a_class_is_named_and_can_be_merged(tmp_path, cli):
    table = TABLE.assign(label=np.where(TABLE.label == "sick", ">50K", "<=50K"))
    cli("train", written(tmp_path, table), "--out", run := tmp_path / "run")
    test = written(tmp_path, dotted := table.assign(label=table.label + "."), "test.csv")
    said = cli("evaluate", run, test, status=2).err
    assert "'<=50K.' differs from its class '<=50K'" in said and "--merge-spellings" in said
    merged = cli("evaluate", run, test, "--merge-spellings", "--json").out
    assert merged == cli("evaluate", run, tmp_path / "a.csv", "--json").out
    both = pandas.concat([table, dotted[:30]]).drop(columns="patient_id")
    with pytest.warns(UnbraidWarning, match="'>50K', '>50K.'.*--merge-spellings"):
        assert len(planned(tmp_path, both).classes) == 4
    assert planned(tmp_path, both, merge_spellings=True).classes == ("<=50K", ">50K")


def test_near_matches_among_the_values_of_a_feature_are_named(tmp_path):
    with pytest.warns(UnbraidWarning, match="In the column 'unit', 'MG', 'mg' differ only in case"):
        planned(tmp_path, TABLE.assign(unit=["MG"] * 30 + ["mg"] * 90))


def test_styles_that_are_named_twice_are_combined(tmp_path, cli):
    path = written(tmp_path, TABLE)
    said = cli("train", path, "--style", "site", "--style", "smoker", "--dry-run").out
    count = ((TABLE.site == "north") & (TABLE.smoker == 1)).sum()
    assert "4 from 'site', 'smoker'" in said and f"'north / 1' ({count})" in said
    twice = cli("train", path, "--label", "site", "--label", "blood", "--dry-run")
    assert "the last is used" in twice.err and "3 from 'blood'" in twice.out


def test_a_site_in_which_every_row_differs_is_refused_as_an_id(tmp_path):
    for options in ({"sites": ("patient_id",)}, {"style": "patient_id"}):
        with pytest.raises(UnbraidError, match="120 values in 120 rows, so it is an id"):
            planned(tmp_path, TABLE, **options)
    x, y = TABLE[["marker", "weight"]], TABLE.label
    with pytest.raises(UnbraidError, match="an id and no site"):
        unbraid.audit(x, y, sites=TABLE.patient_id)
    with pytest.raises(UnbraidError, match="an id and no site"):
        unbraid.Disentangler().fit(x, y, sites=TABLE.patient_id)
    with pytest.warns(UnbraidWarning, match="the styles are ids, and are not used"):
        assert planned(tmp_path, TABLE.assign(style=TABLE.patient_id)).dataset.styles is None


def test_bookkeeping_is_left_out_said_and_recorded(tmp_path, cli):
    rng = np.random.default_rng(0)
    extra = {"ImageNumber": np.arange(120) // 9, "ObjectNumber": np.arange(120) % 9}
    extra |= {
        "Metadata_Well": rng.choice(["A01", "<b>"], 120),
        "Parent_Nuclei": rng.integers(9, size=120),
    }
    extra |= {"FileName_DNA": [f"{n // 9}.tif" for n in range(120)]}
    table = TABLE.drop(columns=["site", "patient_id"]).assign(**extra)
    said = "'ImageNumber', 'ObjectNumber', 'Metadata_Well', 'Parent_Nuclei', "
    said += "'FileName_DNA' as bookkeeping"
    with pytest.warns(UnbraidWarning, match=said):
        model = unbraid.Disentangler(steps=4).fit(table.drop(columns="label"), table.label)
    model.save(run := tmp_path / "run")
    assert any(said in line for line in json.loads((run / "data.json").read_text())["warnings"])
    assert said.replace("'", "&#39;") in (run / "report.html").read_text()
    assert planned(tmp_path, table).format.features == FEATURES
    assert planned(tmp_path, table, inputs=("Meta*", "marker")).format.features == (
        "Metadata_Well",
        "marker",
    )
    cli("report", run, "--no-samples")
    assert "bookkeeping" not in (run / "report.html").read_text()


def test_columns_that_a_text_displaces_are_named(tmp_path):
    table = TABLE[["label", "marker"]].assign(remark=[f"Seen on day {n}" for n in range(120)])
    with pytest.warns(UnbraidWarning, match="'remark' holds sentences.*'marker' is left out"):
        assert open_data(written(tmp_path, table)).columns["input"] == "remark"


def test_ignore_takes_names_and_globs_and_yields_to_a_role(tmp_path):
    table = TABLE.rename(columns={"cost": "cost [$]"})
    plan = planned(tmp_path, table, ignore=("S*", "cost [$]", "*_id"), sites=("site",))
    assert (plan.format.features, plan.dataset.has_sites) == (("marker", "weight", "blood"), True)
    assert planned(tmp_path, table, ignore=("label",)).dataset.labels is None
    with pytest.raises(
        UnbraidError, match="--ignore 'wieght' fits no column. Did you mean 'weight'"
    ):
        planned(tmp_path, table, ignore=("wieght",))


def test_the_id_is_copied_to_the_output_and_remembered(tmp_path, cli):
    table = TABLE.assign(name=[f"{n:03}" for n in range(120, 0, -1)])
    cli(
        "train",
        path := written(tmp_path, table),
        "--id",
        "name",
        "--out",
        tmp_path / "run",
    )
    cli("predict", tmp_path / "run", path, "--out", tmp_path / "p.csv")
    assert pandas.read_csv(tmp_path / "p.csv", dtype=str).id.tolist() == table.name.tolist()
    cli("encode", tmp_path / "run", path, "--id", "patient_id", "--out", tmp_path / "c.npz")
    assert np.load(tmp_path / "c.npz")["id"].tolist() == table.patient_id.astype(str).tolist()


def test_an_id_or_an_ignored_column_that_repeats_still_warns_of_subjects(tmp_path):
    for options in ({"id": "patient_id"}, {"ignore": ("patient_id",)}):
        with pytest.warns(UnbraidWarning, match="--subject patient_id"):
            planned(tmp_path, TABLE.assign(patient_id=np.arange(120) // 4), **options)


def test_a_factor_of_an_npz_can_be_the_label_the_site_or_the_subject(tmp_path, cli):
    x, factors = dots((3, 4, 5))
    names = np.array(["tone", "row", "column"])
    path = saved(
        tmp_path / "a.npz", x=x, factors=factors, factor_names=names, who=np.arange(60) % 2
    )
    plan = make_plan(
        open_data(path, ReadOptions(label="row", sites=("tone", "who"), subject="column")), {}
    )
    assert plan.dataset.labels.numbers.tolist() == factors[:, 1].tolist()
    assert plan.dataset.styles.spelled()[21] == "1 / 1"
    assert not set(factors[plan.split.train, 2]) & set(factors[plan.split.held_out, 2])
    unnamed = saved(tmp_path / "b.npz", x=x, factors=factors)
    assert (
        open_data(unnamed, ReadOptions(style="factor_2")).styles.numbers.tolist()
        == factors[:, 2].tolist()
    )
    with pytest.raises(
        UnbraidError, match="no factor, array or DICOM field 'colum'. Did you mean 'column'"
    ):
        open_data(path, ReadOptions(label="colum"))
    cli("train", path, "--label", "row", "--out", tmp_path / "run")
    cli("encode", tmp_path / "run", path, "--out", tmp_path / "c.npz")
    assert np.load(tmp_path / "c.npz")["y"].astype(int).tolist() == factors[:, 1].tolist()
