import io
import shutil
import sys

import numpy as np
import pydicom
import pytest
from made_up import bars, flags, write_dicom

from unbraid import UnbraidError, UnbraidWarning
from unbraid.planning.preparing import make_plan
from unbraid.readers.pictures.picture_files import PictureFiles
from unbraid.readers.read_options import ReadOptions
from unbraid.sources.opening import open_data

STORED = np.linspace(0, 4095, 48).astype(np.uint16).reshape(6, 8)
RESCALE = {"RescaleSlope": 2, "RescaleIntercept": -1024}
WINDOW = {"WindowCenter": [3000, 40], "WindowWidth": [4000, 80]}
# The linear function of the standard's part 3, C.11.2.1.2.
WINDOWED = 255 * ((2.0 * STORED - 1024 - 2999.5) / 3999 + 0.5).clip(0, 1)


def groups(**sequences):
    shared = pydicom.Dataset()
    for name, fields in sequences.items():
        (item := pydicom.Dataset()).update(fields)
        shared.update({name: [item]})
    return {"SharedFunctionalGroupsSequence": [shared]}


ENHANCED = groups(PixelValueTransformationSequence=RESCALE, FrameVOILUTSequence=WINDOW)
FILES = {
    "bare": ("MONOCHROME2", {}, STORED * 255.0 / 4095),
    "rescaled": ("MONOCHROME2", RESCALE, (2.0 * STORED - 1024) / 257),
    "empty rescale": ("MONOCHROME2", dict.fromkeys(RESCALE), STORED * 255.0 / 4095),
    "hounsfield": ("MONOCHROME2", {"Modality": "CT"}, STORED / 257),
    "slope": (
        "MONOCHROME2",
        {"RescaleSlope": 1.5, "RescaleIntercept": 0},
        STORED * 1.5 * 255 / 4095,
    ),
    "windowed": ("MONOCHROME2", RESCALE | WINDOW, WINDOWED),
    "enhanced": ("MONOCHROME2", ENHANCED, WINDOWED),
    "inverted": ("MONOCHROME1", {}, (4095 - STORED) * 255.0 / 4095),
    "inverted window": ("MONOCHROME1", RESCALE | WINDOW, 255 - WINDOWED),
}


@pytest.mark.parametrize(("photometric", "fields", "shown"), FILES.values(), ids=FILES)
def test_a_file_is_read_as_a_viewer_shows_it_and_written_back(tmp_path, photometric, fields, shown):
    write_dicom(tmp_path / "a.dcm", STORED, photometric, 12, **fields)
    files = PictureFiles(tmp_path, ["a.dcm", "b.dcm"])
    np.testing.assert_allclose(files.decode(0, 6, 8, 1)[..., 0], shown, atol=1e-3)
    (tmp_path / "b.dcm").write_bytes(content := files.changed(0, np.ones((2, 2, 1), "f4")))
    np.testing.assert_allclose(files.decode(1, 6, 8, 1)[2:4, :, 0], shown[2:4] + 1, atol=0.07)
    old, new = pydicom.dcmread(tmp_path / "a.dcm"), pydicom.dcmread(io.BytesIO(content))
    assert (new.PatientName, new.BitsStored) == (old.PatientName, 12)
    assert new.SOPInstanceUID != old.SOPInstanceUID and new.ImageType[0] == "DERIVED"


