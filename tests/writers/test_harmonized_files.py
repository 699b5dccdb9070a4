"""What `harmonize` leaves in its files, and what its page says of them."""

import anndata
import numpy as np
import pandas
import pytest
import scipy.sparse
from made_up import scans

from unbraid.report import harmonizing_page
from unbraid.scoring.harmonizing_check import Check, Probe
from unbraid.writers.anndata_files import write_anndata

TABLE = scans(90).drop(columns=["subject", "age", "sex"])


@pytest.fixture(autouse=True)
def in_a_folder(monkeypatch, tmp_path):
    monkeypatch.setattr("unbraid.scoring.harmonized_result._MAPPED", 5)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def harmonize(cli):
    def run(table, *roles, out="out.csv", source="in.csv"):
        if table is not None:
            table.to_csv(source, index=False)
        cli("train", source, "--site", "site", *roles, "--out", "run", "--overwrite")
        return cli("harmonize", "run", source, "--out", out, "--overwrite")

    return run


def texts(path):
    return pandas.read_csv(path, dtype=str, keep_default_na=False)


def test_limits_and_named_codes_stay_and_count_as_gaps(harmonize, cli):
    odd, gappy = TABLE.astype(str), TABLE.copy()
    odd.loc[:2, "region 0"], gappy.loc[:2, "region 0"] = ["<0.5", "7.0", ">=9"], np.nan
    harmonize(gappy, out="gappy.csv")
    harmonize(odd, "--missing-code", "7")
    out, expected = texts("out.csv"), texts("gappy.csv")
    assert out["region 0"][:3].tolist() == ["<0.5", "7.0", ">=9"] and out[3:].equals(expected[3:])
    cli("harmonize", "run", "in.csv", "--out", "out.parquet")
    assert pandas.read_parquet("out.parquet")["region 0"].tolist() == out["region 0"].tolist()
    for name, table in (("a", odd), ("b", gappy)):
        table[1:2].to_csv(f"{name}.csv", index=False)
        cli("encode", "run", f"{name}.csv", "--out", f"{name}-codes.csv")
    assert texts("a-codes.csv").equals(texts("b-codes.csv"))


def test_a_limit_stays_in_a_matrix_with_features_in_rows(cli):
    matrix = TABLE.drop(columns="site").astype(str).rename(index="s{}".format)
    matrix.iloc[0, 0] = "<0.5"
    matrix.T.rename_axis("gene").to_csv("m.csv")
    TABLE[["site"]].assign(sample=matrix.index).to_csv("sheet.csv", index=False)
    sheet = ("--sample-sheet", "sheet.csv")
    cli("train", "m.csv", *sheet, "--site", "site", "--out", "run")
    cli("harmonize", "run", "m.csv", *sheet, "--out", "out.csv")
    assert texts("out.csv")["s0"][0] == "<0.5" and texts("out.csv")["s0"][1] != matrix.iloc[0, 1]


def test_a_doubtful_code_and_a_wrong_kind_stop_before_training(cli, tmp_path):
    table = TABLE.assign(change=np.random.default_rng(0).normal(0, 80, 90))
    table.loc[:5, "change"] = -99
    table.to_csv("in.csv", index=False)
    train = ("train", "in.csv", "--site", "site", "--out", "run")
    assert "--missing-code -99" in cli(*train, status=2).err
    train += ("--missing-code", "none", "--set")
    assert "kind positive" in cli(*train, "data.kinds=change=positive", status=2).err
    assert not (tmp_path / "run" / "manifest.json").exists()
    assert "8 codes or constants" in cli(*train, "data.kinds=real; region*=unchanged").err


