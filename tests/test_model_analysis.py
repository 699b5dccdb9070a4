"""The audit of anyone's model, from Python and from the command line."""

import json

import numpy as np
import pandas
import pytest
import torch
from made_up import bars
from scipy import stats
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from torch.utils.data import DataLoader, TensorDataset

import unbraid
from unbraid import UnbraidError, UnbraidWarning

RNG = np.random.default_rng(0)
Y = RNG.integers(2, size=400)
SOUTH = RNG.random(400) < 0.2 + 0.6 * Y
SUSPECTS = pandas.DataFrame(
    {
        "age": (50 + 10 * Y + RNG.normal(0, 8, 400)).round(1),
        "site": np.where(SOUTH, "south", "<b>north"),
        "day": RNG.choice([*"abc"], 400),
    }
)
X = np.c_[2 * Y - 1 + RNG.normal(size=400), SOUTH - 0.5]
LOGITS = X @ [1, 3]
NAMES = np.array(["benign", "malignant"])


def audited(predictions, y=Y, suspects=SUSPECTS, **more):
    return unbraid.audit(None, y, predictions=predictions, suspects=suspects, **more)


def test_it_names_the_site_and_not_what_only_goes_with_the_label():
    assert audited(expit(LOGITS)).leans_on == ["site"]
    assert audited(expit(X[:, 0])).leans_on == []
    assert audited(expit(LOGITS + (SUSPECTS.age - 55) / 20)).leans_on == ["site", "age"]


