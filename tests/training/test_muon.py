import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from unbraid.training.muon import Muon, orthogonalised


@given(st.integers(0, 99), st.integers(1, 9), st.integers(1, 30), st.sampled_from([1e-8, 1, 1e8]))
def test_it_keeps_the_singular_vectors_and_puts_the_values_through_the_polynomial(
    seed, rows, columns, size
):
    matrix = size * np.random.default_rng(seed).standard_normal((rows, columns))
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    values = values / (values**4).sum() ** 0.25
    for _ in range(4):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    found = orthogonalised(torch.from_numpy(matrix).float())
    np.testing.assert_allclose(found, left * values @ right, atol=5e-3)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_filter_moves_by_a_share_of_its_norm_and_alike_in_weak_and_strong_directions(layout):
    torch.manual_seed(0)
    weight = nn.Parameter(torch.randn(4, 3, 2, 2).contiguous(memory_format=layout))
    before, rows = weight.detach().clone(), torch.linalg.qr(torch.randn(12, 4)).Q.T
    weight.grad = (torch.tensor([1, 0.5, 0.1, 0.02])[:, None] * rows).view(4, 3, 2, 2)
    Muon([weight], 0.002, weight_decay=0).step()
    moved = (before - weight.detach()).flatten(1)
    assert moved.norm().item() == pytest.approx(0.02 * before.norm().item(), rel=1e-4)
    along = (moved * rows).sum(1) / moved.norm()
    assert along.min() > 0.35
    assert along.norm().item() == pytest.approx(1, abs=1e-3)


def test_filters_at_zero_move_and_those_without_a_gradient_stay():
    zero, idle = nn.Parameter(torch.zeros(2, 2, 1, 1)), nn.Parameter(torch.ones(2, 2, 1, 1))
    zero.grad, idle.grad = torch.ones_like(zero), torch.zeros_like(idle)
    Muon([zero, idle], 0.01, weight_decay=0).step()
    assert (zero < 0).all()
    assert (idle == 1).all()


def test_steps_do_not_grow_without_end_at_a_high_rate():
    weight = nn.Parameter(torch.ones(1, 1, 2, 2))
    optimiser = Muon([weight], 0.03, weight_decay=0)
    for _ in range(300):
        weight.grad, before = -torch.ones_like(weight), weight.detach().clone()
        optimiser.step()
    assert (weight - before).norm().item() == pytest.approx(0.3 * 2 * 2, rel=1e-3)


def test_filters_decay():
    weight = nn.Parameter(torch.ones(1, 1, 2, 2))
    weight.grad = torch.zeros_like(weight)
    Muon([weight], 0.01, weight_decay=5).step()
    torch.testing.assert_close(weight.detach(), torch.full_like(weight, 0.95))


def test_other_weights_get_adamw():
    ends = []
    for kind in (Muon, torch.optim.AdamW):
        weight = nn.Parameter(torch.arange(6.0).view(2, 3))
        optimiser = kind([weight], 0.1, weight_decay=0.3)
        for _ in range(5):
            weight.grad = weight.detach().sin()
            optimiser.step()
        ends.append(weight.detach())
    torch.testing.assert_close(*ends)
