"""The official sets' loaders, on made-up files of their layout."""

import gzip
import json
import shutil
import struct

import numpy as np
import pytest
from made_up import bars, write_pictures

from unbraid import UnbraidError
from unbraid.datasets import reviews
from unbraid.sources.opening import open_data

NAMES = ["Black_Hair", "Blond_Hair", "Blurry", "Brown_Hair", "Gray_Hair", "Male", "Smiling"]
FACES = {  # out of order, since labels join by name
    "000004.jpg": ["Gray_Hair"],
    "000001.jpg": ["Black_Hair", "Brown_Hair", "Male", "Smiling"],
    "000002.jpg": ["Blond_Hair", "Blurry"],
    "000003.jpg": ["Male"],
    "000005.jpg": ["Brown_Hair", "Smiling"],
    "000006.jpg": ["Blond_Hair", "Male"],
}


def write_celeba(folder, form):
    flags = {name: [1 if key in marks else -1 for key in NAMES] for name, marks in FACES.items()}
    inner = "img_align_celeba/" * (2 if form == "kaggle" else 1)
    write_pictures(folder, [inner + name for name in FACES])
    if form == "kaggle":
        rows = [["image_id", *NAMES], *([name, *row] for name, row in flags.items())]
        (folder / "list_attr_celeba.csv").write_text(
            "\n".join(",".join(map(str, row)) for row in rows)
        )
        parts = "".join(f"{name},{2 * (name > '000004.jpg')}\n" for name in FACES)
        (folder / "list_eval_partition.csv").write_text(f"image_id,partition\n{parts}")
        return
    lines = [
        "6",
        " ".join(NAMES) + " ",
        *(name + "".join(f"{n:3}" for n in row) for name, row in flags.items()),
    ]
    (folder / "Anno").mkdir()
    (folder / "Anno" / "list_attr_celeba.txt").write_text("\r\n".join(lines))
    (folder / "list_eval_partition.txt").write_text(
        "".join(f"{name} {2 * (name > '000004.jpg')}\r\n" for name in FACES)
    )
    shutil.make_archive(folder / "Img" / "img_align_celeba", "zip", folder, inner)
    shutil.rmtree(folder / inner)


@pytest.mark.parametrize("form", ["original", "kaggle"])
def test_celeba(data_home, form):
    write_celeba(data_home / "celeba", form)
    data = open_data("celeba")
    assert list(
        zip(data.ids, data.labels.spelled(), data.styles.spelled(), data.parts, strict=True)
    ) == [
        ("000004.jpg", "female not smiling", "gray", 0),
        ("000001.jpg", "male smiling", "black", 0),
        ("000005.jpg", "female smiling", "brown", 2),
        ("000006.jpg", "male not smiling", "blond", 2),
    ]
    assert np.abs(data.samples.decode(0, 12, 12, 1)[..., 0] - bars(6)[0][0]).mean() < 6


@pytest.mark.parametrize("name", ["Anno/list_attr_celeba.txt", "Img/img_align_celeba.zip"])
def test_celeba_absent_or_a_web_page(data_home, name):
    with pytest.raises(UnbraidError, match="cannot be downloaded.*mmlab.*celeba"):
        open_data("celeba")
    write_celeba(data_home / "celeba", "original")
    (data_home / "celeba" / name).write_text("<html>Quota exceeded</html>")
    with pytest.raises(UnbraidError, match="saved web page"):
        open_data("celeba")


def test_amazon_reviews(data_home, monkeypatch):
    (folder := data_home / "amazon-reviews").mkdir(parents=True)
    for category in reviews.CATEGORIES:
        older = category == "Digital_Music"
        rating, text = ("overall", "reviewText") if older else ("rating", "text")
        rows = [(1.0 + n % 5, f"{category} {n}<br />a &amp; b") for n in range(100)]
        rows += [(5.0, "Love it"), (4.0, "love  it"), (0.0, "stray"), (3.0, " ")]
        lines = "\n".join(json.dumps({rating: r, text: t, "title": "Five Stars"}) for r, t in rows)
        (folder / f"{category}{'_5.json' if older else '.jsonl'}.gz").write_bytes(
            gzip.compress(lines.encode())
        )
    assert len(open_data("amazon-reviews")) == 401
    monkeypatch.setattr(reviews, "SAMPLED", 200)
    data = open_data("amazon-reviews")
    assert len(data) == 200 and data.styles.counts.min() > 30
    for text, label, style in zip(
        data.samples.texts, data.labels.spelled(), data.styles.spelled(), strict=True
    ):
        if text != "Love it":
            category, number = text.removesuffix("\na & b").split()
            assert (style, label) == (category, str(1 + int(number) % 5))


def test_fashion_mnist_and_medmnist(data_home):
    (folder := data_home / "fashion-mnist" / "raw").mkdir(parents=True)
    for part, labels in (("train", [9, 0, 1]), ("t10k", [8])):
        header = struct.pack(">4i", 2051, len(labels), 28, 28)
        (folder / f"{part}-images-idx3-ubyte").write_bytes(header + bytes(784 * len(labels)))
        (folder / f"{part}-labels-idx1-ubyte").write_bytes(
            struct.pack(">2i", 2049, len(labels)) + bytes(labels)
        )
    data = open_data("fashion-mnist")
    assert data.labels.spelled().tolist() == ["Ankle boot", "T-shirt/top", "Trouser", "Bag"]
    assert data.parts.tolist() == [0, 0, 0, 2]
    (data_home / "medmnist").mkdir()
    x, y, _ = bars(3)
    arrays = {
        f"{part}_{key}": value
        for part in ("train", "val", "test")
        for key, value in (("images", x), ("labels", y[:, None]))
    }
    np.savez(data_home / "medmnist" / "bloodmnist.npz", **arrays)
    data = open_data("bloodmnist")
    assert (data.labels.numbers.tolist(), data.parts.tolist()) == (
        [0, 1, 2] * 3,
        [0] * 3 + [1] * 3 + [2] * 3,
    )
