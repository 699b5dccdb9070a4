import numpy as np
import pytest
from made_up import write_pictures

from unbraid import UnbraidError, UnbraidWarning
from unbraid.data.dataset import Part
from unbraid.readers.read_options import ReadOptions
from unbraid.sources.opening import open_data


def spelled(column):
    return column and column.spelled().tolist()


@pytest.mark.parametrize(
    ("pictures", "masks"),
    [
        (["ill/7.png", "well/8.png"], ["ill/7_mask.png", "ill/7_mask_1.png", "well/8_mask.png"]),
        (["ill/a (1).jpg", "well/b.png"], ["ill/a (1)_Segmentation.png", "well/mask-b.tif"]),
        (["ill/7_image.png", "well/8_image.png"], ["ill/7_label.png"]),
        (["ill/images/7.png", "well/images/8.png"], ["ill/masks/7.png", "well/Lung Masks/x.png"]),
        (["ill/7.png", "well/8.png"], ["ill/GT/7.png", "well/masks/8_mask.png"]),
        (["ill/frames/7.png", "well/frames/8.png"], ["ill/masks/7.png", "well/masks/8.png"]),
        (["ill/img/i0.png", "well/img/i1.png"], ["ill/masks/m0.png", "well/masks/m1.png"]),
        (["a_images/ill/7.png", "a_images/well/8.png"], ["a_masks/ill/7.png"]),
        (["ill/7.png", "well/8.png"], ["ill/7_lesion_mask.png", "well/8Mask.png"]),
        (["images/ill/7.png", "images/well/8.png"], ["masks/ill/7.png"]),
    ],
)
def test_masks_are_left_out_with_a_warning_and_a_way_to_keep_them(tmp_path, pictures, masks):
    root = write_pictures(tmp_path / "set", pictures + masks)
    with pytest.warns(UnbraidWarning, match=f"Left out {len(masks)} file.*masks.*--keep-masks"):
        dataset = open_data(root)
    assert (dataset.ids, spelled(dataset.labels), dataset.styles) == (
        pictures,
        ["ill", "well"],
        None,
    )
    kept = open_data(root, ReadOptions(keep_masks=True), need_labels=False)
    assert kept.ids == sorted(pictures + masks)


@pytest.mark.parametrize(
    "names",
    [
        ["mask/1.png", "no_mask/1.png"],
        ["with_mask/1_with_mask.png", "without_mask/1.png"],
        ["images/1.png", "videos/1.png"],
        ["labels/1.png", "tickets/1.png"],
        ["annotation/a.png", "photo/b.png", "scan/c.png"],
        ["mask/1.png", "plain/1.png"],
        ["gloves/1.png", "masks/1.png"],
        ["civic/1.png", "mustang_gt/1.png"],
    ],
)
def test_a_class_may_be_called_mask_or_images(tmp_path, names):
    dataset = open_data(write_pictures(tmp_path / "set", names))
    assert spelled(dataset.labels) == [name.split("/")[0] for name in names]
    assert not dataset.warnings


@pytest.mark.parametrize(
    ("names", "styles", "parts"),
    [
        (["ink/images/cat/1.png", "oil/images/dog/1.png"], ["ink", "oil"], None),
        (["ink/cat/imgs/1.png", "oil/dog/1.png"], ["ink", "oil"], None),
        (["test/cat/images/1.png", "train/dog/images/1.png"], None, [Part.TEST, Part.TRAIN]),
        (["ink/test/cat/1.png", "oil/train/dog/1.png"], ["ink", "oil"], [Part.TEST, Part.TRAIN]),
        (["cat/test/1.png", "dog/train/1.png"], None, [Part.TEST, Part.TRAIN]),
    ],
)
def test_the_classes_are_those_that_a_person_would_see(tmp_path, names, styles, parts):
    dataset = open_data(write_pictures(tmp_path / "set", names))
    assert (spelled(dataset.labels), spelled(dataset.styles)) == (["cat", "dog"], styles)
    assert any("taken for no class" in said for said in dataset.warnings) == ("/im" in names[0])
    assert (None if dataset.parts is None else dataset.parts.tolist()) == parts


@pytest.mark.parametrize("classes", [("test", "valid"), ("raw", "ripe")])
def test_classes_under_sites_that_sound_like_parts_or_pictures(tmp_path, classes):
    names = [f"a/{classes[0]}/1.png", f"a/{classes[1]}/1.png", f"b/{classes[0]}/1.png"]
    dataset = open_data(write_pictures(tmp_path / "set", names))
    assert (dataset.labels.names, dataset.styles.names, dataset.parts) == (
        classes,
        ("a", "b"),
        None,
    )


def test_each_site_may_have_one_class_whatever_it_is_called(tmp_path):
    dataset = open_data(write_pictures(tmp_path / "set", ["a/raw/1.png", "b/photos/1.png"]))
    assert (spelled(dataset.labels), spelled(dataset.styles)) == (["raw", "photos"], ["a", "b"])
    renamed = open_data(tmp_path / "set", ReadOptions(label="folder_1"))
    assert (spelled(renamed.labels), renamed.styles) == (["a", "b"], None)


def test_a_folder_in_doubt_holds_masks_if_its_pictures_have_few_values(tmp_path):
    root = write_pictures(tmp_path / "set", ["ill/CXR_png/1.png", "well/CXR_png/2.png"])
    write_pictures(
        root, ["ill/ManualMask/1.png", "well/ManualMask/2.png"], [np.eye(12, dtype="u1")] * 2
    )
    dataset = open_data(root)
    assert (spelled(dataset.labels), dataset.styles) == (["ill", "well"], None)


def test_levels_of_a_deep_folder_can_be_named_and_single_channels_are_noticed(tmp_path):
    root = write_pictures(
        tmp_path / "set", [f"{n}/p{n}/s/x/A01_w{w}.tif" for n in "ab" for w in "12"]
    )
    with pytest.raises(UnbraidError, match="--label folder_1"):
        open_data(root)
    with pytest.warns(UnbraidWarning, match="look like the channels of one picture"):
        dataset = open_data(root, ReadOptions(label="folder_1", subject="folder_2"))
    assert (spelled(dataset.labels), dataset.subjects.names) == ([*"aabb"], ("pa", "pb"))


def test_a_listed_mask_is_no_partner_of_its_picture(tmp_path):
    write_pictures(tmp_path, ["1.png", "2.png", "m1.png", "m2.png"])
    (tmp_path / "a.csv").write_text("image,mask_path,label\n1.png,m1.png,a\n2.png,m2.png,b\n")
    with pytest.warns(UnbraidWarning, match="'mask_path' as masks"):
        dataset = open_data(tmp_path / "a.csv")
    assert (dataset.ids, dataset.pairs, spelled(dataset.labels)) == (
        ["1.png", "2.png"],
        None,
        ["a", "b"],
    )
