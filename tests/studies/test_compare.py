import csv
import statistics
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import bars, flags, saved
from PIL import Image

from unbraid import UnbraidError, UnbraidWarning
from unbraid.data.dataset import Part
from unbraid.planning.preparing import make_plan
from unbraid.readers.arrays import described
from unbraid.readers.read_options import ReadOptions
from unbraid.runs.fitting import fit
from unbraid.studies import pool, tables
from unbraid.studies.jobs import Job, Result, _unseen_scores
from unbraid.studies.protocols import check_k, with_styles, withhold

LABELS, STYLES = np.indices((3, 4, 100)).reshape(3, -1)[:2]
GRID = described(np.zeros((1200, 1, 1)), y=LABELS, style=STYLES)


def records(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("dataset", [GRID, replace(GRID, restyle=lambda styles: styles)])
@given(k=st.integers(1, 3), split=st.integers(0, 999), share=st.sampled_from([0, 0.1]))
def test_training_shows_k_styles_of_each_class_and_a_rare_share_of_others(dataset, k, split, share):
    arranged, seen = withhold(dataset, k, split, share)
    usual = seen[LABELS, arranged.styles.numbers]
    train, test = (arranged.parts == part for part in (Part.TRAIN, Part.TEST))
    assert seen.sum(1).tolist() == [k] * 3
    assert (~usual[train]).mean() == pytest.approx(share, abs=0.4 * share)
    assert usual[test].any()
    assert not usual[test].all()
    np.testing.assert_array_equal(withhold(dataset, k, split, share).dataset.parts, arranged.parts)


def test_the_datas_own_split_is_respected():
    own = np.where(np.arange(1200) % 4, Part.TRAIN, Part.TEST)
    arranged = withhold(replace(GRID, parts=own), 2, 0, 0.05).dataset
    np.testing.assert_array_equal(arranged.parts[arranged.rows], own[arranged.rows])


def test_empty_cells_and_missing_styles():
    styles = np.where((LABELS == 0) & (STYLES > 1), "", STYLES.astype(str))
    with pytest.warns(UnbraidWarning) as said:
        dataset = with_styles(described(GRID.samples, y=LABELS, style=styles))
    assert "200 of the samples, which have no style" in str(said[0].message)
    assert "'0 in 2', '0 in 3'" in str(said[1].message)
    assert all(
        withhold(dataset, 2, split).seen[0].tolist() == [True, True, False, False]
        for split in range(9)
    )
    with pytest.raises(UnbraidError, match="'0' has fewer than 3"):
        check_k(dataset, 3)


def test_the_offset_removes_a_shortcut_that_plain_takes():
    # The ground is plain to see and right nine times in ten. The bar is faint and always right.
    rng = np.random.default_rng(0)
    y, style = np.indices((2, 2, 600)).reshape(3, -1)[:2]
    x = rng.normal(0.3 + 0.4 * style[:, None, None], 0.05, (len(y), 8, 8))
    x[np.arange(len(y)), 2 + 3 * y] += 0.035
    dataset = described(x, y=y, style=style)
    withheld = next(
        found
        for split in range(20)
        if (found := withhold(dataset, 1, split, 0.1)).seen.any(0).all()
    )
    settings = {"training.steps": 120, "method.augment": 0, "network.width": 4}
    plain, debiased = (
        _unseen_scores(fit(make_plan(withheld.dataset, settings | {"method.name": name})), withheld)
        for name in ("plain", "plain-debiased")
    )
    assert debiased["unseen_accuracy"] > plain["unseen_accuracy"] + 0.1
    assert debiased["seen_accuracy_training_prior"] > debiased["seen_accuracy"]


@pytest.mark.real_workers
def test_a_study_survives_failed_runs_and_carries_on(cli, tmp_path, monkeypatch):
    x, y, style = bars(180)
    study, data = tmp_path / "study", saved(tmp_path / "a.npz", x=x, y=y, style=style)
    methods = "plain,clear-debiased,clear:training.learning_rate=1e30"
    command = [
        "compare",
        data,
        "--seen-styles",
        2,
        "--splits",
        1,
        "--jobs",
        2,
        "--out",
        study,
        *flags(),
    ]
    start = pool._Worker.__init__

    def kill_one(worker, job, folder):
        start(worker, job, folder)
        if job.method == "clear-debiased":
            worker.process.kill()

    with monkeypatch.context() as patch:
        patch.setattr(pool._Worker, "__init__", kill_one)
        cli(*command, "--methods", methods, status=1)
    plain, killed, diverged = records(study / "runs.csv")
    assert (plain["error"], "status -9" in killed["error"], "diverged" in diverged["error"]) == (
        "",
        True,
        True,
    )

    outcome = cli(*command, "--methods", "plain,clear-debiased")
    assert "1 already done" in outcome.err
    assert outcome.out == (study / "summary.md").read_text(encoding="utf-8")
    assert "`method.code_size`: 16 for plain; 32 for clear-debiased" in outcome.out
    again, finished = records(study / "runs.csv")
    assert (again, finished["error"]) == (plain, "")
    assert 0 < float(finished["macro_aupr"]) <= 1
    assert all(Image.open(study / name).width > 500 for name in ("absolute.png", "relative.png"))
    assert "other settings" in cli(*command, "--methods", "plain", "--steps", 7, status=2).err


def test_tables_give_the_spread_and_the_ratio_to_plain(tmp_path):
    values = {"plain": [0.2, 0.5, 0.4], "clear": [0.4, 0.5, 0.6]}
    results = [
        Result(
            job=Job(
                data="",
                read_options=ReadOptions(),
                method=name,
                settings={"method.name": name, "seed": seed},
            ),
            scores={"accuracy": value},
        )
        for name in values
        for seed, value in enumerate(values[name])
    ]
    tables.write_tables(results, tmp_path)
    clear = records(tmp_path / "summary.csv")[1]
    expected = {
        "mean": 0.5,
        "std": 0.1,
        "relative_mean": 1.5,
        "relative_std": statistics.stdev([2, 1, 1.5]),
    }
    assert {key: float(clear[key]) for key in expected} == pytest.approx(expected)
    assert "| clear | 3 | 0.500 ± 0.100 |" in (tmp_path / "summary.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--methods plain --seen-styles 3", "Choose from 1 to 2"),
        ("--methods plain --seen-styles two", "numbers with commas"),
        ("--methods plain --seen-styles 1 --rare-share 5", "write 0.01"),
        ("--methods plain --splits 2", "go with --seen-styles"),
        ("--methods plain,sw-vae", "needs pairs"),
        ("--methods plain,clear --set method.bta=1", "Did you mean 'method.beta'"),
        ("--methods clear:beta", "NAME:KEY=VALUE"),
    ],
)
def test_mistakes_are_found_before_any_run(cli, tmp_path, options, message):
    x, y, style = bars()
    data = saved(tmp_path / "a.npz", x=x, y=y, style=style)
    assert (
        message in cli("compare", data, "--out", tmp_path / "study", *options.split(), status=2).err
    )
    assert not (tmp_path / "study").exists()


def test_the_summary_says_whether_the_methods_had_the_same_settings():
    def summary(**rates):
        results = [
            Result(
                job=Job(data="d", read_options=ReadOptions(), method=name, settings={"seed": 0}),
                scores={"accuracy": 0.5},
                config={"training.learning_rate": rate, "method.beta": len(name)},
            )
            for name, rate in rates.items()
        ]
        return tables.markdown(results)

    same = "Every method had the same network"
    assert same in summary(clear=0.1, gvae=0.1)
    assert same not in summary(clear=0.1) + summary(clear=0.1, gvae=0.2)
    assert "`training.learning_rate`: 0.1 for clear; 0.2 for gvae" in summary(clear=0.1, gvae=0.2)


def test_markdown_escapes_an_underscore_only_where_it_could_mark_emphasis():
    assert tables.as_text("warm_up _a_ b__c *d*") == r"warm_up \_a\_ b\_\_c \*d\*"