def test_colour_compression_and_frames(tmp_path):
    colour = np.dstack([STORED // 16, STORED // 32, STORED // 64]).astype(np.uint8)
    dataset = pydicom.dcmread(write_dicom(tmp_path / "a.dcm", colour, "RGB"))
    dataset.compress(pydicom.uid.RLELossless)
    dataset.save_as(tmp_path / "a.dcm")
    np.testing.assert_array_equal(PictureFiles(tmp_path, ["a.dcm"]).decode(0, 6, 8, 3), colour)
    write_dicom(tmp_path / "b.dcm", np.stack([STORED, STORED[::-1]]))
    files = PictureFiles(tmp_path, ["b.dcm"])
    with pytest.raises(UnbraidError, match="stack of 2 frames.*--stack max"):
        files.require_flat(None)
    largest = np.maximum(STORED, STORED[::-1])
    np.testing.assert_allclose(257 * files.decode(0, 6, 8, 1, "max")[..., 0], largest, rtol=1e-5)


def study(root, suffix=".dcm"):
    x, y, style = bars(36)
    for n, picture in enumerate(x):
        fields = {"Manufacturer": f"Maker {style[n]}", "PatientID": f"hidden-{y[n]}-{n // 6}"}
        fields |= {"InstitutionName": "Covert Clinic", "PatientAge": f"{n + 20:03}Y"}
        write_dicom(
            root / "abc"[y[n]] / f"{n:02}{suffix}", picture.astype(np.uint16) * 16, **fields
        )
    return root, style[np.argsort(y, kind="stable")]


@pytest.mark.parametrize("form", ["folder", "no suffix", "zip", "table"])
def test_a_header_field_can_be_the_site_the_subject_or_a_covariate(tmp_path, form):
    root, style = study(tmp_path / "scans", "" if form in ("no suffix", "table") else ".DCM")
    if form == "zip":
        root = shutil.make_archive(str(root), "zip", root)
    if form == "table":
        rows = [
            f"scans\\{file.parent.name}\\{file.name},{file.parent.name}"
            for file in sorted(root.glob("*/*"))
        ]
        (root := tmp_path / "list.csv").write_text("\n".join(["file,label", *rows]))
    options = ReadOptions(sites=("manufacturer",), subject="PatientID", covariates=("PatientAge",))
    dataset = open_data(root, options)
    assert dataset.styles.spelled().tolist() == [f"Maker {n}" for n in style] and dataset.has_sites
    assert (dataset.labels.names, len(dataset.subjects.names)) == (("a", "b", "c"), 18)
    assert "--subject PatientID" in open_data(root).leak
    assert dataset.covariates["PatientAge"][:2].tolist() == [20, 23]


def test_no_other_field_reaches_the_run_or_the_report(tmp_path, cli):
    root, _ = study(tmp_path / "scans")
    told = cli("train", root, "--site", "Manufacturer", "--out", run := tmp_path / "run", *flags())
    assert "--subject PatientID" in told.err
    assert "Maker 1" in (run / "report.html").read_text()
    written = [file.read_bytes() for file in run.iterdir()] + [told.err.encode()]
    for file in run.glob("*.npz"):
        written += [str(array.tolist()).encode() for array in np.load(file).values()]
    assert not any(word in text for word in (b"Secret", b"hidden-", b"Covert") for text in written)
    cli("harmonize", run, root, "--out", tmp_path / "even")
    assert pydicom.dcmread(tmp_path / "even/a/00.dcm").pixel_array.shape == (12, 12)


def test_a_damaged_field_is_not_quoted(tmp_path):
    path = write_dicom(tmp_path / "a.dcm", STORED, WindowCenter="123456", WindowWidth=9)
    path.write_bytes(path.read_bytes().replace(b"123456", b"Secret"))
    with pytest.raises(UnbraidError, match=r"^a.dcm cannot be decoded \(its header is damaged\)$"):
        PictureFiles(tmp_path, ["a.dcm"]).decode(0, 6, 8, 1)


def test_mistakes_are_named(tmp_path, monkeypatch):
    root, _ = study(tmp_path / "scans")
    with pytest.raises(
        UnbraidError, match="no DICOM field 'Manufactuer'. Did you mean 'Manufacturer'"
    ):
        open_data(root, ReadOptions(sites=("Manufactuer",)))
    with pytest.raises(UnbraidError, match="No file has the DICOM field 'StationName'"):
        open_data(root, ReadOptions(sites=("StationName",)))
    write_dicom(root / "a/window.dcm", STORED, **WINDOW)
    with pytest.warns(UnbraidWarning, match="a/00.dcm has no window, so its brightness"):
        make_plan(open_data(root), {})
    monkeypatch.setitem(sys.modules, "pydicom", None)
    with pytest.raises(UnbraidError, match=r'^Reading DICOM needs pydicom.*"\.\[dicom\]"'):
        make_plan(open_data(root), {"data.skip_unreadable": True})


def written_back(files, row, change):
    return pydicom.dcmread(io.BytesIO(files.changed(row, np.full((2, 2, 1), change, "f4"))))


def test_each_frame_has_its_own_rescale_and_window(tmp_path):
    half = groups(
        PixelValueTransformationSequence=RESCALE | {"RescaleSlope": 4},
        FrameVOILUTSequence=WINDOW | {"WindowCenter": 4000},
    )
    frames = [one["SharedFunctionalGroupsSequence"][0] for one in (ENHANCED, half)]
    write_dicom(
        tmp_path / "a.dcm", np.stack([STORED, STORED // 2]), PerFrameFunctionalGroupsSequence=frames
    )
    files = PictureFiles(tmp_path, ["a.dcm", "b.dcm"])
    second = 255 * ((4.0 * (STORED // 2) - 1024 - 3999.5) / 3999 + 0.5).clip(0, 1)
    shown = np.dstack([WINDOWED, second])
    np.testing.assert_allclose(files.decode(0, 6, 8, 2, "channels"), shown, atol=1e-3)
    (tmp_path / "b.dcm").write_bytes(files.changed(0, np.full((2, 2, 1), 5, "f4"), "max"))
    np.testing.assert_allclose(files.decode(1, 6, 8, 2, "channels")[3], shown[3] + 5, atol=0.2)


def test_the_depth_makes_no_difference_but_to_a_run_that_was_trained_with_it(tmp_path):
    for bits, dtype in ((8, "u1"), (12, "u2"), (16, "u2")):
        ramp = (STORED / 4095 * (2**bits - 1)).round().astype(dtype)
        write_dicom(tmp_path / f"{bits:02}.dcm", ramp, bits=bits)
    plan = make_plan(open_data(tmp_path), {"method.name": "beta-vae", "data.held_out": 0})
    files = open_data(tmp_path).samples
    x = plan.format.inputs(files).take(np.arange(3))[:, 0]
    np.testing.assert_allclose(x, np.stack([STORED / 4095] * 3), atol=0.003)
    earlier = plan.format.model_copy(update={"by_bits": False}).inputs(files).take(np.arange(3))
    np.testing.assert_allclose(earlier.max((1, 2, 3)), [1, 4095 / 65535, 1], rtol=1e-5)


def test_each_harmonisation_is_a_series_of_its_own(tmp_path):
    for name in "ab":
        write_dicom(tmp_path / f"{name}.dcm", STORED, SeriesInstanceUID="1.2.3", NumberOfFrames=1)
    first, second = (PictureFiles(tmp_path, ["a.dcm", "b.dcm"]) for _ in range(2))
    a, b, again = (
        written_back(files, row, 1) for files, row in ((first, 0), (first, 1), (second, 0))
    )
    assert "1.2.3" != a.SeriesInstanceUID == b.SeriesInstanceUID != again.SeriesInstanceUID
    assert a.NumberOfFrames == 1 and a.file_meta.MediaStorageSOPInstanceUID == a.SOPInstanceUID


@pytest.mark.parametrize("change", [-9, 9])
def test_padding_stays_and_nothing_becomes_padding(tmp_path, change):
    dataset = pydicom.dcmread(write_dicom(tmp_path / "a.dcm", STORED, bits=12))
    dataset.add_new("PixelPaddingValue", "US", 0)
    dataset.save_as(tmp_path / "a.dcm")
    new = written_back(PictureFiles(tmp_path, ["a.dcm"]), 0, change).pixel_array
    assert ((new == 0) == (STORED == 0)).all() and new[3, 0] == int(STORED[3, 0]) + round(
        change * 4095 / 255
    )
