from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import QUICK, bars, dots, patients
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import LeaveOneGroupOut, cross_val_score

import unbraid
from unbraid.data.fingerprint import fingerprint
from unbraid.planning.configuring import configure
from unbraid.planning.preparing import make_plan, split_data
from unbraid.sources.in_memory import dataset_from
from unbraid.splits.splitters import StratifiedHoldOut

X, Y, _ = bars(60)


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 9)), min_size=2), st.integers(0, 9))
def test_a_group_is_never_parted(rows, seed):
    y, groups = np.array(rows).T
    ((train, held),) = StratifiedHoldOut(0.3, seed).split(y, y, groups)
    assert sorted([*train, *held]) == list(range(len(y)))
    assert len(train) and not set(groups[train]) & set(groups[held])


def test_groups_of_mixed_classes_are_held_out_by_their_share():
    groups = np.arange(100) // 10
    y = (groups + np.arange(100)) % 10  # each group starts with another class
    ((_, held),) = StratifiedHoldOut(0.2).split(y, y, groups)
    assert len(held) == 20


def test_scikit_learn_takes_our_splitters():
    y = ["a"] * 30 + ["b"] * 10
    assert cross_val_score(DummyClassifier(), X[:40], y, cv=StratifiedHoldOut()).tolist() == [0.75]


def test_a_chosen_split_stands_even_if_it_holds_out_a_whole_class():
    setup = configure(dataset_from(X, Y, subjects=Y), QUICK)
    train, held = split_data(setup, LeaveOneGroupOut())
    assert (set(Y[train]), set(Y[held]), len(train) + len(held)) == ({1, 2}, {0}, 60)


@pytest.mark.parametrize("supervision", ["y", "factors"])
def test_no_subject_straddles_a_models_split(supervision):
    x, factors = dots()
    subjects = np.array([f"patient {n}" for n in factors[:, 1]])
    known = {"y": {"y": factors[:, 0]}, "factors": {"factors": factors}}[supervision]
    train, held = unbraid.Disentangler(settings=QUICK).fit(x, subjects=subjects, **known).run_.split
    assert (len(set(subjects[train])), len(set(subjects[held])), len(held)) == (3, 1, 12)


def test_a_subject_on_both_sides_of_the_datas_own_split_is_not_scored():
    dataset = replace(dataset_from(X, Y, subjects=np.arange(60) // 8), parts=np.arange(60) // 50)
    with pytest.warns(unbraid.UnbraidWarning, match="6 held-out samples are of a subject"):
        assert make_plan(dataset, QUICK).split.held_out.tolist() == [56, 57, 58, 59]


def test_subjects_are_checked_and_are_no_feature():
    table = patients().assign(ward=lambda rows: [f"w{n % 12}" for n in range(len(rows))])
    with pytest.warns(unbraid.UnbraidWarning, match="'ward' repeats"):
        dataset = dataset_from(table, table.pop("label"), subjects=table["ward"])
    assert "ward" not in make_plan(dataset, {}).format.features
    assert fingerprint(dataset) != fingerprint(replace(dataset, subjects=None))
    with pytest.raises(unbraid.UnbraidError, match="subjects"):
        dataset_from(X, Y, subjects=[1, 2])
