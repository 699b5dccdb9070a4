"""Work must grow with the columns, and not with their square. Lines of Python are counted."""

import sys
import warnings

import numpy as np
import pandas
import pytest
from made_up import QUICK

import unbraid
from unbraid.groups.clustering import _principal_axes
from unbraid.groups.style_axes import within_class_axes
from unbraid.planning.preparing import make_plan
from unbraid.sources.in_memory import dataset_from

rng = np.random.default_rng(0)


class Name(str):
    """Counts how often it is compared, as a search through a list of names does unseen."""

    compared = 0
    __hash__ = str.__hash__

    def __eq__(self, other):
        Name.compared += 1
        return str.__eq__(self, other)

    def __str__(self):
        return self


def work_for(columns, path):
    table = pandas.DataFrame(rng.normal(size=(12, columns)).round(2)).add_prefix("g")
    table.assign(label=np.arange(12) % 2).to_csv(path, sep=";", decimal=",", index=False)
    named, lines, Name.compared = table.rename(columns=Name), 0, 0

    def count(frame, event, _):
        nonlocal lines
        lines += 1
        return count if frame.f_code.co_filename.startswith(unbraid.__path__[0]) else None

    before = sys.gettrace()
    sys.settrace(count)
    try:
        with warnings.catch_warnings(action="ignore"):
            model = unbraid.Disentangler(settings=QUICK).fit(path)
            model.predict(path)
            model.swap(named[:1], named[:1])
    finally:
        sys.settrace(before)
    return lines + Name.compared


def test_ten_times_the_columns_cost_at_most_ten_times_the_work(tmp_path):
    work_for(5, tmp_path / "a.csv")  # imports
    assert work_for(600, tmp_path / "a.csv") < 10 * work_for(60, tmp_path / "a.csv")


@pytest.mark.parametrize(("columns", "rate"), [(2000, 3e-3), (6000, 1e-3)])
def test_the_rate_falls_for_very_wide_tables_unless_it_is_set(columns, rate):
    data = dataset_from(rng.normal(size=(6, columns)), np.arange(6) % 2)
    assert make_plan(data, {}).config.training.learning_rate == pytest.approx(rate)
    assert make_plan(data, {"training.learning_rate": 1}).config.training.learning_rate == 1


def test_the_axes_of_wide_data_are_those_of_its_covariance():
    x = rng.normal(size=(30, 3)) * [9, 5, 3] @ rng.normal(size=(3, 1100))
    x += rng.normal(size=x.shape)
    spread = x.std(0) + 1e-4
    expected = np.linalg.svd((x - x.mean(0)) / spread, full_matrices=False)[2][:3]
    found = _principal_axes(x)[1] * spread[:, None]
    np.testing.assert_allclose(np.abs(expected @ found), np.eye(3), atol=1e-6)
    sites = np.repeat([0, 1, 2], [5, 10, 15])
    shifts = pandas.DataFrame(x - x.mean(0)).groupby(sites).transform("mean").to_numpy()
    axes = within_class_axes(x, 0 * sites, sites, 0).projection
    assert abs(np.linalg.svd(shifts, full_matrices=False)[2][0] @ axes[:, -1]) == pytest.approx(1)
