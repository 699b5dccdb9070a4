"""Every method trains on every kind of data, and what it saves opens again."""

import numpy as np
import pytest
from made_up import QUICK, bars, patients, reviews

from unbraid.core.supervision import Needs
from unbraid.methods.built_in import BUILT_IN_METHODS as METHODS
from unbraid.runs.folder import RunFolder
from unbraid.runs.resuming import train_into
from unbraid.scoring.evaluation import evaluate
from unbraid.sources.in_memory import dataset_from


@pytest.mark.parametrize("kind", ["table", "text", "features"])
@pytest.mark.parametrize("name", METHODS)
def test_it_trains_and_loads(name, kind, tiny_bart, tiny_backbone, tmp_path):
    samples, settings = {
        "table": (patients(24), {}),
        "text": (reviews(24)[0], {"data.backbone": tiny_bart, "network.token_size": 8}),
        "features": (bars(24)[0], {"data.backbone": tiny_backbone, "data.side": 28}),
    }[kind]
    factors = np.indices((2, 3, 4)).reshape(3, -1).T
    known = {"y": factors[:, 0]} if METHODS[name].needs is Needs.LABELS else {"factors": factors}
    data, folder = dataset_from(samples, **known), RunFolder(tmp_path / "run")
    run, loaded = train_into(folder, data, QUICK | settings | {"method.name": name}), folder.load()
    np.testing.assert_array_equal(loaded.encoded(data), run.encoded(data))
    scores = evaluate(loaded, dataset_from(samples, factors[:, 0])).scores
    assert ("reconstruction" in scores) == METHODS[name].decodes
