"""Statistics packages, 10x, layers, pictures within tables, and Python's data sets."""

import gzip
import io

import anndata
import datasets
import numpy as np
import pandas
import pyreadstat
import pytest
import scipy.io
import scipy.sparse
import torch
from made_up import QUICK, bars, expression, flags
from PIL import Image
from torch.utils.data import DataLoader, SubsetRandomSampler

import unbraid
from unbraid import UnbraidError, UnbraidWarning
from unbraid.planning.labels import usable_labels
from unbraid.planning.preparing import make_plan
from unbraid.readers.read_options import ReadOptions
from unbraid.sources.in_memory import dataset_from
from unbraid.sources.opening import open_data
from unbraid.writers.anndata_files import write_anndata

COUNTS, SHEET = expression()
X, Y, STYLE = bars(24)


def values(dataset):
    records = dataset.samples
    return records.matrix(tuple((name, None) for name in records.table.columns))(dataset.rows)


@pytest.mark.parametrize("suffix", ["dta", "sav", "xpt"])
def test_a_statistics_file_with_its_value_labels(tmp_path, suffix):
    table = pandas.DataFrame(
        {"dose": [0.5, np.nan, 2.25, 4], "dx": [1, 2, 2, 1], "site": [*"abab"]}
    )
    labels = {"variable_value_labels": {"dx": {1: "ill", 2: "well"}}} if suffix != "xpt" else {}
    write = getattr(pyreadstat, "write_" + suffix.replace("xpt", "xport"))
    write(table, str(path := tmp_path / f"a.{suffix}"), **labels)
    dataset = open_data(path, ReadOptions(label="dx", sites=("site",)))
    assert dataset.labels.spelled().tolist() == (
        ["ill", "well", "well", "ill"] if labels else [*"1221"]
    )
    np.testing.assert_array_equal(values(dataset), table[["dose"]])
    path.write_bytes(b"<html>")
    with pytest.raises(UnbraidError, match="Cannot read .* as (Stata|SPSS|SAS) data"):
        open_data(path)


@pytest.mark.parametrize(
    ("prefix", "genes", "end"), [("", "features", ".gz"), ("GSM1_", "genes", "")]
)
def test_a_10x_folder(tmp_path, prefix, genes, end):
    scipy.io.mmwrite(matrix := io.BytesIO(), scipy.sparse.coo_matrix(COUNTS.to_numpy().T))
    kinds = ["\tGene Expression"] * 29 + ["\tAntibody Capture"] if end else [""] * 30
    listed = "".join(
        f"ENSG{n}\t{'NA' if n == 1 else f'G{n}'}{kind}\n" for n, kind in enumerate(kinds)
    )
    files = {"matrix.mtx": matrix.getvalue(), f"{genes}.tsv": listed.encode()}
    for name, content in (files | {"barcodes.tsv": "\n".join(COUNTS.index).encode()}).items():
        (tmp_path / f"{prefix}{name}{end}").write_bytes(gzip.compress(content) if end else content)
    SHEET[::-1].to_csv(sheet := tmp_path / "sheet.csv", index=False)
    dataset = open_data(tmp_path, ReadOptions(label="status", sample_sheet=str(sheet)))
    np.testing.assert_array_equal(values(dataset), COUNTS.iloc[:, : 29 if end else 30])
    assert list(dataset.samples.sparse)[:3] == ["G0", "NA", "G2"]
    assert dataset.labels.spelled().tolist() == list(SHEET.status)
    (tmp_path / f"{prefix}barcodes.tsv{end}").unlink()
    with pytest.raises(UnbraidError, match="no .*barcodes.tsv"):
        open_data(tmp_path)


def layered(path, x=None, **layers):
    obs = (
        SHEET.set_index("sample")
        .rename_axis(None)
        .assign(run=pandas.Categorical([1, 5, 9, 2] * 10))
    )
    write_anndata(anndata.AnnData(x, obs, COUNTS.T[[]], layers=layers), path)
    return path


def test_a_layer_is_chosen_remembered_and_written_back(tmp_path, cli):
    counts, run = scipy.sparse.csr_matrix(COUNTS.to_numpy()), tmp_path / "run"
    both = layered(tmp_path / "a.h5ad", np.log1p(COUNTS.to_numpy()), counts=counts)
    cli(
        "train",
        both,
        "--label",
        "status",
        "--site",
        "batch",
        "--layer",
        "counts",
        "--out",
        run,
        *flags(),
    )
    model = unbraid.load(run)
    np.testing.assert_allclose(model.predict_proba(both), model.predict_proba(COUNTS), atol=1e-6)
    cli("harmonize", run, both, "--out", tmp_path / "b.h5ad")
    new = anndata.read_h5ad(tmp_path / "b.h5ad")
    assert (np.log1p(COUNTS.to_numpy()) == new.X).all() and (new.layers["counts"] != counts).nnz
    with pytest.raises(UnbraidError, match="trained on the layer 'counts'.*--layer X"):
        model.predict(layered(tmp_path / "c.h5ad", counts))
    np.testing.assert_array_equal(values(open_data(layered(tmp_path / "d.h5ad", n=counts))), COUNTS)
    with pytest.raises(UnbraidError, match="Choose one with --layer"):
        open_data(layered(tmp_path / "e.h5ad", a=counts, b=counts))