def test_a_cell_has_its_accuracy_and_jeffreys_interval_by_subject():
    found = audited(LOGITS > 0, Y == 1, subjects=np.arange(400) // 2)
    rows = SOUTH & (Y == 0)
    right, count = (LOGITS[rows] <= 0).mean(), len(set(np.flatnonzero(rows) // 2))
    ends = stats.beta.interval(0.95, right * count + 0.5, (1 - right) * count + 0.5)
    cell = found.cells.loc["site", "south", "False"]
    assert cell.tolist() == pytest.approx([rows.sum(), count, right, *ends])
    assert found.suspects.score["site"] == found.cells.score["site"].min()


@pytest.mark.parametrize(
    ("predictions", "y"),
    [
        (LOGITS, Y),
        (torch.tensor(LOGITS, requires_grad=True)[:, None], Y),
        (pandas.Series(expit(LOGITS)), Y),
        (pandas.Series(expit(LOGITS), name="model_0"), Y),
        (pandas.Series(expit(-LOGITS), name="p_benign"), NAMES[Y]),
        (np.c_[0 * LOGITS, LOGITS], NAMES[Y]),
        (np.c_[expit(-LOGITS), expit(LOGITS)], Y + 1),
        (np.c_[expit(LOGITS), expit(-LOGITS)], np.array(["2", "10"])[Y]),
        ({"p_malignant": expit(LOGITS), "p_benign": expit(-LOGITS)}, NAMES[Y]),
        ({"P(Malignant)": expit(LOGITS), "benign_prob": expit(-LOGITS)}, NAMES[Y]),
    ],
)
def test_every_form_of_probabilities_gives_the_same(predictions, y):
    found, usual = (one.suspects for one in (audited(predictions, y), audited(expit(LOGITS))))
    pandas.testing.assert_frame_equal(found[["effect", "score"]], usual[["effect", "score"]])


@pytest.mark.parametrize("names", [NAMES, np.array([False, True]), np.array([1, 2])])
def test_classes_may_be_predicted_in_the_labels_spelling(names):
    said = 1 * (LOGITS > 0)
    score = np.mean([(said == Y)[k == Y].mean() for k in (0, 1)])
    assert f"accuracy is {score:.1%}" in str(audited(names[said], names[Y]))


def test_a_module_is_run_as_in_testing_and_is_left_as_it_was():
    module = torch.nn.Sequential(torch.nn.Dropout(), torch.nn.Linear(2, 1, bias=False))
    module[1].weight.data = torch.tensor([[1.0, 3]])
    shuffled = DataLoader(TensorDataset(torch.tensor(X), torch.tensor(Y)), shuffle=True)
    for samples in (X, pandas.DataFrame(X), torch.tensor(X), shuffled):
        found = unbraid.audit(samples, Y, model=module, suspects=SUSPECTS).suspects.effect
        np.testing.assert_allclose(found, audited(LOGITS).suspects.effect, atol=1e-6)
    assert module[0].training


def test_an_estimator_may_know_classes_that_these_samples_lack():
    labels = np.where(np.arange(400) < 20, "atypical", NAMES[Y])
    model = LogisticRegression().fit(X, labels)
    found = unbraid.audit(X[20:], labels[20:], model=model, sites=SUSPECTS.site[20:].to_numpy())
    right = model.predict(X[20:]) == labels[20:]
    assert found.leans_on == ["sites"]
    assert found.cells.score @ found.cells.samples == pytest.approx(right.sum())


def test_a_number_has_its_mean_error_in_each_cell():
    age = SUSPECTS.age
    answers = age + 6 * SOUTH + X[:, 0]
    found = audited(answers, age, SUSPECTS[["site", "day"]])
    assert found.leans_on[0] == "site"
    assert found.suspects.score["site"] == pytest.approx((answers - age)[SOUTH].abs().mean())


@pytest.mark.parametrize(
    ("count", "step", "noise", "rounded", "said"),
    [(30, 7, 0.3, True, "accuracy"), (30, 1, 3, True, "error"), (5, 1, 0.3, False, "error")],
)
def test_whole_numbers_are_classes_if_the_predictions_mostly_hit(count, step, noise, rounded, said):
    y = np.arange(400) % count
    answers = y + noise * np.random.default_rng(0).normal(size=400)
    answers = answers.round().clip(0, count - 1) if rounded else answers
    assert f"{said} is" in str(audited(step * answers, step * y))


def test_an_arrays_columns_are_in_scikit_learns_order_even_for_numbers_as_text():
    y = (np.arange(400) % 12).astype(str)
    assert "is 100.0%" in str(audited(1.0 * (y[:, None] == np.unique(y)), y))


def test_a_loaders_own_rows_and_whole_numbers_reach_the_module():
    module, x = torch.nn.Linear(1, 1, bias=False), (100 * LOGITS[:, None]).astype(int)
    module.weight.data[:], rows = 0.01, list(range(399, 99, -1))
    loader = DataLoader(list(zip(x, Y, strict=True)), 32, sampler=rows)
    found = unbraid.audit(loader, Y[rows], model=module, suspects=SUSPECTS.loc[rows])
    assert str(found) == str(audited(x[rows] / 100, Y[rows], SUSPECTS.loc[rows]))


def test_a_model_can_lean_on_both_ends_of_a_number():
    dose = np.random.default_rng(2).normal(size=400)
    assert audited(X[:, 0] + np.abs(dose) - 1, suspects={"dose": dose}).leans_on == ["dose"]


def test_a_model_can_lean_on_what_is_missing():
    assert audited(LOGITS, suspects={"dose": np.where(SOUTH, np.nan, X[::-1, 0])}).leans_on


def test_too_few_subjects_clear_nothing():
    found = audited(LOGITS, suspects={"site": SOUTH, "ward": Y}, subjects=2 * Y + SOUTH)
    assert found.suspects.verdict.tolist() == ["cannot tell"] * 2


def test_samples_without_an_answer_are_left_out():
    with pytest.warns(UnbraidWarning, match="5 samples lack"):
        found = audited(np.where(np.arange(400) < 5, np.nan, LOGITS))
    assert str(found) == str(audited(LOGITS[5:], Y[5:], SUSPECTS[5:]))


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"predictions": None}, "either model= or"),
        ({"suspects": None}, "Pass suspects="),
        ({"y": None}, "true class or number"),
        ({"predictions": LOGITS[1:]}, "predictions has 399 rows"),
        ({"predictions": 100 * expit(LOGITS)}, "neither classes, probabilities nor logits"),
        ({"predictions": NAMES[Y]}, "as the labels spell it"),
        ({"predictions": np.arange(400) % 3, "y": np.arange(400) % 3 + 1}, "as the labels spell"),
        ({"predictions": np.c_[X, X], "y": NAMES[Y]}, "the 4 columns"),
        ({"predictions": expit(-LOGITS), "y": NAMES[Y]}, "may be another's"),
        ({"predictions": {"u": expit(LOGITS), "v": expit(-LOGITS)}, "y": NAMES[Y]}, "another's"),
        ({"predictions": {"p_not_malignant": expit(-LOGITS)}, "y": NAMES[Y]}, "another's"),
        ({"predictions": {"benign": LOGITS, "odd": LOGITS}, "y": NAMES[Y]}, "each class a column"),
        ({"predictions": np.c_[X, LOGITS], "y": Y + 1}, "each class a column"),
        ({"predictions": (10 * expit(LOGITS)).round()}, "neither classes, probabilities"),
        ({"predictions": np.r_[-1, expit(LOGITS[1:])]}, "mostly probabilities, but 1 are not"),
        ({"predictions": None, "model": abs}, "Pass them as X"),
        ({"covariates": SUSPECTS.age}, "'age' is given twice"),
    ],
)
def test_a_mistake_is_named(given, said):
    with pytest.raises(UnbraidError, match=said):
        audited(**{"predictions": LOGITS} | given)