def test_counts_are_written_whole_and_the_order_of_rows_changes_nothing(harmonize):
    rng, sites = np.random.default_rng(0), np.arange(40) % 2
    counts = pandas.DataFrame(rng.poisson(np.exp(rng.normal(0, 1, (2, 40)))[sites]))
    table = counts.add_prefix("gene").assign(site=sites, label=np.arange(40) // 2 % 2)
    table = table.assign(**{f"rare{n}": 3 * (table.index == n) for n in range(8)})
    assert "47 counts" in harmonize(table[::-1], out="back.csv").out  # and one of 0 and 1
    harmonize(table)
    out = pandas.read_csv("out.csv")
    assert out.dtypes.equals(table.dtypes) and (out != table).any().sum() > 10
    assert out.equals(pandas.read_csv("back.csv")[::-1].reset_index(drop=True))


def test_the_probe_sees_the_gaps_and_rows_that_no_fit_has(harmonize):
    rng, sites = np.random.default_rng(0), np.arange(300) % 2
    table = pandas.DataFrame(rng.normal(size=(300, 20)) + sites[:, None]).add_prefix("f")

    def site_left(table):
        said = harmonize(table.assign(site=sites))
        assert "150 samples that a fit to the other half has not seen" in said.out
        return int(said.out.split("balanced accuracy before, and ")[1].split("%")[0]), said.err

    left, warned = site_left(table)
    assert 45 <= left <= 70 and "Most of the site" not in warned
    table.loc[sites == 1, ["f0", "f1", "f2"]] = np.nan
    left, warned = site_left(table)
    assert left > 95 and "Most of the site" in warned


def test_combat_keeps_the_runs_label(harmonize, cli):
    rng, sites = np.random.default_rng(0), np.arange(200) % 2
    y = rng.random(200) < 0.1 + 0.8 * sites
    table = pandas.DataFrame(rng.normal(size=(200, 9)) + (2 * y - 3 * sites)[:, None])
    harmonize(table.add_prefix("f").assign(site=sites, label=y))
    cli("harmonize", "run", "in.csv", "--method", "combat", "--out", "combat.csv")
    out = pandas.read_csv("combat.csv").filter(like="f")
    assert (out[y].mean() - out[~y].mean()).mean() == pytest.approx(2, abs=0.2)


def test_a_site_that_has_drifted_is_taken_out_after_adapt(harmonize, cli):
    harmonize(TABLE)
    later = scans(180, 1)[TABLE.columns].query("site == 'north'")
    later.iloc[:, 1:] += np.tile([0.3, -0.3], 4)
    later.to_csv("later.csv", index=False)
    assert "'north' has drifted" in cli("adapt", "run", "later.csv", "--out", "run2").err
    cli("harmonize", "run2", "later.csv", "--out", "later-out.csv")
    old, new = (pandas.read_csv(f"{n}.csv").iloc[:, 1:].mean() for n in ("out", "later-out"))
    assert np.abs(new - old).max() < 0.05


def test_only_our_own_page_is_replaced_and_what_a_kill_left_is_cleared(harmonize, cli, tmp_path):
    for name in (".partial-12-out.csv", ".partial-12-out.html", ".partial-12-other-out.csv"):
        (tmp_path / name).touch()
    harmonize(TABLE)
    assert [file.name for file in tmp_path.glob(".partial*")] == [".partial-12-other-out.csv"]
    (tmp_path / "paper.html").write_text("mine")
    said = cli("harmonize", "run", "in.csv", "--out", "paper.csv", "--overwrite", status=2).err
    assert "in the way" in said and (tmp_path / "paper.html").read_text() == "mine"


def cells():
    rng, sites, y = np.random.default_rng(0), np.arange(240) % 2, np.arange(240) // 2 % 2
    z = rng.normal(size=(2, 30))[y] + rng.normal(0, 0.5, (2, 2, 30))[sites, y]
    obs = pandas.DataFrame({"site": np.array(["a", "b"])[sites]}, [f"c{n}" for n in range(240)])
    return anndata.AnnData(scipy.sparse.csr_matrix(rng.poisson(np.exp(z)).astype("f")), obs)


def test_cells_get_an_embedding_and_what_is_not_harmonised_is_named(harmonize, tmp_path):
    source = cells()
    source.raw, source.layers["counts"], source.obsm["X_pca"] = source, source.X, np.ones((240, 2))
    write_anndata(source, tmp_path / "in.h5ad")
    said = harmonize(None, source="in.h5ad", out="out.h5ad").err
    out, stale = anndata.read_h5ad("out.h5ad"), ["raw", "layers/counts", "obsm/X_pca"]
    assert "'raw', 'layers/counts', 'obsm/X_pca' in out.h5ad is not harmonised" in said
    assert list(out.uns["unbraid_harmonize"]["not_harmonized"]) == stale
    assert ((out.X > 0) != (source.X > 0)).nnz == 0 == (out.raw.X != source.X).nnz
    means = out.obsm["X_harmonized"].reshape(60, 2, 2, 20).mean(0)  # by type and site
    assert np.linalg.norm(means[:, 0] - means[:, 1]) < np.linalg.norm(means[0] - means[1]) / 5


def test_a_full_disk_is_one_message_for_an_h5ad(tmp_path):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(ValueError, match="Cannot write .*out.h5ad.*Free some space"):
            write_anndata(cells(), tmp_path / "out.h5ad")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.glob("*out.h5ad"))


def test_a_site_that_becomes_easier_to_tell_is_warned_of():
    probes = [Probe("linear", 0.46, 0.64, 1 / 6), Probe("trees", 0.35, 0.46, 1 / 6)]
    check = Check(488, True, probes, {"the site": [0.049, 0.014]}, [], [])
    assert "easier to tell than before" in harmonizing_page._doubts(check, False)[0]
