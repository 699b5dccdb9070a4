"""Matrices in either orientation, sample sheets, .h5ad, and what R and Qualtrics write."""

import csv
import sys
import warnings

import anndata
import numpy as np
import pandas
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from made_up import expression

import unbraid
from unbraid import UnbraidError, UnbraidWarning
from unbraid.data.table import InputSpec
from unbraid.planning.preparing import make_plan
from unbraid.readers import tables
from unbraid.readers.read_options import ReadOptions
from unbraid.sources.in_memory import dataset_from
from unbraid.sources.opening import data_blocks, open_data
from unbraid.writers.anndata_files import write_anndata

COUNTS, SHEET = expression()
ROLES = ("--label", "status", "--site", "batch")


def values(dataset):
    records = dataset.samples
    return np.column_stack([records.numbers(name) for name in records.table.columns])


def opened(folder, matrix, sheet=SHEET, name="m.tsv", **options):
    if matrix is not None:
        matrix.to_csv(folder / name, sep="\t")
    sheet.to_csv(folder / "sheet.csv", index=False)
    options = {"sample_sheet": str(folder / "sheet.csv"), "label": "status"} | options
    return open_data(folder / name, ReadOptions(**options))


@given(st.booleans(), st.sampled_from([None, "name"]), st.permutations(range(40)))
def test_a_sheet_is_joined_by_name_in_either_orientation(tmp_path_factory, turned, heading, order):
    matrix = (COUNTS.T if turned else COUNTS).rename_axis(heading)
    dataset = opened(
        tmp_path_factory.mktemp("matrix"), matrix, SHEET.iloc[list(order)].assign(age=order)
    )
    assert list(dataset.samples.table.columns) == list(COUNTS.columns)
    np.testing.assert_array_equal(values(dataset), COUNTS)
    assert (dataset.ids, dataset.labels.spelled().tolist()) == (
        list(COUNTS.index),
        list(SHEET.status),
    )


@pytest.mark.parametrize("turned", [False, True])
def test_a_sample_that_is_missing_on_either_side_is_named(tmp_path, turned):
    matrix = COUNTS.drop("P3-a")
    dataset = opened(tmp_path, matrix.T if turned else matrix, SHEET.drop(7))
    assert any("sheet has no row for 'P7-a'" in said for said in dataset.warnings)
    assert any("matrix lacks 'P3-a'" in said for said in dataset.warnings)
    assert len(make_plan(dataset, {}).dataset.rows) == 38


def test_what_featurecounts_and_r_do_to_a_matrix(tmp_path):
    matrix = COUNTS.T.rename(
        columns=lambda name: name.replace("-", "."), index={"ENSG00000000002": "ENSG00000000001"}
    )
    matrix.insert(0, "Chr", "chr1;chr2")
    matrix.insert(1, "Length", 2000)
    dataset = opened(tmp_path, matrix.rename_axis("Geneid"))
    np.testing.assert_array_equal(values(dataset), COUNTS)
    assert list(dataset.samples.table.columns)[1:3] == ["ENSG00000000001", "ENSG00000000001-1"]
    assert dataset.labels.spelled().tolist() == list(SHEET.status)
    assert all(
        any(word in said for said in dataset.warnings)
        for word in ("'Chr', 'Length'", "told apart", "'P0.a'")
    )


@pytest.mark.parametrize(
    "matrix",
    [
        COUNTS.T,
        COUNTS.T.set_axis([f"G{n}X" for n in range(30)]).rename_axis("gene_symbol"),
        COUNTS.T.set_axis(["TP53", "Actb", *(f"G{n}X" for n in range(28))]),
        COUNTS.T.set_axis([f"G{n}X" for n in range(30)]).add_prefix("GSM1"),
    ],
)
def test_genes_in_rows_are_never_trained_on_unasked(tmp_path, matrix):
    matrix.to_csv(path := tmp_path / "a.csv")
    with pytest.raises(
        UnbraidError, match="a row for each feature.*--sample-sheet.*--samples-in rows"
    ):
        open_data(path)
    np.testing.assert_array_equal(
        values(open_data(path, ReadOptions(samples_in="columns"))), COUNTS
    )
    assert len(open_data(path, ReadOptions(samples_in="rows"))) == 30


