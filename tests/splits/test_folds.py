import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from unbraid.splits.folds import cell_folds, row_folds, site_folds

ROWS = st.lists(st.tuples(st.integers(0, 2), st.integers(0, 3), st.integers(0, 25)), min_size=12)


@given(ROWS, st.integers(0, 9))
def test_no_subject_is_on_both_sides_and_no_row_is_tested_twice(rows, seed):
    y, sites, subjects = np.array(rows).T
    by_row = row_folds(y, subjects, 3, seed)
    for folds in (by_row, cell_folds(y, sites, subjects, 4, seed), site_folds(sites, subjects, 3)):
        tested = [row for _, test in folds for row in test]
        assert len(tested) == len(set(tested))
        assert not any(set(subjects[train]) & set(subjects[test]) for train, test in folds)


@given(ROWS, st.integers(0, 9))
def test_a_cell_is_held_out_whole_and_its_class_still_trains(rows, seed):
    y, sites, _ = np.array(rows).T
    for train, test in cell_folds(y, sites, np.arange(len(y)), 4, seed):
        assert not set(4 * y[train] + sites[train]) & set(4 * y[test] + sites[test])
        assert set(y[test]) <= set(y[train])


def test_every_row_is_tested_where_that_is_possible():
    y, sites, rows = np.arange(24) % 2, np.arange(24) // 8, np.arange(24)
    for folds in (
        row_folds(y, rows, 3, 0),
        cell_folds(y, sites, rows, 3, 0),
        site_folds(sites, rows, 3),
    ):
        assert [len(test) for _, test in folds] == [8, 8, 8]
