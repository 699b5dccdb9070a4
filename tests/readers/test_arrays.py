import zipfile

import numpy as np
import pytest
from made_up import saved

from unbraid import UnbraidError, UnbraidWarning
from unbraid.data.dataset import MISSING, Categories, Part
from unbraid.readers import npz
from unbraid.readers.read_options import ReadOptions
from unbraid.sources.opening import open_data

X = np.random.default_rng(0).integers(256, size=(6, 5, 4), dtype=np.uint8)


class Trap:
    def __reduce__(self):
        return pytest.fail, ("unpickled",)


def test_a_pickled_member_is_never_loaded(tmp_path):
    trap = np.array([Trap()] * 6)
    np.testing.assert_array_equal(
        open_data(saved(tmp_path / "a.npz", x=X, metadata=trap)).samples, X
    )
    with pytest.raises(UnbraidError, match="'y' .* pickled"):
        open_data(saved(tmp_path / "b.npz", x=X, y=trap))
    with pytest.warns(UnbraidWarning, match="without it"):
        assert open_data(tmp_path / "b.npz", need_labels=False).labels is None
    assert (
        open_data(saved(tmp_path / "c.npz", x=X, y=np.arange(6), style=trap)).labels.names[5] == "5"
    )


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("array", [X, np.asfortranarray(X), X.astype(">f4")])
def test_large_members_are_mapped_and_unpacked_once(tmp_path, data_home, monkeypatch, save, array):
    monkeypatch.setattr(npz, "IN_MEMORY_BYTES", 0)
    save(tmp_path / "a.npz", x=array)
    assert isinstance(npz.Npz(tmp_path / "a.npz")["x"], np.memmap)
    monkeypatch.setattr(npz.log, "info", pytest.fail)
    np.testing.assert_array_equal(npz.Npz(tmp_path / "a.npz")["x"], X)
    assert len(list((data_home / "cache").iterdir())) == 1


@pytest.mark.parametrize(("rows", "message"), [(2**40, "limit of 64 GiB"), (2**29, "ends before")])
def test_a_header_that_promises_too_much(tmp_path, rows, message):
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive, archive.open("x.npy", "w") as member:
        np.lib.format.write_array_header_1_0(
            member, {"descr": "|u1", "fortran_order": False, "shape": (rows, 1, 1)}
        )
    with pytest.raises(UnbraidError, match=message):
        open_data(tmp_path / "a.npz")


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"pictures": X}, "keys 'pictures'"),
        ({"x": X, "y": np.eye(6)}, "argmax"),
        ({"x": X[:0]}, "at least one sample"),
        ({"x": X, "factors": np.zeros((5, 2))}, r"shape \(6, K\)"),
        ({"x": X, "factors": np.zeros((6, 0))}, r"shape \(6, K\)"),
        ({"x1": X, "x2": X[:5]}, "x2 5"),
        ({"x1": X, "x2": X[:, :2]}, "one shape"),
        ({"x1": X, "x2": X, "k": 0.5}, "whole number"),
        ({"images": X}, "official file has 737,280"),
    ],
)
def test_malformed_files(tmp_path, arrays, message):
    with pytest.raises(UnbraidError, match=message):
        open_data(saved(tmp_path / "a.npz", **arrays))


@pytest.mark.parametrize("name", ["a.npz", "a.h5", "a.zip", "a.npy"])
def test_a_saved_web_page(tmp_path, name):
    (tmp_path / name).write_text("<html>")
    with pytest.raises(UnbraidError, match=name):
        open_data(tmp_path / name)


def test_medmnist_keys_keep_their_split(tmp_path):
    arrays = {
        "train_images": X[:4],
        "train_labels": [[0], [1], [0], [1]],
        "test_images": X[4:],
        "test_labels": [[1], [1]],
    }
    dataset = open_data(saved(tmp_path / "a.npz", **arrays))
    np.testing.assert_array_equal(dataset.samples[np.array([5, 0])], X[[5, 0]])
    assert dataset.parts.tolist() == [Part.TRAIN] * 4 + [Part.TEST] * 2
    assert dataset.labels.values()[dataset.labels.numbers].tolist() == [0, 1, 0, 1, 1, 1]


def test_labels_keep_their_spelling():
    labels = Categories.of(["10", "007", "NA", None, "None", float("nan"), "1.0"])
    assert labels.spelled().tolist() == ["10", "007", "NA", "", "None", "", "1.0"]
    assert (labels.numbers == MISSING).sum() == 2
    assert Categories.of([10, 2, 7]).names == ("2", "7", "10")


def test_excluding_a_class(tmp_path):
    path = saved(tmp_path / "a.npz", x=X, y=["cat", "dog", "eel"] * 2)
    assert open_data(path, ReadOptions(exclude_classes=("dog",))).rows.tolist() == [0, 2, 3, 5]
    with pytest.raises(UnbraidError, match="Did you mean 'dog'"):
        open_data(path, ReadOptions(exclude_classes=("dogs",)))
