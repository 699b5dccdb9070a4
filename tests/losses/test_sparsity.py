import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from unbraid.core.posterior import Posterior
from unbraid.losses.sparsity import Sparsity, co_changes, concentration, relative_changes, repulsion


def pairs_of_factors(count=600, factors=3, seed=0):
    """Each pair draws one factor anew."""
    rng = np.random.default_rng(seed)
    first, fresh = rng.uniform(-1.7, 1.7, (2, count, factors))
    second = np.where(np.arange(count)[:, None] % factors == np.arange(factors), fresh, first)
    return torch.tensor(np.r_[first, second])


@given(st.integers(0, 99), st.integers(2, 6))
def test_the_terms_against_loops(seed, count):
    mean = np.random.default_rng(seed).normal(size=(2 * count, 3))
    scaled = mean / np.sqrt(mean.var(0, ddof=1) + 1e-6)

    def apart(a, b):
        return ((scaled[a] - scaled[count + b]) ** 2 + 1e-4) ** 0.75

    strangers = np.mean([apart(a, b) for a in range(count) for b in range(count)], 0)
    changes = np.array([apart(a, a) / strangers for a in range(count)])
    found = relative_changes(torch.tensor(mean), 1.5)
    assert found.numpy() == pytest.approx(changes)
    together = [[np.mean(a * b) / a.mean() / b.mean() for b in changes.T] for a in changes.T]
    assert co_changes(found).numpy() == pytest.approx(np.array(together))
    gaps = [scaled[a] - scaled[count + b] for a in range(count) for b in range(count)]
    logs = np.mean([np.log(np.hypot(gap, 0.02)) for gap in gaps], 0)
    assert repulsion(torch.tensor(mean)).numpy() == pytest.approx(-logs)
    squares = (mean[:count] - mean[count:]) ** 2 + 0.05**2
    expected = np.mean([-math.log(row[1] / row.sum()) for row in squares])
    changed = torch.tensor([False, True, False]).expand(count, 3)
    assert concentration(torch.tensor(mean), changed).item() == pytest.approx(expected)


def test_a_dimension_changes_least_where_it_follows_one_factor():
    a, b, c = pairs_of_factors().T
    rates = relative_changes(torch.stack([a, a + b, (9 * a + 7 * b + 5 * c).sin()], 1), 1.5).mean(0)
    assert rates.tolist() == pytest.approx([1 / 3, 2 / 3 / 2**0.75, 1], abs=0.06)


def test_repulsion_prefers_a_value_for_each_level_where_the_changes_are_indifferent():
    levels = torch.cartesian_prod(torch.arange(4), torch.arange(4)).T.flatten()
    code = torch.tensor([[0.0, 0], [0, 1], [2, 2], [3, 3]])[levels]  # the first merges two levels
    merged, apart = repulsion(code)
    assert relative_changes(code, 1).mean(0).tolist() == pytest.approx([1, 1])
    assert merged > apart + 0.2


@pytest.mark.parametrize("progress", [0.1, 0.9])
def test_a_pair_without_a_change_keeps_it_finite(progress):
    code = pairs_of_factors(4).requires_grad_()
    value = Sparsity(3).double()(Posterior(code, 0 * code), torch.tensor([0, 1, 1, 2]), progress, 1)
    value.backward()
    assert value.isfinite() and code.grad.isfinite().all()


