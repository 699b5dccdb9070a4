import pytest
from made_up import bars

from unbraid.datasets.digits import bundled_digits
from unbraid.evaluation.audit import audit_data
from unbraid.pipeline.in_memory import dataset_from


@pytest.mark.parametrize(("confounded", "verdict"), [(True, "strong"), (False, "none")])
def test_the_audit_finds_the_styles_without_being_told(confounded, verdict):
    x, y, style = bars(600, confounded=confounded)
    found = audit_data(dataset_from(x, y, style))
    assert sorted(found.by_group.counts.tolist()) == sorted(found.by_style.counts.tolist())
    assert found.by_group.confounding.verdict == verdict
    assert found.by_group.confounding.gaps.sum() == 3 * confounded


@pytest.mark.parametrize("step", [1, 5, 20, 50])
def test_the_audit_stays_calm_on_plain_digits(step):
    x, y = bundled_digits()
    assert audit_data(dataset_from(x[::step], y[::step])).by_group.confounding.verdict == "none"
