import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from unbraid.training.soap import Soap


def descend(optimiser, weight, loss, steps):
    for number in range(steps):
        optimiser.zero_grad()
        loss(weight).backward()
        optimiser.step()
        if isinstance(optimiser, Soap):
            optimiser.follow(number)
    return weight.detach()


@pytest.mark.parametrize("shape", [(), (5,), (301, 301)])
def test_without_axes_to_turn_it_is_adamw(shape):
    target = torch.randn(shape, generator=torch.Generator().manual_seed(0)).double() + 5
    ends = []
    for kind in (Soap, torch.optim.AdamW):
        weight = nn.Parameter(torch.ones(shape).double())
        optimiser = kind([weight], 0.01, (0.8, 0.95), weight_decay=0.3)
        ends.append(descend(optimiser, weight, lambda w: (w - target).pow(4).sum(), 25))
    torch.testing.assert_close(*ends, atol=1e-5, rtol=0)  # they add epsilon at different points


@pytest.mark.parametrize("seed", range(4))
def test_it_solves_a_badly_conditioned_regression_that_stalls_adam(seed):
    torch.manual_seed(seed)
    x = torch.randn(200, 8) * torch.logspace(0, -2, 8) @ torch.linalg.qr(torch.randn(8, 8)).Q
    true, errors = torch.randn(16, 2, 2, 2) / 2, []
    for kind in (Soap, torch.optim.AdamW):
        weight = nn.Parameter(torch.zeros_like(true, memory_format=torch.channels_last))
        optimiser = kind([weight], 0.02, (0.9, 0.99), weight_decay=0)
        found = descend(
            optimiser, weight, lambda w: ((w - true).flatten(1) @ x.T).pow(2).sum(), 300
        )
        errors.append((found - true).norm())
    assert errors[0] < errors[1] / 10


def test_the_axes_follow_its_own_gradient_and_not_a_later_phases():
    own, later = torch.randn(2, 5, 4, 4, generator=torch.Generator().manual_seed(0))
    ends = []
    for left in (own, later):
        optimiser = Soap([weight := nn.Parameter(torch.zeros(4, 4))], 1, (0.9, 0.99), 0)
        for number in range(5):
            weight.grad = own[number]
            optimiser.step()
            weight.grad = left[number]
            optimiser.follow(number)
        ends.append(weight.detach())
    assert torch.equal(*ends) and ends[0].any()


@given(st.integers(0, 99))
def test_no_step_is_huge_when_the_axes_move_under_sparse_gradients(seed):
    torch.manual_seed(seed)
    weight = nn.Parameter(torch.zeros(6, 6))
    optimiser = Soap([weight], 1, (0.9, 0.99), weight_decay=0)
    for number in range(103):
        weight.grad, before = torch.randn(6, 6) * (torch.rand(6, 6) < 0.05), weight.detach().clone()
        optimiser.step()
        optimiser.follow(number)
        assert (weight - before).square().mean().sqrt() < 3