def searched(code):
    term, posterior = Sparsity(code.shape[1]).double(), Posterior(code, torch.zeros_like(code))
    for _ in range(100):
        term(posterior, torch.ones(len(code) // 2), 0.2, 1)
    return term


def test_one_dimension_a_factor_is_kept_and_the_choice_then_stands():
    a, b, c = pairs_of_factors(150).T
    term = searched(torch.stack([a + b, a, b, a + 0.3 * c, c], 1))
    assert term.rivals()[0].tolist() == [False, True, True, False, True]
    other = torch.stack([a, a, a, b, b], 1)
    for _ in range(100):
        term(Posterior(other, 0 * other), torch.ones(150), 0.5, 1)
    assert term.rivals()[0].tolist() == [False, True, True, False, True]


def test_only_a_dropped_dimension_with_little_kl_is_unused_and_only_late():
    a, b, c = pairs_of_factors(150).T
    term = searched(torch.stack([0.1 * a, b, c, 0.1 * (a + b), 3 * (b + c)], 1))
    assert term.rivals()[0].tolist() == [True, True, True, False, False]
    assert term.unused(0.9).tolist() == [False, False, False, True, False]
    assert not term.unused(0.8).any()


@pytest.mark.parametrize(
    ("progress", "co_change", "repelled"),
    [(0.2, 0.4, 0.03), (0.325, 0.27, 0.065), (0.45, 0.14, 0.1)],
)
def test_the_weights_of_the_search(progress, co_change, repelled):
    a, b, _ = pairs_of_factors(60).T
    code = torch.stack([a, a + b], 1)
    code = (code - code.mean(0)) / code.std(0)  # so that its scale costs nothing
    changes = relative_changes(code, 1.75 - 1.5 * progress)
    expected = changes.mean(0).sum() + co_change * co_changes(changes)[1, 0]
    value = searched(code)(Posterior(code, 0 * code), torch.ones(60), progress, 1)
    assert value.item() == pytest.approx((expected + repelled * repulsion(code).sum()).item())


@pytest.mark.parametrize(("progress", "price"), [(0.55, 0.5e-5), (0.7, 1.15e-5), (0.9, 1.8e-5)])
def test_a_dropped_dimension_costs_its_kl_times_the_variance_of_the_samples(progress, price):
    a, b, _ = pairs_of_factors(60).T
    code = torch.stack([a, b, a + b], 1)
    term, posterior = searched(code), Posterior(code, 0 * code)
    dull, vivid = (term(posterior, torch.ones(60), progress, variance) for variance in (10, 510))
    kl = (a + b).square().mean() / 2
    assert (vivid - dull).item() == pytest.approx(price * 500 * kl.item())


def test_a_quarter_of_the_codes_lose_their_dropped_dimensions_after_the_search():
    a, b, _ = pairs_of_factors(60).T
    term, code = searched(torch.stack([a, b, a + b], 1)), torch.ones(2000, 3)
    torch.manual_seed(0)
    assert term.shown(code, 0.49).equal(code)
    assert term.shown(code, 0.5).mean(0).tolist() == pytest.approx([1, 1, 0.75], abs=0.03)
    assert torch.equal(*term.shown(torch.stack([code, code]), 0.5))


def test_it_unmixes_a_linear_code():
    torch.manual_seed(0)
    factors, term = pairs_of_factors(90).float(), Sparsity(5)
    weight = torch.randn(3, 5, requires_grad=True)
    optimiser = torch.optim.Adam([weight], 0.05)
    for step in range(400):
        optimiser.zero_grad()
        term(
            Posterior(factors @ weight, torch.zeros(180, 5)), torch.ones(90), step / 400, 1
        ).backward()
        optimiser.step()
    sizes = (weight.detach() * term.rivals()[0]).abs().flatten().sort(descending=True)
    assert sorted((sizes.indices[:3] // 5).tolist()) == [0, 1, 2]
    assert len(set((sizes.indices[:3] % 5).tolist())) == 3
    assert sizes.values[3] < 0.1 * sizes.values[2]


def test_in_the_end_a_factor_of_two_levels_gains_nothing_from_a_tenth_of_another():
    rng = np.random.default_rng(0)
    first = rng.integers([2, 8, 8, 8, 8], size=(500, 5))
    changed = np.eye(5, dtype=int)[np.arange(500) % 5]
    second = (first + changed * rng.integers(1, [2, 8, 8, 8, 8], (500, 5))) % [2, 8, 8, 8, 8]
    clean = torch.tensor(np.r_[first, second]).float()
    clean = (clean - clean.mean(0)) / clean.std(0)

    def cost(trace, progress):
        code = torch.cat([clean[:, :1] + trace * clean[:, 1:2], clean[:, 1:]], 1)
        return Sparsity(5)(Posterior(code, 0 * code), torch.ones(500), progress, 1).item()

    assert cost(0.1, 0.55) < cost(0, 0.55)
    assert all(cost(trace, 0.9) > cost(0, 0.9) for trace in (0.1, 0.3, 1))