@pytest.mark.parametrize("suffix", ["h5ad", "parquet"])
def test_numbers_that_are_declared_categories(tmp_path, suffix):
    path = layered(tmp_path / "a.h5ad", COUNTS.to_numpy())
    if suffix == "parquet":
        anndata.read_h5ad(path).obs.assign(x=range(40)).to_parquet(path := tmp_path / "a.parquet")
    dataset = open_data(path, ReadOptions(label="status", covariates=("run",)))
    assert dataset.covariates["run"][:4].tolist() == [*"1592"]


def hub_dataset():
    kinds = {"image": datasets.Image(), "label": datasets.ClassLabel(names=["ant", "bee", "cat"])}
    columns = {"image": list(map(Image.fromarray, X)), "label": Y, "clinic": STYLE}
    return datasets.Dataset.from_dict(
        columns, datasets.Features(kinds | {"clinic": datasets.Value("int64")})
    )


def pictures_of(dataset):
    plan = make_plan(dataset, {"data.held_out": 0})
    return plan.inputs.take(dataset.rows)


def test_pictures_as_bytes_in_parquet(tmp_path, cli):
    hub_dataset().to_parquet(path := tmp_path / "a.parquet")
    dataset = open_data(path)
    torch.testing.assert_close(pictures_of(dataset), pictures_of(dataset_from(X, Y)))
    assert dataset.labels.spelled().tolist() == [["ant", "bee", "cat"][n] for n in Y]
    cli("train", path, "--out", tmp_path / "run", *flags())
    bare = pandas.read_parquet(path)["image"].str["bytes"].to_frame()
    bare.to_parquet(tmp_path / "b.parquet")
    cli("predict", tmp_path / "run", tmp_path / "b.parquet", "--out", tmp_path / "p.csv")
    predicted = pandas.read_csv(tmp_path / "p.csv")
    assert predicted["id"].tolist() == list(range(24))
    assert predicted["prediction"].tolist() == unbraid.load(tmp_path / "run").predict(X).tolist()


def test_other_files_in_parquet_are_no_texts(tmp_path):
    sounds = [{"bytes": b"RIFF\0 a b c %d" % n, "path": None} for n in range(9)]
    pandas.DataFrame({"audio": sounds, "size": range(9)}).to_parquet(tmp_path / "a.parquet")
    with pytest.warns(UnbraidWarning, match="'audio', which holds files that are no pictures"):
        assert list(open_data(tmp_path / "a.parquet").samples.table.columns) == ["size"]


DICTS = torch.utils.data.Subset(
    [
        {"img": torch.tensor(x), "mask": torch.ones(x.shape), "label": torch.tensor(y), "clinic": s}
        for x, y, s in zip(X, Y, STYLE, strict=True)
    ],
    range(24),
)
SOURCES = {
    "hub": hub_dataset,
    "hub as arrays": lambda: hub_dataset().with_format("numpy"),
    "dicts": lambda: DICTS,
    "shuffled": lambda: DataLoader(DICTS, 5, shuffle=True, drop_last=True),
}


@pytest.mark.parametrize("name", SOURCES)
def test_a_data_set_gives_what_its_arrays_give(name):
    dataset = dataset_from(SOURCES[name](), sites="clinic")
    torch.testing.assert_close(pictures_of(dataset), pictures_of(dataset_from(X, Y, sites=STYLE)))
    assert dataset.labels.values()[dataset.labels.numbers].tolist() == Y.tolist()
    assert dataset.styles.numbers.tolist() == STYLE.tolist()


def test_a_loader_keeps_to_its_samplers_rows_and_a_model_takes_one():
    loader = DataLoader(DICTS, 2, sampler=SubsetRandomSampler([9, 2, 5]))
    model = unbraid.Disentangler(settings=QUICK).fit(DataLoader(DICTS, 4, shuffle=True))
    np.testing.assert_allclose(model.predict_proba(loader), model.predict_proba(X[[2, 5, 9]]))
    assert model.classes_.tolist() == [0, 1, 2]


def test_a_hub_data_set_of_features():
    source = datasets.Dataset.from_pandas(
        COUNTS.assign(kind=list(SHEET.status)), preserve_index=False
    )
    np.testing.assert_array_equal(values(dataset_from(source, "kind")), COUNTS)
    with pytest.raises(UnbraidError, match="parts 'train'.*Pass one"):
        dataset_from(datasets.DatasetDict(train=source))


def test_volumes_are_named(tmp_path):
    (tmp_path / "scans").mkdir()
    (tmp_path / "scans" / "a.nii.gz").touch()
    (tmp_path / "a.csv").write_text("path,age,label\na.nii.gz,3,x\nb.nii.gz,4,y\n")
    for name in ("scans", "scans/a.nii.gz", "a.csv"):
        with pytest.raises(UnbraidError, match="NIfTI"):
            open_data(tmp_path / name)