def test_a_turned_table_may_hold_its_own_labels(tmp_path):
    COUNTS.assign(label=list(SHEET.status)).T.to_csv(tmp_path / "a.csv")
    dataset = open_data(tmp_path / "a.csv", ReadOptions(samples_in="columns"))
    assert dataset.labels.spelled().tolist() == list(SHEET.status)
    np.testing.assert_array_equal(values(dataset), COUNTS)


GENES = COUNTS.T.rename_axis("gene")
WRITERS = {
    "a.parquet": lambda path: GENES.to_parquet(path),
    "b.parquet": lambda path: COUNTS.T.to_parquet(path),
    "c.parquet": lambda path: COUNTS.to_parquet(path),
    "last.csv": lambda path: GENES.assign(gene=GENES.index).to_csv(path, index=False),
    "indexed.csv": lambda path: GENES.reset_index().to_csv(path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_the_names_of_the_features_are_found_wherever_they_are(tmp_path, name):
    WRITERS[name](tmp_path / name)
    dataset = opened(tmp_path, None, name=name)
    assert (list(dataset.samples.table.columns), dataset.warnings) == (list(COUNTS), ())
    np.testing.assert_array_equal(values(dataset), COUNTS)


def test_a_matrix_without_names_and_a_column_that_both_files_have(tmp_path):
    GENES.to_csv(tmp_path / "a.csv", index=False)
    with pytest.warns(UnbraidWarning, match="No column names the features"):
        np.testing.assert_array_equal(values(opened(tmp_path, None, name="a.csv")), COUNTS)
    both = COUNTS.assign(age=np.arange(40))
    np.testing.assert_array_equal(
        values(opened(tmp_path, both.T, SHEET.assign(age=np.arange(40.0)))), both
    )
    with pytest.raises(UnbraidError, match="both have 'age', with other values"):
        opened(tmp_path, both, SHEET.assign(age=7))


def test_a_runs_features_are_found_past_the_first_block(tmp_path, monkeypatch):
    tall = pandas.DataFrame(np.arange(900).reshape(300, 3), [f"g{n}" for n in range(300)], [*"abc"])
    tall.to_csv(tmp_path / "a.csv")
    monkeypatch.setattr(tables, "_BLOCK_CELLS", 1)
    (block,) = data_blocks(tmp_path / "a.csv", expected=InputSpec("features", features=("g299",)))
    assert block.samples.numbers("g299").tolist() == [897, 898, 899]


def test_tables_that_only_resemble_those_of_r_or_of_genes(tmp_path):
    def opened(*lines):
        (tmp_path / "a.txt").write_text("\n".join(lines))
        return open_data(tmp_path / "a.txt")

    titled = opened("Exported\t2020", "x\t2019\t2020", *(f"r{n}\t{n}.5\t7" for n in range(20)))
    assert (len(titled), list(titled.samples.table.columns)) == (20, ["x", "2019", "2020"])
    rows = [f"s{n}\t{'ab'[n % 2]}\t{n}.5" + "\t1.5" * (n != 7) for n in range(20)]
    assert opened("id\tlabel\tx\tz", *rows).labels.counts.tolist() == [10, 10]
    assert (
        len(opened("#id,label,town", *(f"{'#x'[n > 2]}{n},{'ab'[n % 2]},Ås" for n in range(20))))
        == 20
    )
    assert opened("x label", *(f"{n} {n}.5 {'ab'[n % 2]}" for n in range(20))).ids[2] == "2"
    assert (
        len(
            opened("a,label", "Age?,Group?", '"{ ""id"": 1 }","{ ""id"": 2 }"', *["7,x", "9,y"] * 5)
        )
        == 10
    )
    assert opened("text", *(f"Order {n}" for n in range(20))).samples.texts[3] == "Order 3"
    assert len(opened("probe,a,b", *(f"{n}.5,1,{n}" for n in range(20)))) == 20
    assert len(opened("name,sample_0,sample_1", *(f"r{n},1.5,{n}" for n in range(20)))) == 20
    unquoted = opened(
        "town kind label size", *(f"{n} Ås big {'ab'[n % 2]} {n}.5" for n in range(20))
    )
    assert unquoted.labels.names == ("a", "b")


def test_what_geo_htseq_and_featurecounts_add(tmp_path):
    tallied = pandas.concat([COUNTS.T, COUNTS.T[:1].set_axis(["__no_feature"])]).rename_axis(
        "ID_REF"
    )
    notes = ['!Series_title\t"A study"', "\t".join(["!Sample_characteristics", *SHEET.status])]
    lines = [
        *notes,
        "!series_matrix_table_begin",
        tallied.to_csv(sep="\t"),
        "!series_matrix_table_end",
    ]
    (tmp_path / "a.txt").write_text("\n".join(lines))
    np.testing.assert_array_equal(values(opened(tmp_path, None, name="a.txt")), COUNTS)
    files = COUNTS.T.rename(columns="/data/{}.Aligned.out.bam".format)
    assert opened(tmp_path, files).labels.spelled().tolist() == list(SHEET.status)


def test_a_table_without_a_header_is_refused_until_the_flag_says_so(tmp_path):
    rows = (
        f"{20 + n}, {'AB'[n % 2]}-gov, {n * 37}, {'MF'[n % 3 > 0]}, {'<>'[n % 2]}50K"
        for n in range(30)
    )
    (path := tmp_path / "adult.data").write_text("\n".join(rows))
    with pytest.raises(UnbraidError, match="has no header.*--no-header"):
        open_data(path)
    dataset = open_data(path, ReadOptions(no_header=True, label="column 5"))
    assert (len(dataset), dataset.labels.names) == (30, ("<50K", ">50K"))


def test_harmonised_counts_stay_positive_and_an_index_in_another_order_is_warned_of():
    rng, sites = np.random.default_rng(0), SHEET.set_index("sample").batch
    counts = (COUNTS * rng.gamma(0.8, 10, COUNTS.shape)).round() + 1
    assert unbraid.Harmonizer().fit_transform(counts + 0.001, sites=sites).min(axis=None) > 0
    assert unbraid.Harmonizer().fit_transform(counts, sites=sites).min(axis=None) == 1
    with pytest.warns(UnbraidWarning, match=r"another order.*sites.loc\[X.index\]"):
        unbraid.Harmonizer().fit(counts, sites=sites[::-1])
    with pytest.warns(UnbraidWarning, match="X and y have the same index in another order"):
        dataset_from(counts, sites[::-1])
    assert dataset_from(cells(), "status").labels.spelled().tolist() == list(SHEET.status)


def test_a_join_in_doubt_is_refused(tmp_path):
    square = pandas.DataFrame(np.eye(40), COUNTS.index, COUNTS.index)
    with pytest.raises(UnbraidError, match="both in the rows.*--samples-in"):
        opened(tmp_path, square)
    partners = SHEET.assign(partner=list(SHEET["sample"][::-1]))
    with pytest.raises(
        UnbraidError, match="'sample' of the sample sheet or by the column 'partner'.*--id"
    ):
        opened(tmp_path, COUNTS.T, partners)
    assert opened(tmp_path, COUNTS.T, partners, id="partner").labels.spelled()[0] == "sick"
    with pytest.raises(UnbraidError, match="few names in common.*'P39-a'.*'p0'"):
        opened(tmp_path, COUNTS.T, SHEET.assign(sample=[f"p{n}" for n in range(40)]))
    with pytest.raises(UnbraidError, match="several rows for 'P0-a'"):
        opened(tmp_path, COUNTS.T, pandas.concat([SHEET, SHEET[:1]]))


def test_a_turned_matrix_is_predicted_and_harmonised_as_the_plain_table_is(tmp_path, cli):
    opened(tmp_path, COUNTS.T.rename_axis("gene"))
    matrix, sheet = tmp_path / "m.tsv", ("--sample-sheet", tmp_path / "sheet.csv")
    cli("train", matrix, *sheet, *ROLES, "--out", run := tmp_path / "run")
    SHEET.join(COUNTS, "sample").to_csv(plain := tmp_path / "plain.csv", index=False)
    for data, name in ((matrix, "a.csv"), (plain, "b.csv")):
        cli("predict", run, data, "--out", tmp_path / name)
    assert (tmp_path / "a.csv").read_text() == (tmp_path / "b.csv").read_text()
    assert (
        "never written over"
        in cli("harmonize", run, matrix, *sheet, "--out", sheet[1], "--overwrite", status=2).err
    )
    cli("harmonize", run, matrix, *sheet, "--out", tmp_path / "even.tsv")
    cli("harmonize", run, plain, "--out", tmp_path / "even.h5ad")
    even, data = (
        pandas.read_csv(tmp_path / "even.tsv", sep="\t", index_col="gene"),
        anndata.read_h5ad(tmp_path / "even.h5ad"),
    )
    pandas.testing.assert_frame_equal(
        even.T, data.to_df(), check_names=False, check_index_type=False, check_column_type=False
    )
    assert list(data.obs.status) == list(SHEET.status) and not np.allclose(even.T, COUNTS)


def cells(matrix=np.asarray, names=COUNTS.columns):
    obs = SHEET.set_index("sample").rename_axis(None).assign(n_counts=COUNTS.sum(axis=1))
    with warnings.catch_warnings(action="ignore"):
        data = anndata.AnnData(matrix(COUNTS.to_numpy()), obs, pandas.DataFrame(index=list(names)))
    data.obsm["X_pca"], data.uns["note"] = COUNTS.to_numpy()[:, :3] / 7, "kept"
    return data


@pytest.mark.parametrize("matrix", [np.asarray, scipy.sparse.csr_matrix, scipy.sparse.csc_matrix])
def test_h5ad_with_obs_as_the_other_columns(tmp_path, matrix):
    names = ["TP53", "TP53", "status", "CLASS", "ID", *COUNTS.columns[5:]]
    write_anndata(cells(matrix, names), path := tmp_path / "a.h5ad")
    with pytest.warns(UnbraidWarning, match="told apart as 'TP53-1', 'status-1'"):
        dataset = open_data(path, ReadOptions(label="status", sites=("batch",)))
    np.testing.assert_array_equal(values(dataset), COUNTS)
    assert make_plan(dataset, {}).format.features[:5] == (
        "TP53",
        "TP53-1",
        "status-1",
        "CLASS",
        "ID",
    )
    assert (dataset.ids, dataset.styles.spelled().tolist()) == (
        list(COUNTS.index),
        list(SHEET.batch),
    )
    assert open_data(path).labels is None
    embedded = open_data(path, ReadOptions(inputs=("X_pca.*",)))
    np.testing.assert_array_equal(values(embedded), COUNTS.to_numpy()[:, :3] / 7)


def test_encode_and_harmonize_write_h5ad_back(tmp_path, cli):
    write_anndata(source := cells(scipy.sparse.csr_matrix), path := tmp_path / "a.h5ad")
    cli("train", path, *ROLES, "--out", run := tmp_path / "run")
    cli("encode", run, path, "--out", tmp_path / "codes.h5ad")
    coded, codes = anndata.read_h5ad(tmp_path / "codes.h5ad"), unbraid.load(run).encode(COUNTS)
    np.testing.assert_allclose(coded.obsm["X_unbraid"], codes.content, atol=1e-5)
    np.testing.assert_allclose(coded.obsm["X_unbraid_style"], codes.style, atol=1e-5)
    np.testing.assert_allclose(unbraid.load(run).encode(source).code, codes.code, atol=1e-5)
    assert (coded.X != source.X).nnz == 0
    cli("harmonize", run, path, "--out", tmp_path / "even.h5ad")
    even = anndata.read_h5ad(tmp_path / "even.h5ad")
    assert scipy.sparse.issparse(even.X) and even.uns["note"] == "kept" and "X_pca" in even.obsm
    assert even.obs.n_counts.tolist() == source.obs.n_counts.tolist()
    x = even.X.toarray()  # the second batch is three times as deep, which is no fault
    assert even.X.dtype == source.X.dtype and (x != COUNTS.to_numpy()).any()
    np.testing.assert_allclose(x.sum(1), COUNTS.sum(axis=1), rtol=0.02)
    assert list(even.uns["unbraid_harmonize"]["not_harmonized"]) == ["obsm/X_pca"]
    COUNTS.to_csv(tmp_path / "b.csv")
    cli("encode", run, tmp_path / "b.csv", "--id", "row.names", "--out", tmp_path / "new.h5ad")
    new = anndata.read_h5ad(tmp_path / "new.h5ad")
    np.testing.assert_allclose(new.X, codes.code, atol=1e-5)
    assert list(new.obs_names) == list(COUNTS.index)


def test_an_h5ad_that_cannot_be_read(tmp_path, monkeypatch):
    write_anndata(cells(), path := tmp_path / "a.h5ad")
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(UnbraidError, match="Cannot read .*a.h5ad as AnnData"):
        open_data(path)
    monkeypatch.setitem(sys.modules, "anndata", None)
    with pytest.raises(UnbraidError, match=r'needs anndata.*"\.\[h5ad\]"'):
        open_data(path)


@pytest.mark.parametrize("separator", [" ", "\t", ",", ";"])
@pytest.mark.parametrize("quote", ['"', ""])
def test_a_table_that_r_wrote(tmp_path, separator, quote):
    label = "very, ill" if quote else "ill"
    rows = [[f"{quote}{word}{quote}" for word in ("label", "a", "b")]]
    rows += [
        [
            f"{quote}r{n}{quote}",
            f"{quote}{[label, 'well'][n % 2]}{quote}",
            f"{n}.5",
            "NA" if n == 3 else f"{n * n}.25",
        ]
        for n in range(12)
    ]
    (path := tmp_path / "a.txt").write_text("".join(separator.join(row) + "\n" for row in rows))
    with pytest.warns(UnbraidWarning, match="one field short.*taken for its id"):
        dataset = open_data(path)
    assert (dataset.ids[:2], dataset.labels.names) == (["r0", "r1"], (label, "well"))
    np.testing.assert_array_equal(values(dataset)[2:4], [[2.5, 4.25], [3.5, np.nan]])


def test_spaces_and_commas_that_are_not_rs(tmp_path):
    (path := tmp_path / "a.txt").write_text('"label" "a"\n"5\\" nail" 1,5\n"pin" 2,5\n')
    dataset = open_data(path)
    assert (dataset.labels.names, values(dataset).tolist()) == (('5" nail', "pin"), [[1.5], [2.5]])
    for text in ("label\ta\n0.5\t1\tx\n1.5\t7\ty\n", "label\ta\n0.5\t2.5\t3.5\n0.25\t1.5\t7\n"):
        path.write_text(text)
        with pytest.raises(UnbraidError, match="more cells than the header|has no header"):
            open_data(path)
    path.write_text("name,label,a\nx,ill,1,5\ny,well,2,5\nz,ill,7,25\n")
    with pytest.raises(UnbraidError, match="more cells than the header"):
        open_data(path)


@pytest.mark.parametrize(("title", "end"), [([["A study"], [" "]], []), ([], [""])])
def test_rs_table_below_a_title_or_with_trailing_separators(tmp_path, title, end):
    rows = [["label", "a"], *([f"r{n}", "xy"[n % 2], f"{n}.5"] for n in range(12))]
    lines = title + [row + end for row in rows]
    (tmp_path / "a.tsv").write_text("\n".join(map("\t".join, lines)))
    dataset = open_data(tmp_path / "a.tsv")
    assert (len(dataset), dataset.ids[1], dataset.labels.names) == (12, "r1", ("x", "y"))


@pytest.mark.parametrize(("rows_above", "title"), [(1, []), (2, []), (2, [["My survey"]])])
def test_the_header_rows_of_qualtrics(tmp_path, rows_above, title):
    names = ["StartDate", "Progress", "Duration (in seconds)", "ResponseId", "Q1", "Q2", "label"]
    texts = [
        "Start Date",
        "Progress",
        "Duration (in seconds)",
        "Response ID",
        "How old,\nin years?",
        "Why?",
        "Group",
    ]
    above = [texts, [f'{{"ImportId":"QID{n}"}}' for n in range(7)]][:rows_above]
    answers = [
        [
            f"2024-01-{n + 1:02} 10:00",
            100 - n % 3,
            60 + n * n,
            f"R_{n}x",
            20 + n % 7,
            n % 5,
            "ab"[n % 2],
        ]
        for n in range(24)
    ]
    with (path := tmp_path / "a.csv").open("w", newline="") as file:
        csv.writer(file).writerows([*title, names, *above, *answers])
    with pytest.warns(
        UnbraidWarning, match=f"Passed over {rows_above} row.*Qualtrics.*--skip-rows 0"
    ):
        plan = make_plan(open_data(path), {})
    assert (len(plan.dataset), plan.classes) == (24, ("a", "b"))
    assert [(column.name, column.kind) for column in plan.format.columns] == [
        ("Q1", "numeric"),
        ("Q2", "numeric"),
    ]
    if not title:
        assert len(open_data(path, ReadOptions(skip_rows=0))) == 24 + rows_above
