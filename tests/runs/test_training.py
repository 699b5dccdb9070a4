import errno
import json
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from made_up import QUICK, bars, dots, flags, saved

from unbraid import UnbraidError, UnbraidWarning
from unbraid.core.batch import Term
from unbraid.losses.sparsity import Sparsity
from unbraid.methods import Clear
from unbraid.planning.preparing import make_plan
from unbraid.report.classifier_page import classifier_section
from unbraid.runs.fitting import fit
from unbraid.runs.folder import RunFolder
from unbraid.runs.resuming import train_into
from unbraid.scoring.evaluation import evaluate
from unbraid.sources.in_memory import dataset_from
from unbraid.training import loop

X, Y, STYLE = bars()
CLEAR = QUICK | {"method.name": "clear"}


def trained(*arrays, **settings):
    return fit(make_plan(dataset_from(*arrays), QUICK | settings))


def assert_same_weights(one, other):
    torch.testing.assert_close(
        one.codes.model.state_dict(), other.codes.model.state_dict(), rtol=0, atol=0
    )


def test_one_seed_gives_one_result_and_leaves_the_callers_generator_alone():
    before = torch.get_rng_state()
    first, again, other = (trained(X, Y, seed=seed) for seed in (3, 3, 4))
    assert_same_weights(first, again)
    assert evaluate(first).scores == evaluate(again).scores
    assert first.split.held_out.tolist() == again.split.held_out.tolist()
    assert first.split.held_out.tolist() != other.split.held_out.tolist()
    assert torch.get_rng_state().equal(before)


def test_styles_factors_and_held_out_samples_never_steer_training():
    bare = trained(X, Y)
    spoiled = X.copy()
    spoiled[bare.split.held_out] = 0
    assert_same_weights(bare, trained(spoiled, Y, STYLE, np.c_[Y, STYLE]))


def test_given_groups_are_the_users_styles():
    names = np.array(["north", "south"])[np.arange(len(X)) % 2]
    run = trained(X, Y, names, **{"method.groups": "given"})
    assert run.sites.groups.names == ("north", "south")
    assert run.sites.groups.counts.sum(1).tolist() == np.bincount(run.split.train % 2).tolist()
    with pytest.raises(UnbraidError, match="1 have none"):
        trained(X, Y, ["", *names[1:]], **{"method.groups": "given", "data.held_out": 0})
    with pytest.raises(UnbraidError, match="got none"):
        trained(X, Y, **{"method.groups": "given"})


def test_the_training_prior_adds_the_groups_offset():
    x, y, style = bars(300, confounded=True)
    run, dataset = trained(x, y, style, **{"method.groups": "given"}), dataset_from(x, y, style)
    expected = run.predict_proba(dataset) * np.exp(run.sites.offsets[style])
    expected /= expected.sum(1, keepdims=True)
    np.testing.assert_allclose(run.predict_proba(dataset, "training"), expected, rtol=1e-4)
    np.testing.assert_allclose(run.predict_proba(dataset_from(x), "training"), expected, rtol=1e-4)


def test_groups_that_coincide_with_the_classes():
    with pytest.warns(UnbraidWarning, match="nothing can be separated"):
        assert not trained(X, STYLE, STYLE, **{"method.groups": "given"}).sites.debiased


@pytest.mark.parametrize("count", [2, 5, 17])
def test_fewer_samples_than_a_batch_or_one_over(count):
    run = trained(X[:count], Y[:count] % 2, **{"data.held_out": 0})
    assert run.predict_proba(dataset_from(X[:1])).sum() == pytest.approx(1)
    assert np.isfinite(list(evaluate(run).scores.values())).all()


def test_a_class_of_one_and_a_missing_label_are_named():
    labels = ["lone", None, *map(str, Y[2:])]
    with pytest.warns(UnbraidWarning) as said:
        assert "lone" in trained(X, labels).data.classes
    assert [
        text
        for text in ("'lone' (1)", "1 of the samples have no")
        if text not in str([w.message for w in said])
    ] == []


