import numpy as np
import torch
from made_up import QUICK, bars

import unbraid
from unbraid.codes import building
from unbraid.codes.heads import MlpHead
from unbraid.training.settings import Optimisation


def test_the_mlp_gains_nothing_from_what_the_offsets_give_away():
    """The code says only the group, in which one class is nine times as common."""
    group = torch.arange(400) % 2
    y = torch.where(torch.arange(400) % 20 < 18, group, 1 - group)
    codes, priors = torch.eye(2)[group], torch.tensor([[0.9, 0.1], [0.1, 0.9]])

    def learned(offsets):
        torch.manual_seed(0)
        head = MlpHead(2, 2, Optimisation(steps=150, batch_size=400), seed=0)
        head.fit(codes, y, offsets, folds=())
        return head.module(torch.eye(2)).softmax(1).detach()

    torch.testing.assert_close(learned(torch.zeros(400, 2)), priors, atol=0.03, rtol=0)
    even = torch.full((2, 2), 0.5)
    torch.testing.assert_close(learned(priors.log()[group]), even, atol=0.03, rtol=0)


def test_another_head_is_given_training_rows_alone_and_is_saved(tmp_path, monkeypatch):
    seen = {}

    class NearestMean:
        def __init__(self, width, classes, settings, seed):
            self.module = torch.nn.Linear(width, classes).requires_grad_(False)

        def fit(self, codes, y, offsets, folds):
            seen.update(count=len(codes), folds=list(folds))
            means = torch.stack([codes[y == label].mean(0) for label in y.unique()])
            self.module.weight[:], self.module.bias[:] = 2 * means, -means.square().sum(1)

    monkeypatch.setattr(building, "MlpHead", NearestMean)
    (x, y, _), subjects = bars(60), np.arange(60) // 4
    model = unbraid.Disentangler("clear", settings=QUICK).fit(x, y, subjects=subjects)
    train, ((inner, scored),) = model.run_.split.train, seen["folds"]
    assert seen["count"] == len(inner) + len(scored) == len(train) == 48
    assert not set(subjects[train[inner]]) & set(subjects[train[scored]])
    model.save(tmp_path / "run")
    codes = model.transform(x).astype(float)
    means = np.stack([codes[train][y[train] == label].mean(0) for label in range(3)])
    nearest = np.square(codes[:, None] - means).sum(2).argmin(1)
    assert (unbraid.load(tmp_path / "run").predict(x) == nearest).mean() > 0.95
