"""What is said of a folder or a table, what is passed over, and the limits on size."""

import gzip
import logging
import shutil
import zipfile

import numpy as np
import pytest
import torch
from made_up import patients, write_pictures
from PIL import Image

from unbraid import UnbraidError
from unbraid.data import files
from unbraid.data.dataset import Part
from unbraid.planning.preparing import make_plan
from unbraid.readers import tables, text_files
from unbraid.sources.opening import open_data

UNLABELLED = {"method.name": "beta-vae", "data.held_out": 0}


@pytest.fixture
def said(caplog):
    caplog.set_level(logging.INFO, "unbraid")
    return caplog


@pytest.mark.parametrize(
    ("names", "layout"),
    [
        (["1.png", "2.png"], "as <file>"),
        (["cat/1.png", "dog/2.png"], "as <class>/<file>; classes 'cat', 'dog'"),
        (["ink/cat/1.png", "oil/dog/2.png"], "as <style>/<class>/<file>"),
        (["train/cat/1.png", "test/dog/2.png"], "as <split>/<class>/<file>"),
    ],
)
def test_the_layout_that_was_understood_is_printed(tmp_path, said, names, layout):
    open_data(write_pictures(tmp_path / "root", names))
    assert f"2 pictures {layout}" in said.text


def test_the_columns_of_a_listing_are_printed(tmp_path, said):
    write_pictures(tmp_path, ["a.png", "b.png"])
    (tmp_path / "a.csv").write_text("photo,label\na.png,x\nb.png,y\n")
    open_data(tmp_path / "a.csv")
    assert "'photo'" in said.text and "the label in 'label'" in said.text


@pytest.mark.parametrize("packed", [False, True])
def test_an_empty_class_folder_and_an_editors_files_are_passed_over(tmp_path, packed):
    names = ["test/cat/1.png", "train/cat/2.png", "train/dog/3.png"]
    root = write_pictures(tmp_path / "root", names)
    (root / "train/bee").mkdir()
    for left in ("2.png~", "2.png.bak", ".2.png.swp", "._2.png", "2.png:Zone.Identifier"):
        (root / "train/cat" / left).write_text("junk")
    dataset = open_data(shutil.make_archive(str(root), "zip", root) if packed else root)
    assert (dataset.ids, dataset.labels.names) == (names, ("cat", "dog"))
    assert dataset.parts.tolist() == [Part.TEST, Part.TRAIN, Part.TRAIN]


@pytest.mark.parametrize(
    ("mode", "name"), [("RGB", "a.BMP"), ("RGBA", "a.png"), ("P", "a.Gif"), ("CMYK", "a.TIF")]
)
def test_colours_stay_in_every_mode(tmp_path, mode, name):
    colours = np.uint8([[[255, 0, 0], [0, 153, 51], [51, 102, 255]]]).repeat(6, 0).repeat(2, 1)
    (tmp_path / "root").mkdir()
    Image.fromarray(colours).convert(mode).save(tmp_path / "root" / name)
    shutil.copy(tmp_path / "root" / name, tmp_path / "root" / f"copy of {name}")
    x = torch.from_numpy(
        make_plan(open_data(tmp_path / "root"), UNLABELLED).inputs.take(np.arange(1))
    )
    np.testing.assert_allclose(x[0].permute(1, 2, 0), colours / 255, atol=1e-6)


def test_categories_and_gaps_are_told(tmp_path, said):
    patients().to_csv(tmp_path / "a.csv", index=False)
    make_plan(open_data(tmp_path / "a.csv"), {})
    for told in (
        "2 categorical ('blood', 'site')",
        "Missing values in 'cost'",
        "row 0, column 'cost'",
    ):
        assert told in said.text


@pytest.mark.parametrize(
    "labels", [["007", "7", "07"], ["2", "40", "-1"], ["1.10", "1.1", "1e3"], ["TRUE", "no", "é"]]
)
def test_labels_in_a_file_are_kept_as_spelled(tmp_path, labels):
    rows = [f"{n / 8},{label}" for n, label in enumerate(labels * 4)]
    (tmp_path / "a.csv").write_text("\n".join(["size,label", *rows]), encoding="utf-8")
    assert open_data(tmp_path / "a.csv").labels.spelled().tolist() == labels * 4


def zip_that_claims(path, size):
    """Only its directory says so, so a refusal shows that nothing was inflated to find out."""
    picture = write_pictures(path.parent, ["a.png"]) / "a.png"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(picture, "a.png")
        archive.getinfo("a.png").file_size = size
    return path


@pytest.mark.parametrize(
    ("size", "limit"), [(2**37, "limit of 64 GiB"), (files.MAX_FILE_BYTES + 1, "limit of 1 GiB")]
)
def test_a_zip_or_a_picture_in_it_past_the_limit(tmp_path, size, limit):
    with pytest.raises(UnbraidError, match=limit):
        make_plan(open_data(zip_that_claims(tmp_path / "a.zip", size)), UNLABELLED)


def test_a_workbook_past_the_limit(tmp_path):
    with pytest.raises(UnbraidError, match="limit of 2 GiB"):
        open_data(zip_that_claims(tmp_path / "a.xlsx", 2**32))


@pytest.mark.parametrize(
    ("name", "line"), [("a.csv.gz", b"one,two\n"), ("a.jsonl.gz", b'{"one": 1}\n')]
)
def test_a_gzipped_table_past_the_limit(tmp_path, monkeypatch, name, line):
    monkeypatch.setattr(tables, "MAX_BYTES", 2**14)
    (tmp_path / name).write_bytes(gzip.compress(line * 2**12))
    with pytest.raises(UnbraidError, match="past the limit of .* GiB"):
        open_data(tmp_path / name)


def test_a_line_past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(text_files, "_MAX_LINE", 100)
    monkeypatch.setattr(text_files, "_BLOCK", 50)
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(b'{"text": "%s"}' % (b"a" * 200)))
    with pytest.raises(UnbraidError, match="A line of .* past the limit of 64 MiB"):
        open_data(tmp_path / "a.jsonl.gz")