def test_the_command_needs_no_features_and_audits_only_the_held_out_rows(cli, tmp_path):
    parts = np.where(np.arange(400) < 100, "train", "test")
    table = SUSPECTS.assign(label=NAMES[Y], p_malignant=expit(LOGITS), p_benign=expit(-LOGITS))
    table.assign(split=parts).to_csv(file := tmp_path / "answers.csv", index=False)
    flags = "--prediction", "p_*", "--suspect", "age", "--site", "site", "--suspect", "day"
    printed = cli("audit", file, *flags, "--out", tmp_path / "audit").out
    expected = audited(LOGITS[100:], NAMES[Y][100:], SUSPECTS[100:])
    assert printed.splitlines()[0] == str(expected).splitlines()[0]
    saved = json.loads((tmp_path / "audit/audit.json").read_text())
    assert saved["leans_on"] == ["site"]
    assert saved["suspects"]["site"]["effect"] == pytest.approx(expected.suspects.effect["site"])
    page = (tmp_path / "audit/audit.html").read_text("utf-8")
    assert "&lt;b&gt;north" in page and "<b>north" not in page


@pytest.mark.parametrize("is_number", [False, True])
def test_without_suspects_it_finds_the_slice_of_a_table(is_number, cli, tmp_path):
    rng, hard = (
        np.random.default_rng(1),
        ((SUSPECTS.day == "b") & (is_number | (Y == 1))).to_numpy(),
    )
    if is_number:
        truth, answers = X[:, 0], X[:, 0] + rng.normal(0, 1 + 4 * hard)
    else:
        truth, answers = Y, np.where(rng.random(400) < 0.05 + 0.6 * hard, 1 - Y, Y)
    found = unbraid.audit(SUSPECTS, truth, predictions=answers)
    *classes, (rule, label, rows, score, *_) = found.slices.itertuples(index=False)
    assert [one.label for one in classes] == ["1"] * (not is_number)
    assert (rule, label) == ("day: b", "" if is_number else "1")
    assert rows.tolist() == np.flatnonzero(hard).tolist()
    assert score == pytest.approx(
        (abs(answers - truth) if is_number else answers == Y)[hard].mean()
    )
    SUSPECTS.assign(truth=truth, said=answers).to_csv(file := tmp_path / "a.csv", index=False)
    flags = "--target" if is_number else "--label", "truth", "--prediction", "said"
    assert cli("audit", file, *flags, "--out", tmp_path).out.startswith(str(found))


def test_it_finds_and_shows_the_pictures_on_which_it_fails(tmp_path):
    x, y, style = bars(300)
    wrong = (style == style[0]) & (np.arange(300) % 5 > 0)
    answers = np.where(wrong, (y + 1) % (y.max() + 1), y).astype(float)
    answers[:7] = np.nan
    found = unbraid.audit(x, y, predictions=answers, out=tmp_path)
    assert (style[found.slices.rows.iloc[-1]] == style[0]).mean() > 0.9
    assert "Samples of the slice" in (tmp_path / "audit.html").read_text("utf-8")


def test_subjects_that_fail_at_random_make_no_slice():
    def slices(seed):
        rng, who = np.random.default_rng(seed), np.arange(400) // 10
        x = rng.normal(size=(40, 5))[who] + rng.normal(0, 0.1, (400, 5))
        answers = (who % 2) ^ (rng.random(40) < 0.3)[who]
        return len(unbraid.audit(x, who % 2, predictions=answers, subjects=who).slices)

    assert sum(map(slices, range(5))) == 0


def test_a_notebook_shows_names_as_text():
    shown = audited(LOGITS, suspects={"<i>site": SOUTH})._repr_html_()
    assert shown.count("&lt;i&gt;site") == 2 and "<i>" not in shown


def test_a_dry_run_says_how_the_predictions_are_read(tmp_path, cli):
    SUSPECTS.assign(label=NAMES[Y], score=LOGITS).to_csv(path := tmp_path / "t.csv", index=False)
    given = "--prediction", "score", "--suspect", "site", "--out", tmp_path / "a", "--dry-run"
    printed = cli("audit", path, *given).out
    assert "the logit of the class 'malignant'" in printed and "Suspects    'site'" in printed
    assert not (tmp_path / "a").exists()


