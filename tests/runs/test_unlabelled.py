"""Samples without a label train the autoencoder, and nothing else."""

import numpy as np
import pytest
from made_up import QUICK, bars, reviews, write_pictures

import unbraid
from unbraid import Disentangler, UnbraidWarning
from unbraid.codes.batches import batches_for
from unbraid.planning.labelling import fit_label_offsets
from unbraid.planning.preparing import make_plan
from unbraid.sources.in_memory import dataset_from
from unbraid.sources.opening import open_data

X, Y, STYLE = bars(180)
SOME = np.where(STYLE == 0, Y, np.nan)  # only the dark pictures have a label


def error(model, x):
    return np.square(model.decode(model.encode(x)) - x).mean()


@pytest.mark.parametrize("method", ["clear", "clear-debiased", "ml-vae"])
def test_a_style_that_only_they_show_is_learned(method):
    model = Disentangler(method, steps=80, settings={"classifier.steps": 5, "network.width": 8})
    alone = error(model.fit(X[STYLE == 0], Y[STYLE == 0]), X[STYLE == 2])
    with pytest.warns(UnbraidWarning, match=f"{(STYLE > 0).sum()} .* only the autoencoder"):
        model.fit(X, SOME)
    assert error(model, X[STYLE == 2]) < alone / 2


def test_they_leave_a_tables_classifier_as_it_is():
    rng, y = np.random.default_rng(0), np.arange(500) % 2
    x = rng.normal(size=(500, 20)) @ rng.normal(size=(20, 60)) + y[:, None]
    some = np.where(np.arange(400) < 12, y[:400], np.nan)
    whole, alone = (Disentangler().fit(x[:count], some[:count]) for count in (400, 12))
    np.testing.assert_allclose(whole.predict_proba(x), alone.predict_proba(x))
    assert error(whole, x[400:]) < error(alone, x[400:]) / 5


def test_a_method_without_a_decoder_leaves_them_out():
    with pytest.warns(UnbraidWarning, match="Left out"):
        assert not len(make_plan(dataset_from(X, SOME), {"method.name": "plain"}).unlabelled)


def test_none_of_a_held_out_subject_or_part_trains(tmp_path):
    who = np.arange(180) // 6
    plan = make_plan(dataset_from(X, SOME, subjects=who), {})
    free = np.isnan(SOME) & ~np.isin(who, who[plan.split.held_out])
    assert plan.unlabelled.tolist() == np.flatnonzero(free).tolist()
    parts = {"train": slice(90), "val": slice(90, 120), "test": slice(120, 180)}
    arrays = {f"{name}_images": X[rows] for name, rows in parts.items()}
    np.savez(tmp_path / "a.npz", **arrays, **{f"{k}_labels": SOME[v] for k, v in parts.items()})
    plan = make_plan(open_data(tmp_path / "a.npz"), {})
    assert plan.unlabelled.tolist() == np.flatnonzero(np.isnan(SOME[:90])).tolist()
    assert len(make_plan(dataset_from(X, SOME), {"data.max_train": 70}).autoencoded) == 70


def test_files_train_the_drawing_too_and_the_run_opens(tmp_path):
    names = [f"{n}.png" for n in range(180)]
    write_pictures(tmp_path, names, X)
    files = [tmp_path / name for name in names]
    model = Disentangler(settings=QUICK | {"drawing.steps": 3}).fit(files, SOME)
    model.save(tmp_path / "run")
    assert "unlabelled_reconstruction" in unbraid.load(tmp_path / "run").history_
    plan = make_plan(dataset_from(files, SOME), {})
    rows, classes = model.run_.codes.trained.examples(plan, 999, 0)
    known = ~np.isnan(SOME[rows])
    assert classes[known].tolist() == SOME[rows[known]].tolist()
    assert classes[~known].tolist() == model.predict([files[n] for n in rows[~known]]).tolist()
    assert (~known).sum() == (STYLE > 0).sum()


def test_texts_and_a_resnets_pictures_take_them_too(tiny_bart, tiny_resnet):
    texts, ratings = reviews()[:2]
    some = [rating if row % 3 else None for row, rating in enumerate(ratings)]
    resnet = QUICK | {"network.kind": "resnet", "data.vary": "colour"}
    for model, x, y in [
        (Disentangler(backbone=tiny_bart, settings=QUICK | {"drawing.steps": 0}), texts, some),
        (Disentangler(backbone=tiny_resnet, settings=resnet), bars(180, (32, 32))[0], SOME),
    ]:
        assert np.isfinite(model.fit(x, y).history_["unlabelled_reconstruction"]).all()
    with pytest.raises(unbraid.UnbraidError, match="Text needs a pretrained model"):
        Disentangler(backbone="none").fit(texts, ratings)


def test_they_are_varied_as_the_labelled_ones_are(tiny_resnet):
    settings = QUICK | {"network.kind": "resnet", "data.backbone": tiny_resnet}
    for vary, unchanged in (("none", 16), ("colour", 0)):
        plan = make_plan(dataset_from(X, SOME), settings | {"data.vary": vary})
        further = batches_for(plan, fit_label_offsets(plan))(0).further.numpy()
        known = {x.tobytes() for x in plan.inputs.take(plan.autoencoded)}
        assert sum(x.tobytes() in known for x in further) == unchanged
