"""Sequences, and pairs that always differ in the same thing."""

from dataclasses import replace

import numpy as np
import pandas
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from made_up import QUICK, bars, dots, flags, saved, write_pictures
from scipy.linalg import eigh, subspace_angles
from scipy.ndimage import correlate, gaussian_filter
from scipy.ndimage import shift as moved
from sklearn.decomposition import PCA

import unbraid
from unbraid import Disentangler, UnbraidError, UnbraidWarning
from unbraid.core.posterior import Posterior
from unbraid.losses.invariance import Invariance, log_independence, log_rates
from unbraid.networks.operators import TransportOperators
from unbraid.planning.pair_terms import least_rate
from unbraid.planning.preparing import make_plan
from unbraid.readers.read_options import ReadOptions
from unbraid.scoring.diagnosis import pair_fault
from unbraid.scoring.evaluation import evaluate
from unbraid.scoring.pair_check import check_pairs
from unbraid.scoring.scores import Evaluation
from unbraid.sources.in_memory import dataset_from
from unbraid.sources.opening import open_data
from unbraid.splits.pairs import GridPairs


def visits(count=150, each=4, seed=0):
    """Rows of 12 measurements, from three traits of a subject and a dose that drifts."""
    rng = np.random.default_rng(seed)
    traits = rng.normal(size=(count, 3)).repeat(each, 0)
    dose = (rng.normal(size=(count, 1)) + 0.3 * rng.normal(size=(count, each)).cumsum(1)).ravel()
    x = np.c_[traits, dose] @ rng.normal(size=(4, 12)) + 0.02 * rng.normal(size=(len(dose), 12))
    return x, np.arange(count).repeat(each), dose, traits


@given(st.lists(st.sampled_from(["a", "b", "c", None]), max_size=30))
def test_each_sample_is_paired_with_those_a_power_of_two_later_in_its_sequence(names):
    names = ["a", *names, "a"]
    found = dataset_from(np.zeros((len(names), 2)), sequences=names).pairs.rows
    places = [[row for row, own in enumerate(names) if own == name] for name in "abc"]
    lags = 1, 2, 4, 8, 16
    expected = [pair for rows in places for n in lags for pair in zip(rows, rows[n:], strict=False)]
    assert sorted(map(tuple, found.tolist())) == sorted(expected)


def test_what_gives_no_pairs_is_named():
    x = np.zeros((4, 2))
    with pytest.raises(UnbraidError, match="No two samples are of one sequence"):
        dataset_from(x, sequences=range(4))
    with pytest.raises(UnbraidError, match="both pairs and sequences"):
        dataset_from(x, sequences=[0, 0, 1, 1], pairs=np.array([[0, 1]]))
    with pytest.warns(UnbraidWarning, match="2 of the samples have no other"):
        dataset_from(x, sequences=[0, 0, 1, None])


def test_frames_follow_their_numbers_and_the_clip_is_no_class(tmp_path):
    write_pictures(tmp_path / "clips", [f"{clip}/{n}.png" for clip in "ab" for n in (8, 9, 10, 11)])
    found = open_data(tmp_path / "clips", ReadOptions(sequence="folder_1"))
    pairs = {tuple(found.ids_of(pair)) for pair in found.pairs.rows}
    steps = (8, 9), (9, 10), (10, 11), (8, 10), (9, 11)
    assert pairs == {(f"{c}/{a}.png", f"{c}/{b}.png") for c in "ab" for a, b in steps}
    assert found.labels is None


def test_a_name_that_each_patient_has_joins_no_two_of_them(tmp_path):
    names = [f"{patient}/visit {v}/{n}.png" for patient in "abc" for v in (1, 2) for n in (1, 2)]
    in_folders = open_data(write_pictures(tmp_path / "in", names), ReadOptions(sequence="folder_2"))
    patients, visit, _ = zip(*(name.split("/") for name in names), strict=True)
    in_columns = dataset_from(np.zeros((12, 2)), subjects=patients, sequences=visit)
    for found in (in_folders, in_columns):
        assert found.pairs.rows.tolist() == np.arange(12).reshape(6, 2).tolist()
    of_patients = dataset_from(tmp_path / "in" / "a", sequences=[0, 0, 1, 1])
    assert of_patients.labels is None