def test_numbered_sites_are_no_amounts(tmp_path, cli):
    rng = np.random.default_rng(1)
    site, age = rng.integers(20, size=400), rng.integers(30, 60, 400)
    said = expit(X[:, 0] + 2 * (site % 2) - 1 + (age - 45) / 15)
    found = audited(said, suspects={"site": site, "age": age})
    assert found.leans_on == ["site", "age"]
    assert [len(found.cells.loc[name]) for name in found.leans_on] == [40, 8]
    assert len(audited(expit(X[:, 0]), suspects=None, sites=site).cells) == 40
    pandas.DataFrame({"label": Y, "p": X[:, 0], "s": site}).to_csv(path := tmp_path / "t.csv")
    cli("audit", path, "--prediction", "p", "--site", "s", "--out", tmp_path)
    assert len(json.loads((tmp_path / "audit.json").read_text())["suspects"]["s"]["cells"]) == 40


def test_outputs_in_another_order_need_their_classes():
    order, y = ["mild", "moderate", "severe", "none"], np.arange(400) % 4
    x, names, module = 5 * np.eye(4)[y], np.array(order)[y], torch.nn.Linear(4, 4)
    module.load_state_dict({"weight": torch.eye(4), "bias": torch.zeros(4)})
    with pytest.raises(UnbraidError, match="classes="):
        unbraid.audit(x, names, model=module, suspects=SUSPECTS)
    found = unbraid.audit(x, names, model=module, suspects=SUSPECTS, classes=order)
    assert "is 100.0%" in found.summary and "If it trained on these" in found.summary
    said = found.refit_head("site").model(torch.tensor(x).float())
    assert said.argmax(1).tolist() == y.tolist()
    reversed_ = audited(expit(-LOGITS), NAMES[Y], classes=NAMES[::-1]).suspects.score
    assert reversed_.tolist() == audited(expit(LOGITS)).suspects.score.tolist()


def test_an_estimators_own_threshold_decides_what_is_right():
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.1).fit(X, Y)
    cells = unbraid.audit(X, Y, model=model, sites=SOUTH).cells
    assert cells.score @ cells.samples == pytest.approx((model.predict(X) == Y).sum())


@pytest.mark.parametrize("said", [expit(LOGITS), 1 * (LOGITS > 0), np.c_[-LOGITS, LOGITS]])
def test_minus_one_for_no_label_is_named(said):
    y = np.where(np.arange(400) < 50, -1, Y)
    with pytest.raises(UnbraidError, match="never predicts -1"):
        audited(said, y)
    with pytest.warns(UnbraidWarning, match="-1 is taken for a class") as caught:
        unbraid.Disentangler().fit(X, y)
    assert {warning.filename for warning in caught} == {__file__}


def test_labels_may_come_from_a_loader_and_suspects_from_x():
    module, frame = torch.nn.Linear(2, 1), pandas.DataFrame(X, columns=["signal", "site"])
    module.load_state_dict({"weight": torch.tensor([[1.0, 3]]), "bias": torch.zeros(1)})
    loader = DataLoader(TensorDataset(torch.tensor(X), torch.tensor(Y)), 32, shuffle=True)
    assert unbraid.audit(loader, model=module, suspects=SUSPECTS).leans_on == ["site"]
    assert unbraid.audit(frame, Y, model=module, suspects=["site"]).leans_on == ["site"]
    with pytest.raises(UnbraidError, match=r"batch of the shape \(64, 1\)"):
        unbraid.audit(X[:, :1], Y, model=module, suspects=SUSPECTS)


def test_what_cannot_be_told_is_no_all_clear_and_gets_no_head():
    found = unbraid.audit(X, Y, model=LogisticRegression().fit(X, Y), sites=Y)
    assert found.summary.startswith("Nothing can be told")
    with pytest.raises(UnbraidError, match="no head can tell"):
        found.refit_head("sites")


def test_a_shrunken_number_fails_at_the_truths_extremes_and_in_no_other_slice():
    rng = np.random.default_rng(0)
    age = 20 + rng.exponential(10, 1000)
    x = pandas.DataFrame({"thickness": -age + rng.normal(0, 9, 1000), "b": rng.normal(size=1000)})
    slices = unbraid.audit(x, age, predictions=15 + age / 2 + rng.normal(size=1000)).slices
    assert [rule[:16] for rule in slices.rule] == ["true value: over"]