def test_classes_of_990_and_10_train_with_a_warning_and_are_scored_apart():
    y = np.repeat(["common", "rare"], [990, 10])
    x = np.random.default_rng(0).normal(size=(1000, 3)) + 9 * (y == "rare")[:, None]
    with pytest.warns(UnbraidWarning, match=r"'rare' \(8\), against 792"):
        run = trained(x, y)
    section = classifier_section(run, evaluate(run), samples=False)
    assert section["classes"] == [("common", 198, 1, 1), ("rare", 2, 1, 1)]


def test_infinity_in_an_array_of_rows_is_placed_before_training():
    x = np.random.default_rng(0).normal(size=(len(Y), 4))
    x[7, 2] = -np.inf
    with pytest.raises(UnbraidError, match="Row 7, .* -inf in the column 'x2'"):
        make_plan(dataset_from(x, Y), QUICK)


def test_a_factor_that_is_nan_is_placed_before_training():
    x, factors = dots()
    factors = factors.astype(float)
    factors[7, 2] = np.nan
    with pytest.raises(UnbraidError, match="row 7, column 2"):
        make_plan(dataset_from(x, factors=factors), QUICK)


@pytest.mark.parametrize(
    ("arrays", "settings", "message"),
    [
        ((X, 0 * Y), {}, "only one class, '0'.*beta-vae"),
        ((X, np.arange(len(X))), {}, "look like ids"),
        ((X,), {"method.name": "clear"}, "needs labels.*beta-tcvae"),
        ((X, Y), {"method.name": "sw-vae"}, "needs pairs.*clear-debiased"),
        ((X, None, None, None, X), {"method.name": "dsd"}, "shared factor.*sw-vae"),
        ((X, Y), {"method.name": "claer"}, "Did you mean 'clear'"),
        ((X, Y), {"method.temprature": 1}, "Did you mean 'method.temperature'"),
        ((X, Y), {"learning_rate": 1}, "Did you mean 'training.learning_rate'"),
        ((X, Y), {"method.beta": "-1"}, "method.beta cannot be '-1'"),
        ((X, Y), {"method.beta": "nan"}, "finite"),
        ((X, Y), {"method.content_size": 32}, "below code_size"),
        ((X, Y), {"training.device": "tpu"}, "no device 'tpu'"),
        ((X, Y), {"network.kind": "standard"}, "data.side=64"),
        (
            (dots()[0], None, None, dots()[1]),
            {"pairs.k": 2, "method.code_size": 2},
            "none would be exchanged",
        ),
    ],
)
def test_mistakes_are_refused_and_cost_no_earlier_run(tmp_path, arrays, settings, message):
    folder = RunFolder(tmp_path / "run")
    folder.path.mkdir()
    folder.manifest.write_text(
        '{"format": "unbraid run", "format_version": 1, "stage": "finished"}'
    )
    folder.weights.write_text("precious")
    with pytest.raises(UnbraidError, match=message):
        train_into(folder, dataset_from(*arrays), QUICK | settings, overwrite=True)
    assert (folder.weights.read_text(), folder.stage) == ("precious", "finished")


def test_a_method_without_labels_trains_on_unlabelled_samples_too():
    run = trained(X, [*Y[:30], *[None] * 90], **{"method.name": "beta-vae"})
    assert (len(run.split.train), run.sites.groups.counts.sum(), len(evaluate(run).code)) == (
        96,
        24,
        6,
    )
    assert trained(X, np.arange(120) / 7, **{"method.name": "beta-vae"}).data.classes == ()


def test_a_test_part_with_no_known_class_is_not_the_held_out_part():
    unknown = np.arange(len(X)) >= 90
    dataset = replace(dataset_from(X, np.where(unknown, 9, Y)), parts=2 * unknown)
    with pytest.warns(UnbraidWarning, match="share of the training part"):
        split = make_plan(dataset, QUICK).split
    assert (len(split.train), len(split.held_out), split.held_out.max() < 90) == (72, 18, True)


def test_doubtful_scores_come_with_a_warning():
    settings = {"method.name": "gvae", "method.test_time_evidence": True, "data.held_out": 0}
    run = trained(X, Y, [None, *STYLE[1:]], **settings)
    with pytest.warns(UnbraidWarning) as said:
        evaluate(run)
    for warning, text in zip(
        said, ("leaks the label", "on training samples", "have no site"), strict=True
    ):
        assert text in str(warning.message)


