"""The swap loss and the offsets, as a user's own loop calls them."""

import numpy as np
import pandas
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.distributions import Normal, kl_divergence
from torch.nn.functional import cross_entropy, mse_loss

from unbraid import UnbraidError
from unbraid.losses import class_offsets, swap_loss


@given(st.integers(0, 999), st.integers(1, 5), st.integers(2, 6))
def test_the_swap_loss_is_that_of_exchanging_pair_by_pair(seed, count, size):
    torch.manual_seed(seed)
    mean, log_var = torch.randn(2, 2 * count, size).double()
    x, decoder = torch.rand(2 * count, 3).double(), nn.Linear(size, 3).double()
    changes = torch.randint(size, (count,))
    with torch.random.fork_rng(devices=[]):
        code = mean + torch.randn_like(mean) * (log_var / 2).exp()
    for one in range(count):
        a, b = (Normal(mean[row], (log_var[row] / 2).exp()) for row in (one, one + count))
        for place in (kl_divergence(a, b) + kl_divergence(b, a)).argsort()[: size - changes[one]]:
            code[[one, one + count], place] = code[[one + count, one], place]
    p = decoder(code).sigmoid()
    expected = -(x * p.log() + (1 - x) * (1 - p).log()).sum(1).mean()
    torch.testing.assert_close(swap_loss(decoder, mean, log_var, x, changes), expected)


def test_the_swap_loss_trains_the_encoder_under_autocast():
    encoder, decoder, x = nn.Linear(5, 8), nn.Linear(4, 5), torch.rand(6, 5)
    with torch.autocast("cpu", torch.bfloat16):
        loss = swap_loss(decoder, *encoder(x).chunk(2, 1), x, error=mse_loss)
    loss.backward()
    assert loss.dtype == torch.float32 and encoder.weight.grad.abs().sum(1).min() > 0


@pytest.mark.parametrize(
    ("rows", "width", "changes", "said"),
    [(3, 2, 1, "first members"), (4, 2, 2, "from 0 to 1"), (4, 2, [1] * 4, "2 pairs")]
    + [(4, 1, 1, "one shape"), (4, 2, 0.5, "must be whole")],
)
def test_the_swap_loss_refuses_what_would_mislead(rows, width, changes, said):
    with pytest.raises(UnbraidError, match=said):
        swap_loss(nn.Identity(), *torch.zeros(2, rows, 2), torch.zeros(rows, width), changes)


def test_the_default_error_refuses_targets_that_are_no_pixels():
    with pytest.raises(UnbraidError, match="targets from 0 to 1"):
        swap_loss(nn.Identity(), *torch.zeros(2, 4, 2), -torch.ones(4, 2))


@given(st.lists(st.tuples(st.integers(0, 3), st.sampled_from("abc")), min_size=1, max_size=30))
def test_offsets_are_the_classes_shares_in_each_group_with_one_sample_added(rows):
    y, groups = map(pandas.Series, zip(*rows, strict=True))
    overall = np.bincount(y) / len(y)
    counts = [np.bincount(y[groups == one], minlength=len(overall)) for one in groups]
    expected = [(row + overall) / (row.sum() + 1) for row in counts]
    found = class_offsets(torch.tensor(y), groups, floor=0)
    np.testing.assert_allclose(found.exp(), expected, atol=1e-6)


def test_with_offsets_a_classifier_ignores_the_site():
    torch.manual_seed(0)
    y = torch.arange(4000) % 2
    sites = y ^ (torch.rand(4000) < 0.1)
    x, weights = torch.stack([y + torch.randn(4000), sites.float()], 1), []
    for offsets in (0, class_offsets(y, sites)):
        optimiser = torch.optim.Adam((network := nn.Linear(2, 2)).parameters(), 0.1)
        for _ in range(200):
            optimiser.zero_grad()
            cross_entropy(network(x) + offsets, y).backward()
            optimiser.step()
        weights.append(network.weight.detach().diff(dim=0)[0].tolist())
    assert weights == [pytest.approx(true, abs=0.3) for true in ([1, 2 * np.log(9)], [1, 0])]


@pytest.mark.parametrize("labels", [[0, 1, 1], ["a", "b"], [0, -1], [0.5, 1]])
def test_offsets_need_a_class_number_for_each_sample(labels):
    with pytest.raises(UnbraidError, match="labels"):
        class_offsets(labels, [0, 1])