def test_bags_of_embeddings_are_no_pictures():
    bags = np.random.default_rng(0).normal(size=(6, 20, 384))
    with pytest.raises(UnbraidError, match="bags.*--subject"):
        make_plan(dataset_from(bags), {})
    for pictures in (bags.cumsum(2), bags[..., None]):
        assert make_plan(dataset_from(pictures), {}).format.source_size == (20, 384)


@pytest.mark.parametrize(
    "labels",
    [["A|B", "B", "A"], ["A; B", "B", "C"], [["A", "B"], ["B"], []], [[0, 1], [1, 1], [0, 0]]],
)
def test_several_findings_are_no_classes(tmp_path, labels):
    table = pandas.DataFrame({"x": np.arange(9) / 7, "label": labels * 3})
    table.to_parquet(tmp_path / "a.parquet")
    table.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    for given in ([tmp_path / "a.parquet"], [tmp_path / "a.jsonl"], [table[["x"]], labels * 3]):
        with pytest.raises(UnbraidError, match="one model for each finding"):
            usable_labels(dataset_from(*given))


@pytest.mark.parametrize(
    "labels",
    [["k|p", "k|q|r", "k"], ["0|1", "1|0"], ["(0, 9]", "[1, 2]"], ["[Stage I]", "[Normal]"]],
)
def test_a_hierarchy_a_genotype_and_a_range_are_classes(labels):
    assert usable_labels(dataset_from(np.eye(6), (labels * 3)[:6])).labels.names == tuple(
        sorted(labels)
    )


@pytest.mark.parametrize("write", [pyreadstat.write_sav, pyreadstat.write_dta])
def test_a_scale_with_a_few_labels_keeps_its_numbers(tmp_path, write):
    table = pandas.DataFrame(
        {"pain": range(8), "age": [*range(30, 65, 5), 99], "site": [1, 2, 3, 3] * 2}
    )
    labels = {
        "pain": {0: "none", 7: "worst"},
        "age": {99: "refused"},
        "site": {1: "A", 2: "A", 3: "B"},
    }
    write(table, str(path := tmp_path / f"a.{write.__name__[-3:]}"), variable_value_labels=labels)
    with pytest.warns(UnbraidWarning, match=r"99 \(refused\).* counts as missing"):
        dataset = open_data(path, ReadOptions(sites=("site",)))
    np.testing.assert_array_equal(values(dataset), table[["pain", "age"]].replace(99, np.nan))
    assert dataset.styles.names == ("A (1)", "A (2)", "B")


def test_shards_give_their_rows_and_their_split(tmp_path):
    for name, rows in {
        "test-0-of-1": range(6),
        "train-0-of-2": range(6, 9),
        "train-1-of-2": range(9, 24),
    }.items():
        hub_dataset().select(rows).to_parquet(tmp_path / f"{name}.parquet")
    plan = make_plan(dataset := open_data(tmp_path), {})
    assert plan.split.held_out.tolist() == list(range(6))
    torch.testing.assert_close(plan.inputs.take(dataset.rows), pictures_of(dataset_from(X, Y)))


def test_the_columns_of_a_hub_data_set_keep_their_meaning(tmp_path):
    source = datasets.Dataset.from_dict({"x": [1.5, 2, 3], "y": [0.5, 1, 7], "label": [1, -1, 0]})
    source = source.cast_column("label", datasets.ClassLabel(names=["no", "yes"]))
    source.to_parquet(tmp_path / "a.parquet")
    assert open_data(tmp_path / "a.parquet").labels.spelled().tolist() == ["1", "", "0"]
    for given in (source, source.with_format("torch"), source.with_format("pandas")):
        dataset = dataset_from(given)
        assert dataset.labels.numbers.tolist() == [1, -1, 0]
        assert list(dataset.samples.table.columns) == ["x", "y"]
    assert list(
        dataset_from(source.rename_column("label", "act"), "act").samples.table.columns
    ) == ["x", "y"]


def test_rows_of_weight_0_are_left_out_and_tensors_from_0_to_1_suit_a_model_of_files():
    sampler = torch.utils.data.WeightedRandomSampler([1] * 5 + [0] * 19, 3)
    assert len(dataset_from(DataLoader(DICTS, sampler=sampler))) == 5
    fitted = make_plan(dataset_from(hub_dataset()), {}).format
    torch.testing.assert_close(*(fitted.inputs(x).take(np.arange(24)) for x in (X, X / 255)))


def test_files_and_arrays_are_resized_alike(tmp_path):
    x = np.random.default_rng(0).integers(256, size=(24, 32, 32), dtype=np.uint8)
    for row, picture in enumerate(x):
        (folder := tmp_path / str(row // 12)).mkdir(exist_ok=True)
        Image.fromarray(picture).save(folder / f"{row:02}.png")
    sources, rows = (open_data(tmp_path), dataset_from(x, np.arange(24) // 12)), np.arange(24)
    for trained_on in sources:
        fitted = make_plan(trained_on, {"data.side": 16}).format
        of_files, of_array = (fitted.inputs(one.samples).take(rows) for one in sources)
        assert of_files.shape[-1] == 16
        torch.testing.assert_close(of_files, of_array, atol=1 / 255, rtol=0)
