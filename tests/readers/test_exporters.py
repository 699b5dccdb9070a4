"""Tables as particular programs and data sets write them."""

import numpy as np
import pandas
import pytest
from made_up import expression, write_pictures

from unbraid.planning.preparing import make_plan
from unbraid.readers.read_options import ReadOptions
from unbraid.sources.opening import open_data

COUNTS, SHEET = expression()
ROLES = ("--label", "status", "--site", "batch", "--sample-sheet", "sheet.tsv")
RNG = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    head, *rows = SHEET.to_csv(sep="\t", index=False).splitlines(True)
    (tmp_path / "sheet.tsv").write_text(
        head + "#q2:types\tcategorical\tcategorical\n" + "".join(rows)
    )


def features(table):
    table.assign(label=list(SHEET.status)).to_csv("a.csv", index=False)
    return make_plan(open_data("a.csv"), {}).format.features


def test_long_intensities_are_features_and_one_long_number_is_an_id():
    long = pandas.DataFrame(RNG.integers(10**8, 10**9, (40, 8))).add_prefix("P")
    assert features(long) == tuple(long)
    assert features(long[["P0"]].assign(x=RNG.random(40))) == ("x",)


def test_pyradiomics():
    own = {
        "original_glcm_Id": RNG.random(40),
        "original_firstorder_Energy": RNG.integers(10**8, 10**9, 40),
    }
    notes = {"Image": "a.nrrd", "diagnostics_Image-original_Mean": RNG.random(40)}
    notes |= {"diagnostics_Image-original_Spacing": ["(1, 1, 3)", "(1, 1, 5)"] * 20}
    assert features(pandas.DataFrame(notes | own)) == tuple(own)


def test_maxquant_gives_its_lfq_intensities_and_keeps_the_rest(cli):
    notes = pandas.DataFrame({"Score": RNG.random(30).round(2)}, COUNTS.columns)
    parts = notes, (2 * COUNTS.T).add_prefix("Intensity "), COUNTS.T.add_prefix("LFQ intensity ")
    (table := pandas.concat(parts, axis=1).rename_axis("Protein IDs")).to_csv("a.txt", sep="\t")
    assert "no row for 'Score'" in cli("train", "a.txt", *ROLES, "--out", "run").err
    cli("harmonize", "run", "a.txt", *ROLES[4:], "--out", "b.tsv")
    new = pandas.read_csv("b.tsv", sep="\t", index_col=0)
    changed = set(new.columns[(new != table).any()])
    assert len(changed) > 20 and changed <= set(parts[2])


def test_biom_names_its_features_by_their_numbers(tmp_path):
    table = COUNTS.T.set_axis(pandas.Index(4000 + 37 * np.arange(30), name="#OTU ID"))
    text = table.assign(taxonomy="k__Bacteria").to_csv(sep="\t")
    (tmp_path / "a.tsv").write_text("# Constructed from biom file\n" + text)
    dataset = open_data("a.tsv", ReadOptions(label="status", sample_sheet="sheet.tsv"))
    assert list(dataset.samples.table.columns)[:2] == ["4000", "4037"]
    assert (dataset.ids, dataset.labels.names) == (
        list(COUNTS.index),
        tuple(sorted(set(SHEET.status))),
    )
    assert not any("q2" in warning for warning in dataset.warnings)


def test_waterbirds_takes_the_column_whose_files_exist(tmp_path):
    write_pictures(tmp_path, ["a.png", "b.png"])
    (tmp_path / "a.csv").write_text(
        "place_filename,img_filename,y\n/o/1.jpg,a.png,0\n/o/2.jpg,b.png,1\n"
    )
    assert open_data("a.csv").ids == ["a.png", "b.png"]


@pytest.mark.parametrize("heading", [None, "name"])
def test_the_ids_are_the_names_that_were_joined_on(cli, heading):
    COUNTS.T.to_csv("a.csv")
    cli("train", "a.csv", *ROLES, "--out", "run")
    SHEET.set_index("sample").rename_axis(heading).assign(sample=range(1, 41)).to_csv("new.csv")
    cli("predict", "run", "a.csv", "--sample-sheet", "new.csv", "--out", "p.csv")
    assert pandas.read_csv("p.csv")["id"].tolist() == list(COUNTS.index)


def test_only_what_a_spreadsheet_would_run_gets_an_apostrophe(cli):
    runs = ["+A1+B1", "-A1", "+1+1", "@SUM(1)", "=x", "-2*3", "+Sheet2!B7"]
    stays = ["+ve", "-1e+5", "+/-", "-", "-3,5", "@home", "++"]
    notes = (runs + stays) * 3
    COUNTS.assign(label=list(SHEET.status), site=list(SHEET.batch), note=notes[:40]).to_csv("a.csv")
    cli("train", "a.csv", "--site", "site", "--ignore", "note", "--out", "run")
    cli("harmonize", "run", "a.csv", "--out", "b.csv")
    assert pandas.read_csv("b.csv")["note"][:14].tolist() == [f"'{cell}" for cell in runs] + stays
