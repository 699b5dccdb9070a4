import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unbraid import UnbraidError
from unbraid.readers.arrays import described, paired
from unbraid.splits.pairs import PairSettings, pair_sampler
from unbraid.splits.sampling import batch_positions
from unbraid.splits.splits import default_splitter, split_rows
from unbraid.splits.splitters import StratifiedHoldOut

seeds = st.integers(0, 2**32)


def blank(count):
    return np.zeros((count, 1, 1))


def sampler_over(factors, **settings):
    dataset = described(blank(len(factors)), factors=factors)
    return pair_sampler(dataset, dataset.rows, PairSettings(**settings), seed=0)


@given(st.integers(2, 50), st.integers(2, 60), seeds)
def test_an_epoch_has_full_batches_and_repeats_no_sample(count, size, seed):
    full = min(size, count)
    batches = [batch_positions(count, size, seed, step) for step in range(count // full)]
    assert len(set(np.concatenate(batches))) == count // full * full
    batch_positions(count, size, seed, 999)
    np.testing.assert_array_equal(batch_positions(count, size, seed, 0), batches[0])


@given(st.lists(st.integers(1, 40), min_size=2, max_size=5), seeds)
def test_a_fifth_of_each_class_is_held_out_but_never_all(sizes, seed):
    labels = np.repeat(range(len(sizes)), sizes)
    train, held = split_rows(described(blank(len(labels)), y=labels), StratifiedHoldOut(0.2, seed))
    assert sorted([*train, *held]) == list(range(len(labels)))
    for label, size in enumerate(sizes):
        assert (labels[held] == label).sum() == (0 if size == 1 else max(1, round(size / 5)))


def test_a_pair_never_straddles_the_split():
    dataset = paired(blank(50), blank(50))
    train, held = split_rows(dataset, default_splitter(dataset, 0.2, 0))
    assert (len(train), len(held)) == (80, 20)
    assert set(train % 50).isdisjoint(held % 50)


@given(
    st.lists(st.integers(2, 4), min_size=3, max_size=4),
    st.integers(1, 2),
    st.sampled_from(["exactly", "at-most"]),
    seeds,
)
def test_grid_pairs_differ_as_stated_in_any_row_order(sizes, k, count, seed):
    factors = np.random.default_rng(seed).permutation(np.indices(sizes).reshape(len(sizes), -1).T)
    sampler = sampler_over(np.c_[0.1 * factors, np.ones(len(factors))], k=k, count=count)
    rows, changes, changed = sampler.draw(200, k, np.random.default_rng(seed))
    np.testing.assert_array_equal(factors[rows[:, 0]] != factors[rows[:, 1]], changed)
    np.testing.assert_array_equal(changed.sum(1), changes)
    assert set(changes) == ({k} if count == "exactly" else set(range(1, k + 1)))
    np.testing.assert_array_equal(sampler.draw(200, k, np.random.default_rng(seed)).rows, rows)


@pytest.mark.parametrize("share", [1, 0.4])
@pytest.mark.parametrize(
    ("count", "most", "expected"), [("at-most", 2, 1.5), ("exactly", 2, 2), ("at-most", 1, 1)]
)
def test_every_factor_changes_equally_often_on_any_grid(share, count, most, expected):
    grid = np.random.default_rng(0).permutation(np.indices((2, 5, 12)).reshape(3, -1).T)
    factors = grid[: int(share * len(grid))]
    rows, changes, _ = sampler_over(factors, k=2, count=count).draw(
        6000, most, np.random.default_rng(0)
    )
    differs = factors[rows[:, 0]] != factors[rows[:, 1]]
    np.testing.assert_array_equal(differs.sum(1), changes)
    assert differs.mean(0) == pytest.approx([expected / 3] * 3, abs=0.03)


@pytest.mark.parametrize(
    ("factors", "k", "message"),
    [
        (np.random.default_rng(0).normal(size=(30, 3)), 1, "No two samples"),
        (np.indices((3, 3)).reshape(2, -1).T, 2, "only 2 of the factors vary"),
        (np.zeros((9, 2)), 1, "only 0 of the factors vary"),
    ],
)
def test_data_with_no_pairs_in_it(factors, k, message):
    with pytest.raises(UnbraidError, match=message):
        sampler_over(factors, k=k)
