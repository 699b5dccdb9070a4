"""Tables that are longer than their head, than a block, or than memory."""

import csv
import io

import anndata
import numpy as np
import pandas
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

from unbraid.data.cells import Parsed, _Matrix
from unbraid.modalities.table import format as table_format
from unbraid.readers import tables, text_files
from unbraid.readers.layout import delimited
from unbraid.sites.harmonizing import datasets as site_models
from unbraid.sites.harmonizing.extending import further_rows
from unbraid.sources.in_memory import dataset_from
from unbraid.sources.opening import open_data
from unbraid.writers import harmonized_parts, harmonized_tables
from unbraid.writers.anndata_files import write_anndata

NUMBERS = st.sampled_from(["007", "1.50", "-2e3", "0.25", "", "NA", "12"])
WORDS = st.text('ab1,;"\né ', max_size=5).map(lambda text: f"<{text}>")


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(text_files, "_BLOCK", 300)
    monkeypatch.setattr(text_files, "_CHUNK", 256)
    monkeypatch.setattr(delimited, "SEARCHED_ROWS", 20)


@settings(max_examples=40)
@given(
    st.lists(st.tuples(WORDS, NUMBERS, NUMBERS), min_size=1, max_size=60),
    st.sampled_from(",\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["utf-8", "utf-16"]),
)
def test_every_cell_keeps_its_spelling(tmp_path_factory, rows, separator, quoting, encoding):
    rows = [(f"s{n}", "0.5", str(n)) for n in range(25)] + rows
    text, path = io.StringIO(), tmp_path_factory.mktemp("long") / "a.csv"
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([("name", "a", "b"), *rows])
    path.write_bytes(text.getvalue().encode(encoding))
    table = next(tables.table_blocks(path, whole=True))
    assert list(zip(*table.columns.values(), strict=True)) == rows
    assert isinstance(table.columns["a"], Parsed)
    expected = [float(a) if a not in ("", "NA") else np.nan for _, a, _ in rows]
    np.testing.assert_array_equal(table.numbers.read("a", table.columns["a"]), expected)


@pytest.mark.parametrize(
    ("odd", "kept"),
    [
        ("name,a,b", None),
        (",,", None),
        ("p,1", ["p", "1", ""]),
        ("p,1,2,,", ["p", "1", "2"]),
        ('5" disk, 1, "2"', ['5" disk', "1", "2"]),
        ("café,<1,2%", ["café", "<1", "2%"]),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_an_odd_row_far_down(tmp_path, odd, kept, encoding):
    lines, rows = "s,0.5,3\n" * 200, [["s", "0.5", "3"]] * 200
    (tmp_path / "a.csv").write_bytes(f"name,a,b\n{lines}{odd}\n{lines}".encode(encoding))
    columns = next(tables.table_blocks(tmp_path / "a.csv", whole=True)).columns.values()
    assert list(map(list, zip(*columns, strict=True))) == rows + [kept] * bool(kept) + rows


def test_the_fingerprint_takes_the_cells_as_they_are_spelled(tmp_path):
    (tmp_path / "a.csv").write_text("a,b,c\n" + "1.50,x,007\n" * 90 + "2e0,y,8\n")
    samples = open_data(tmp_path / "a.csv").samples
    assert samples.content(50) == b"[['1.50', 'x', '007']]"
    assert samples.content(90) == b"[['2e0', 'y', '8']]"


def in_parts(monkeypatch):
    monkeypatch.setattr(tables, "_BLOCK_CELLS", 1)
    monkeypatch.setattr(harmonized_parts, "_PART_VALUES", 1)
    monkeypatch.setattr(harmonized_parts, "_PART_ROWS", 70)
    monkeypatch.setattr(harmonized_parts, "_SAMPLED_ROWS", (150, 150))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_harmonising_in_parts_gives_the_same_file(tmp_path, cli, monkeypatch, suffix):
    monkeypatch.chdir(tmp_path)
    rng, rows = np.random.default_rng(0), np.arange(400)
    table = pandas.DataFrame(rng.normal(size=(400, 4)) + rows[:, None] // 200).add_prefix("x")
    table = table.assign(label=rows % 2, site=rows // 200, age=rng.uniform(20, 70, 400))
    table.assign(id=[f"{n:04}" for n in rows]).to_csv("a.csv", index=False)
    cli("train", "a.csv", "--site", "site", "--covariate", "age", "--out", "run")
    cli("harmonize", "run", "a.csv", "--out", f"whole.{suffix}")
    in_parts(monkeypatch)
    said = cli("harmonize", "run", "a.csv", "--out", f"parts.{suffix}").out
    assert "400 samples from 2 site(s)" in said and "R² for age" in said
    read = (
        pandas.read_parquet
        if suffix == "parquet"
        else lambda name: pandas.read_csv(name, dtype={"id": str})
    )
    whole, parts = read(f"whole.{suffix}"), read(f"parts.{suffix}")
    pandas.testing.assert_frame_equal(parts, whole)
    assert parts["id"][7] == "0007" and abs(np.diff(parts.groupby("site")["x0"].mean())) < 0.2


def test_a_large_sparse_matrix_is_never_dense_as_a_whole(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, rows = np.random.default_rng(0), np.arange(1500)
    effect, batch = np.exp(rng.normal(0, 0.5, 40)), rows // 750
    rates = np.exp(rng.normal(0.5, 0.5, (2, 40)))[rows % 2] * effect ** batch[:, None]
    x = scipy.sparse.csr_matrix(rng.poisson(rates).astype(np.float32))
    obs = pandas.DataFrame({"label": rows % 2, "batch": batch}, rows.astype(str))
    write_anndata(anndata.AnnData(x, obs), tmp_path / "a.h5ad")
    in_parts(monkeypatch)
    monkeypatch.setattr(table_format, "_MAX_FITTED_VALUES", 1)
    monkeypatch.setattr(site_models, "_MAX_DENSE", 1)
    monkeypatch.setattr(site_models, "_SPARSE_VALUES", 40 * 100)
    monkeypatch.setattr(further_rows, "_MAX_VALUES", 40 * 400)
    monkeypatch.setattr(harmonized_tables, "_EMBEDDED_ROWS", (300, 300))
    monkeypatch.delattr(_Matrix, "by_column")
    toarray, heights = scipy.sparse.csr_matrix.toarray, []
    monkeypatch.setattr(
        scipy.sparse.csr_matrix,
        "toarray",
        lambda self, **how: (
            heights.append(self.shape[0] * (self.shape[1] == 40)) or toarray(self, **how)
        ),
    )
    monkeypatch.setattr(table_format, "_BLOCK_VALUES", 40 * 100)
    cli("train", "a.h5ad", "--site", "batch", "--out", "run")
    cli("harmonize", "run", "a.h5ad", "--out", "b.h5ad")
    assert max(heights) <= 1000
    refused = cli("harmonize", "run", "a.h5ad", "--method", "combat", "--out", "c.h5ad", status=2)
    assert "ComBat needs all rows" in refused.err and not (tmp_path / "c.h5ad").exists()
    new = anndata.read_h5ad("b.h5ad")
    assert scipy.sparse.issparse(new.X) and new.X.nnz == x.nnz
    before, after = (
        np.log(toarray(m)[750:].mean(0) / toarray(m)[:750].mean(0)) for m in (x, new.X)
    )
    assert after.std() < 0.3 * before.std()
    z = new.obsm["X_harmonized"]
    assert np.linalg.norm(z[::2].mean(0) - z[1::2].mean(0)) > 5 * np.linalg.norm(
        z[:750].mean(0) - z[750:].mean(0)
    )


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_columns_that_change_late_are_kept(tmp_path, cli, monkeypatch, suffix):
    monkeypatch.chdir(tmp_path)
    rows = np.arange(10_020)
    table = pandas.DataFrame({"x": np.sin(rows), "label": rows % 2, "site": rows % 3})
    table[:90].to_csv("a.csv", index=False)
    cli("train", "a.csv", "--site", "site", "--out", "run")
    table["codes"] = [[1, 2]] * 10_000 + [[7, 8, 2**24 + 1]] * 20
    monkeypatch.setattr(harmonized_parts, "_SAMPLED_ROWS", (60, 60))
    monkeypatch.setattr(harmonized_parts, "_PART_VALUES", 6000)
    if suffix == "jsonl":
        table.to_json("b.jsonl", orient="records", lines=True)
    else:
        table.to_parquet("b.parquet")
    cli("harmonize", "run", f"b.{suffix}", "--out", "c.parquet")
    assert np.hstack(pandas.read_parquet("c.parquet").iloc[-1, 3:].tolist()).tolist() == [
        7,
        8,
        2**24 + 1,
    ]


def test_the_main_fit_of_a_sparse_matrix_has_cells_of_each_site_and_class(monkeypatch):
    monkeypatch.setattr(site_models, "_MAX_DENSE", 1)
    monkeypatch.setattr(site_models, "_SPARSE_VALUES", 1)
    x, rows = np.random.default_rng(0).poisson(2.0, (1800, 10)), np.arange(1800)
    obs = pandas.DataFrame({"label": rows % 5, "batch": rows % 12}, rows.astype(str))
    obs.iloc[:5, 0] = 5
    dataset = dataset_from(anndata.AnnData(scipy.sparse.csr_matrix(x), obs), "label", sites="batch")
    first, further = site_models._within_memory(dataset, 10)
    assert np.bincount(first % 12).min() >= 9 and (first < 5).sum() >= 3
    assert len(first) == 120 and sorted([*first, *further]) == rows.tolist()


def test_a_late_column_without_a_heading_is_not_lost(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = np.arange(2500)
    table = pandas.DataFrame({"x": np.sin(rows), "label": rows % 2, "site": rows % 3})
    table[:90].to_csv("a.csv", index=False)
    cli("train", "a.csv", "--site", "site", "--out", "run")
    table[""] = [""] * 2499 + ["note"]
    table.to_csv("b.csv", index=False)
    monkeypatch.setattr(tables, "_BLOCK_CELLS", 1)
    monkeypatch.setattr(harmonized_parts, "_SAMPLED_ROWS", (60, 60))
    refused = cli("harmonize", "run", "b.csv", "--out", "c.csv", status=2)
    assert "without a heading" in refused.err and not (tmp_path / "c.csv").exists()
    cli("harmonize", "run", "b.csv", "--out", "c.parquet")
    assert pandas.read_parquet("c.parquet").iloc[-1, -1] == "note"