def test_other_styles_are_other_data():
    one, other = (make_plan(dataset_from(X, Y, styles), QUICK) for styles in (STYLE, STYLE[::-1]))
    assert one.fingerprint != other.fingerprint


def test_the_paper_preset_is_the_authors_recipe():
    x, y, _ = bars(640, (28, 28))
    config = make_plan(dataset_from(x, y), {"method.name": "clear", "preset": "paper"}).config
    assert config.method == Clear(code_size=16, beta=1 / 8, alpha=100, temperature=0.3)
    training = config.training
    assert (training.steps, training.batch_size, training.learning_rate, training.schedule) == (
        31 * 3,
        128,
        5e-4,
        "constant",
    )


def test_divergence_names_the_term_and_keeps_the_checkpoint(tmp_path, monkeypatch):
    loss = Clear.loss
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(
        Clear,
        "loss",
        lambda self, model, step: (
            loss(self, model, step) | {"bad": Term(torch.tensor(1.0) / (step.number != 3))}
        ),
    )
    folder = RunFolder(tmp_path / "run")
    with pytest.raises(UnbraidError, match="'bad' was no longer finite at step 4"):
        train_into(folder, dataset_from(X, Y), CLEAR)
    monkeypatch.undo()
    resumed = train_into(folder, dataset_from(X, Y), CLEAR, resume=True)
    assert_same_weights(resumed, trained(X, Y, **CLEAR))


@pytest.mark.parametrize("writes", range(13))
def test_the_disk_may_fill_at_any_write(tmp_path, monkeypatch, writes):
    folder, rename, left = RunFolder(tmp_path / "run"), Path.replace, iter(range(writes))

    def replace_until_full(scratch, path):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        return rename(scratch, path)

    with monkeypatch.context() as patch, pytest.raises(UnbraidError, match="No space left"):
        patch.setattr(Path, "replace", replace_until_full)
        train_into(folder, dataset_from(X, Y), CLEAR)
    train_into(folder, dataset_from(X, Y), CLEAR, resume=True)
    assert_same_weights(folder.load(), trained(X, Y, **CLEAR))


def test_a_killed_process_resumes_to_the_same_weights(tmp_path, cli):
    settings, folder = CLEAR | {"training.steps": 300}, RunFolder(tmp_path / "run")
    command = ["train", saved(tmp_path / "a.npz", x=X, y=Y), "--out", folder.path, *flags(settings)]
    program = (
        "import unbraid.training.loop as l, unbraid.cli as c; l.CHECKPOINT_SECONDS = 0; c.main()"
    )
    with subprocess.Popen([sys.executable, "-c", program, *command]) as process:
        while process.poll() is None and not folder.checkpoint.exists():
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert "--resume" in cli("evaluate", folder.path, status=2).err
    assert "Resuming from step" in cli(*command, "--resume").err
    assert_same_weights(folder.load(), trained(X, Y, **settings))
    assert json.loads(folder.metrics.read_text()) == evaluate(folder.load()).scores


@pytest.mark.parametrize(
    ("x", "settings", "message"),
    [
        (X, {"seed": 1}, "seed=0, not 1"),
        (X, {"method.name": "plain"}, "clear, not plain"),
        (X[::-1], {}, "not the data"),
    ],
)
def test_resuming_with_other_settings_or_data(tmp_path, x, settings, message):
    folder = RunFolder(tmp_path / "run")
    train_into(folder, dataset_from(X, Y), CLEAR)
    with pytest.raises(UnbraidError, match=message):
        train_into(folder, dataset_from(x, Y), CLEAR | settings, resume=True)


def test_unused_dimensions_are_the_priors_in_the_saved_run(tmp_path, monkeypatch):
    unused = torch.arange(10) % 3 == 0
    monkeypatch.setattr(Sparsity, "unused", lambda self, progress: unused & (progress > 0.5))
    (x, factors), folder = dots(), RunFolder(tmp_path / "run")
    train_into(folder, dataset_from(x, factors=factors), QUICK)
    posterior = folder.load().codes.encode(x[:, None])
    assert torch.equal((posterior.mean == 0).all(0), unused)
    assert torch.equal((posterior.log_var == 0).all(0), unused)