def test_gaps_among_the_subjects_part_no_sequence():
    subjects = ["p", None, "p", "p", None, None, None, None]
    found = dataset_from(np.zeros((8, 2)), subjects=subjects, sequences=np.arange(8) // 2)
    assert (
        found.subjects.numbers.tolist() == [0, 0, 0, 0, 1, 1, 2, 2] and len(found.pairs.rows) == 4
    )


def test_a_patients_id_still_stops_the_command(cli, tmp_path):
    table = pandas.DataFrame(visits(50)[0]).add_prefix("m").assign(clip=np.arange(200) // 4)
    table["patient_id"], table["label"] = [f"P{n // 8}" for n in range(200)], table["clip"] // 2 % 2
    table.to_csv(file := tmp_path / "v.csv", index=False)
    said = cli("train", file, "--sequence", "clip", *flags(), "--out", tmp_path / "run", status=2)
    assert "'patient_id' looks like a subject's id" in said.err


def test_fewer_training_rows_keep_their_partners():
    x, subjects, *_ = visits()
    plan = make_plan(dataset_from(x, sequences=subjects), {"data.max_train": 40})
    assert len(plan.split.train) == 40
    assert len(np.unique(plan.dataset.pairs.within(plan.split.train).rows)) >= 39


def test_a_table_of_visits_trains_by_its_sequences_and_is_judged_without_factors(cli, tmp_path):
    x, subjects, *_ = visits(40)
    table = pandas.DataFrame(x).add_prefix("m").assign(series=subjects)
    table.assign(split=np.where(subjects < 30, "train", "test")).to_csv(
        file := tmp_path / "v.csv", index=False
    )
    cli("train", file, "--sequence", "series", *flags(), "--steps", 60, "--out", tmp_path / "run")
    run = unbraid.load(tmp_path / "run").run_
    assert run.config.method.invariance and run.data.format.shape == (12,)
    assert run.split.held_out.tolist() == [*range(120, 160)] and len(run.held_out.pairs.rows) == 50
    page = (tmp_path / "run/report.html").read_text()
    assert "In 50 pairs, partners differ in" in page and "What changes in a pair" in page
    assert "pair_dimensions" in cli("evaluate", tmp_path / "run", file, "--sequence", "series").out
    cli("encode", tmp_path / "run", file, "--out", tmp_path / "codes.csv")
    assert len(pandas.read_csv(tmp_path / "codes.csv")) == 160


def test_sequences_win_over_labels_and_stay_whole(tmp_path):
    x, y, _ = bars(60)
    file = saved(tmp_path / "d.npz", x=x, y=y, clip=np.arange(60) // 3)
    plan = make_plan(open_data(file, ReadOptions(sequence="clip")), QUICK)
    assert plan.config.method.name == "sw-vae" and len(plan.split.held_out)
    assert not set(plan.split.train // 3) & set(plan.split.held_out // 3)


def test_the_term_follows_from_what_changes_unless_the_user_sets_one():
    x, _ = dots((6, 4, 4))
    drawn = GridPairs(np.arange(96).reshape(6, 4, 4), False).draw(3000, 1, np.random.default_rng(0))

    def weights(rows, **own):
        settings = {f"method.{name}": value for name, value in own.items()}
        method = make_plan(dataset_from(x[rows[:, 0]], pairs=x[rows[:, 1]]), settings).config.method
        return bool(method.sparsity), bool(method.invariance)

    same = drawn.rows[drawn.changed[:, 1]]  # only the row changes
    assert (weights(drawn.rows), weights(same)) == ((True, False), (False, True))
    assert weights(drawn.rows, invariance=0.4) == (False, True)
    assert (weights(same, sparsity=0), weights(same, sparsity=9)) == ((False,) * 2, (True, False))


@given(st.integers(0, 99))
def test_the_least_rate_is_that_of_the_generalised_eigenproblem(seed):
    rng = np.random.default_rng(seed)
    first = rng.normal(size=(80, 4))
    x = np.r_[first, first + rng.normal(size=(80, 4)) * rng.random(4)] @ rng.normal(size=(4, 4))
    changes = x[:80] - x[80:]
    least = eigh(changes.T @ changes / 160, np.cov(x.T, bias=True))[0][0]
    if np.linalg.cond(x) < 500:
        assert least_rate(x) == pytest.approx(least, rel=1e-3)
    assert least_rate(np.ones((40, 3))) == 1


def test_invariance_counts_the_further_dimensions_that_change_and_punishes_a_copy():
    def invariance(mean):
        return Invariance(4)(Posterior(mean, torch.full_like(mean, -20)), 1.0).item()

    torch.manual_seed(0)
    first, other = torch.randn(2, 20_000, 4)
    codes = [torch.cat([first, torch.cat([other[:, :n], first[:, n:]], 1)]) for n in (1, 2, 3)]
    steady = 0.01 / (0.01 + 0.2 * 2 / np.sqrt(np.pi))  # strangers lie 2 / sqrt(pi) apart
    expected = [(n - 1) / 1.2 + (4 - n) * steady for n in (1, 2, 3)]
    assert [*map(invariance, codes)] == pytest.approx(expected, abs=0.01)
    assert invariance(5 * codes[0][:, [0, 1, 2, 2]] + 3) == pytest.approx(expected[0] + 0.75, 0.01)


def test_what_partners_share_lowers_a_dimensions_rate():
    torch.manual_seed(0)
    own, shared = torch.randn(40_000, 3), torch.randn(20_000, 3).repeat(2, 1)
    rates = log_rates(7 * (own + shared * torch.tensor([0, 1, 3]))).exp()
    assert rates.tolist() == pytest.approx([1, 1 / 2, 1 / 10], abs=0.02)


def test_one_dimension_takes_what_drifts_and_the_others_what_stays():
    x, subjects, dose, traits = visits()
    model = Disentangler(random_state=0).fit(x, sequences=subjects)
    held, found = model.run_.split.held_out, evaluate(model.run_)
    moving = max(found.pairs.rates, key=found.pairs.rates.get)
    assert np.corrcoef(found.code[:, moving], dose[held])[0, 1] ** 2 > 0.8
    rest = np.c_[np.delete(found.code, moving, 1), np.ones(len(held))]
    assert (np.linalg.lstsq(rest, traits[held])[1] < 0.1 * len(held)).all()
    assert found.pairs.dimensions < 1.5 < found.pairs.by_pca and pair_fault(found) is None


def blurred_pairs(count=200, shift=0.0, seed=0):
    """Two scans of each texture, each blurred and moved by chance, and the blurs' variances."""
    rng = np.random.default_rng(seed)
    textures = gaussian_filter(rng.normal(size=(count, 12, 12)), (0, 1, 1), mode="wrap")
    blur, moves = rng.uniform(0.2, 0.8, 2 * count), rng.uniform(-shift, shift, 2 * count)
    scans = zip(textures.repeat(2, 0), blur, moves, strict=True)
    x = [moved(gaussian_filter(one, v**0.5), (0, by), mode="nearest") for one, v, by in scans]
    return (0.5 + 0.3 * np.array(x)).clip(0, 1), np.arange(2 * count).reshape(-1, 2), blur


def random_operators(channels):
    operators = TransportOperators(channels, 2)
    torch.nn.init.normal_(operators.filters, std=0.01)
    return operators


@given(st.integers(0, 99), st.integers(1, 3))
def test_an_operator_is_a_filter_that_varies_across_the_picture(seed, channels):
    torch.manual_seed(seed)
    operators = random_operators(channels)
    x, moves = torch.rand(1, channels, 4, 5), torch.randn(1, 2)
    filters = np.tensordot(moves[0], operators.filters.detach(), 1).reshape(3, channels, -1)
    places = 1, *np.meshgrid(*(np.linspace(-1, 1, n) * 3**0.5 for n in (4, 5)), indexing="ij")
    expected = np.zeros(x.shape[1:])
    for place, each in zip(places, filters, strict=True):
        for out, row in enumerate(each):
            kernels = zip(x[0].numpy(), row[:-1].reshape(-1, 3, 3), strict=True)
            filtered = sum(correlate(plane, kernel, mode="nearest") for plane, kernel in kernels)
            expected[out] += place * (filtered + row[-1])
    assert operators(x, moves)[0].detach().numpy() == pytest.approx(expected, abs=1e-5)


def test_operators_explain_their_own_changes_and_not_noise():
    torch.manual_seed(0)
    operators, middle, moves = random_operators(2), torch.rand(40, 2, 9, 9), torch.randn(40, 2)
    half = operators(middle, moves).detach() / 2
    x, code = torch.cat([middle + half, middle - half]), torch.cat([moves, 0 * moves])
    missed = [operators.missed(x, share * code).item() for share in (1, 0.5, 0)]
    assert missed == pytest.approx([0, 0.25, 1], abs=1e-4)
    noisy = x + 0.01 * torch.randn_like(x)
    centre = (noisy[:40] + noisy[40:]) / 2
    ways = [operators(centre, unit.expand(40, 2)).detach() for unit in torch.eye(2)]
    least = np.linalg.lstsq(
        np.c_[ways[0][0].ravel(), ways[1][0].ravel()], (noisy[0] - noisy[40]).ravel()
    )
    assert operators.least_left(noisy)[0].item() == pytest.approx(least[1].item(), rel=1e-3)
    one, two = (TransportOperators(2, count) for count in (1, 2))
    assert 0.5 < one.fit(x) < 0.9 and two.fit(x) == pytest.approx(1, abs=1e-4)
    true, found = (each.filters.detach().flatten(1).T.numpy() for each in (operators, two))
    assert subspace_angles(true, found).max() < 0.01
    assert two.fit(torch.rand(80, 2, 9, 9)) < 0.1 and two.fit(torch.ones(2, 2, 9, 9)) == 0


def test_the_operators_are_counted_in_the_pairs():
    def count(x, **settings):
        data = dataset_from(x, sequences=np.arange(len(x)) // 2)
        return make_plan(data, settings).config.method.operators

    x = blurred_pairs()[0]
    assert (count(x), count(blurred_pairs(shift=0.3)[0])) == (1, 2)
    assert count(x, **{"method.operators": 3}) == 3 and count(x, **{"method.invariance": 0}) == 0
    assert count(np.random.default_rng(0).random(x.shape)) == count(x.reshape(len(x), -1)) == 0
    assert count(np.random.default_rng(0).random((30, 8, 8, 3))) == 0
    assert count(x, **{"method.invariance": 0.3, "method.sparsity": 0}) == 1
    with pytest.raises(UnbraidError, match="operators needs pictures"):
        Disentangler(settings={"method.operators": 1}).fit(x[:, 0], sequences=np.arange(400) // 2)


def test_a_change_too_fine_to_draw_gets_the_first_dimension(tmp_path):
    x, pairs, blur = blurred_pairs(1500)
    model = Disentangler(settings={"training.steps": 300}, random_state=0).fit(x, pairs=pairs)
    model.save(tmp_path / "run")
    held, found = model.run_.split.held_out, evaluate(model.run_)
    assert max(found.pairs.rates, key=found.pairs.rates.get) == 0
    assert abs(np.corrcoef(found.code[:, 0], blur[held])[0, 1]) > 0.5
    assert pair_fault(found) is None and found.pairs.explained > 0.3
    operators = model.run_.codes.model["operators"]
    pictures, code = torch.tensor(found.inputs.take(found.dataset.rows)), torch.tensor(found.code)
    change = pictures[::2] - pictures[1::2]
    left = change - operators(pictures[1::2] + change / 2, (code[::2] - code[1::2])[:, :1])
    share = 1 - left.square().sum() / change.square().sum()
    assert found.pairs.explained == pytest.approx(share.item(), abs=1e-3)
    assert unbraid.load(tmp_path / "run").transform(x) == pytest.approx(model.transform(x))


@pytest.mark.parametrize(
    "given", [{"sequences": np.arange(160) // 4}, {"pairs": np.arange(160).reshape(-1, 2)}]
)
def test_compare_takes_sequences_or_pairs(given):
    runs = unbraid.compare(visits(40)[0], methods=["sw-vae"], seeds=1, settings=QUICK, **given)
    assert 1 <= runs["pair_dimensions"].item() <= 10


def test_the_check_counts_dimensions_and_notices_a_code_that_fails():
    x, subjects, dose, traits = visits(60, 2)
    run = Disentangler(settings=QUICK).fit(x, sequences=subjects).run_
    data = dataset_from(x, sequences=subjects)

    def checked(*columns):
        code = np.pad(code := np.column_stack(columns), ((0, 0), (0, 10 - code.shape[1])))
        found = Evaluation(data, inputs := run.inputs(data), code.astype(np.float32))
        found.pairs = check_pairs(run, found, inputs)
        return found

    assert checked(traits, dose, -dose).pairs.dimensions == pytest.approx(2)
    found = checked(traits, dose)
    assert found.pairs.dimensions == pytest.approx(1)
    within = np.square(dose[::2] - dose[1::2]).mean() / 2 / dose.var()
    assert found.pairs.rates == pytest.approx({0: 0, 1: 0, 2: 0, 3: within})
    white = PCA(4, whiten=True).fit_transform(found.inputs.take(data.rows))
    shares = (squares := np.square(white[::2] - white[1::2])) / squares.sum(1, keepdims=True)
    assert found.pairs.by_pca == pytest.approx((1 / np.square(shares).sum(1)).mean(), rel=1e-3)
    assert checked(traits).pairs.explained == pytest.approx(0, abs=1e-4)
    assert "misses what changes" in pair_fault(checked(traits))
    noise = checked(np.random.default_rng(0).normal(size=(120, 6)))
    noise.pairs = replace(noise.pairs, explained=0.9)
    assert "did not separate" in pair_fault(noise)
    found.pairs = replace(found.pairs, explained=0.3, possible=0.7)
    assert "explain 70% of how held-out partners differ" in pair_fault(found)


def test_two_dimensions_that_change_alike_cost_by_their_correlation():
    changes = np.random.default_rng(0).normal(size=(50, 2)) @ [[1, 0.8], [0, 0.6]]
    changes -= changes.mean(0)
    found = log_independence(torch.tensor(np.r_[changes + 3, 0 * changes + 3]))
    assert found.item() == pytest.approx(np.log(1 - np.corrcoef(changes.T)[0, 1] ** 2), abs=0.01)
    assert log_independence(torch.randn(8, 1)) == 0


def test_copies_and_a_columns_name_are_refused():
    x, subjects, *_ = visits(20, 2)
    with pytest.raises(UnbraidError, match="partners in the pairs are identical"):
        Disentangler().fit(x[::2].repeat(2, 0), sequences=subjects)
    with pytest.raises(UnbraidError, match="Pass the column itself"):
        Disentangler().fit(x, sequences="visit")
