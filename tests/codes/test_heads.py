import torch

from unbraid.codes.head import fit_head
from unbraid.networks.layers import classifier_head
from unbraid.training.settings import Optimisation


def test_the_mlp_gains_nothing_from_what_the_offsets_give_away():
    """The code says only the group, in which one class is nine times as common."""
    group = torch.arange(400) % 2
    y = torch.where(torch.arange(400) % 20 < 18, group, 1 - group)
    codes, priors = torch.eye(2)[group], torch.tensor([[0.9, 0.1], [0.1, 0.9]])

    def learned(offsets):
        torch.manual_seed(0)
        head = classifier_head(2, 2)
        fit_head(head, codes, y, offsets, Optimisation(steps=150, batch_size=400), seed=0)
        return head(torch.eye(2)).softmax(1).detach()

    torch.testing.assert_close(learned(torch.zeros(400, 2)), priors, atol=0.03, rtol=0)
    even = torch.full((2, 2), 0.5)
    torch.testing.assert_close(learned(priors.log()[group]), even, atol=0.03, rtol=0)
