"""Each method's loss against NumPy loops over its paper's formula, on linear networks.

The sampling noise is fixed, so that both sides see the same codes.
"""

import math

import naive
import numpy as np
import pytest
import torch
from scipy.special import expit, log_softmax
from scipy.stats import norm
from torch import nn

from unbraid import methods as m
from unbraid.losses.divergences import total_correlation
from unbraid.losses.evidence import merge_shared_dimensions
from unbraid.losses.likelihoods import Pixels
from unbraid.losses.swapping import steadiest_dimensions

COUNT, PIXELS, SIZE = 8, 6, 4
HALF = COUNT // 2
rng = np.random.default_rng(0)
X, NOISE = rng.uniform(size=(COUNT, PIXELS)), rng.normal(size=(COUNT, SIZE))
TO_CODE, TO_PIXELS = rng.normal(size=(2 * SIZE, PIXELS)) / 2, rng.normal(size=(PIXELS, SIZE))
HEAD, CRITIC, JUDGE = (
    rng.normal(size=(3, SIZE)),
    rng.normal(size=(2, SIZE)),
    rng.normal(size=(1, PIXELS)),
)
LABELS, OFFSETS = [0, 1, 0, 1, 0, 2, 0, 1], rng.normal(size=(COUNT, 3))
CHANGES, SHARED = [1, 2, 1, 3], [0, 1, 1, 0]
MEAN, LOG_VAR = np.split(X @ TO_CODE.T, 2, axis=1)
CODE = MEAN + NOISE * np.exp(LOG_VAR / 2)


@pytest.fixture(autouse=True)
def fixed_noise(monkeypatch):
    monkeypatch.setattr(torch, "randn_like", lambda like: torch.tensor(NOISE[:, : like.shape[1]]))


def linear(weight):
    if isinstance(weight, nn.Module):
        return weight
    layer = nn.Linear(*weight.shape[::-1], bias=False)
    layer.weight = nn.Parameter(torch.tensor(weight))
    return layer


def totals(method, labels=LABELS, progress=0.25, **extra):
    """The loss of each phase."""
    networks = {"encoder": TO_CODE, "decoder": TO_PIXELS} | extra
    model = m.Model({name: linear(weight) for name, weight in networks.items()}, Pixels())
    shared = torch.eye(2, dtype=torch.bool)[SHARED]
    batch = m.Batch(
        torch.tensor(X),
        torch.tensor(labels),
        torch.tensor(OFFSETS),
        torch.tensor(CHANGES),
        3,
        shared,
        torch.arange(COUNT) // HALF,
    )
    step = m.Step(batch, int(100 * progress), 100)
    return [
        sum(value.item() * weight for value, weight in phase.loss(model, step).values())
        for phase in method.phases()
    ]


def drawn(code):
    return expit(code @ TO_PIXELS.T)


def squared(code, target=X):
    return np.square(drawn(code) - target).sum() / COUNT


def bernoulli(code, target=X):
    return -(target * np.log(drawn(code)) + (1 - target) * np.log(1 - drawn(code))).sum() / COUNT


def kl(mean=MEAN, log_var=LOG_VAR):
    return sum(map(naive.kl, mean.flat, log_var.flat)) / COUNT


def cross_entropy(logits):
    return -log_softmax(logits + OFFSETS, axis=1)[range(COUNT), LABELS].mean()


@pytest.mark.parametrize("labels", [LABELS, [0] * COUNT, list(range(COUNT))])
@pytest.mark.parametrize("similarity", ["cosine", "distance", "jeffrey", "mahalanobis"])
@pytest.mark.parametrize("style_term", ["pair-switching", "negative-snn", "none"])
def test_clear(labels, similarity, style_term):
    def contrast(part, switched=False):
        return naive.contrast(MEAN[:, part], LOG_VAR[:, part], labels, 0.4, similarity, switched)

    style = {
        "pair-switching": contrast(slice(2, 4), True),
        "negative-snn": -contrast(slice(2, 4)),
        "none": 0,
    }
    expected = squared(CODE) + 0.2 * kl() + 7 * (contrast(slice(2)) + style[style_term])
    method = m.Clear(
        code_size=SIZE,
        beta=0.2,
        alpha=7,
        temperature=0.4,
        similarity=similarity,
        style_term=style_term,
    )
    assert totals(method, labels) == pytest.approx([expected])


def test_clear_with_a_total_correlation_term():
    method = m.Clear(code_size=SIZE, beta=0.2, alpha=0, style_term="total-correlation")
    whole = expit(CODE @ CRITIC[0])
    mixed = expit([np.r_[CODE[n, :2], CODE[(n + 1) % COUNT, 2:]] @ CRITIC[0] for n in range(COUNT)])
    correlation = np.maximum(np.log(whole / (1 - whole)), 0).mean()
    assert totals(method, critic=CRITIC[:1]) == pytest.approx(
        [squared(CODE) + 0.2 * kl() + correlation, -np.log([*whole, *(1 - mixed)]).mean()]
    )


@pytest.mark.parametrize("slope", [2, -2])
@pytest.mark.parametrize(("weight", "used"), [(None, 3), (0, 0), (5, 5)])
def test_clear_with_a_mutual_information_term(monkeypatch, weight, used, slope):
    class Critic(nn.Module):
        def forward(self, content):
            return slope * content, content.tanh()

    def log_q(content, style):
        return norm.logpdf(style, slope * content, np.exp(np.tanh(content) / 2)).sum(1).mean()

    monkeypatch.setattr(torch, "rand", lambda count, device: -torch.arange(count))  # it reverses
    chosen = {"style_term": "mutual-information", "critic_weight": weight}
    method = m.Clear(code_size=SIZE, beta=0.2, alpha=0, **chosen)
    own, shuffled = log_q(CODE[:, :2], CODE[:, 2:]), log_q(CODE[:, :2], CODE[::-1, 2:])
    assert (own > shuffled) == (slope > 0)  # so one critic is right, and the other is wrong
    estimate = max(0, own - shuffled)
    assert totals(method, critic=Critic()) == pytest.approx(
        [squared(CODE) + 0.2 * kl() + used * estimate, -own - math.log(2 * math.pi)]
    )


def test_clear_debiased():
    snn = naive.contrast(MEAN[:, :2], LOG_VAR[:, :2], LABELS, 0.4, offsets=OFFSETS.tolist())
    # The two groups are the two halves, and everyone has a rival in its own.
    switching = sum(
        naive.contrast(MEAN[half, 2:], LOG_VAR[half, 2:], LABELS[half], 0.4, switched=True) / 2
        for half in (slice(HALF), slice(HALF, None))
    )
    expected = squared(CODE) + 0.2 * kl() + 50 * cross_entropy(CODE[:, :2] @ HEAD[:, :2].T)
    weights = {"beta": 0.2, "alpha": 7, "switching": 3, "classification": 50}
    method = m.ClearDebiased(code_size=SIZE, temperature=0.4, augment=0, **weights)
    assert totals(method, classifier=HEAD[:, :2]) == pytest.approx(
        [expected + 7 * snn + 3 * switching]
    )


@pytest.mark.parametrize("method", [m.Plain, m.PlainDebiased])
def test_plain(method):
    assert totals(method(code_size=SIZE, augment=0), classifier=HEAD) == pytest.approx(
        [cross_entropy(MEAN @ HEAD.T)]
    )


@pytest.mark.parametrize("labels", [LABELS, [3] * COUNT, list(range(COUNT))])
@pytest.mark.parametrize("method", [m.MlVae, m.Gvae])
def test_class_grouped(method, labels):
    mean, log_var, content_kl = MEAN.copy(), LOG_VAR.copy(), 0
    for label in set(labels):
        rows = np.array(labels) == label
        means, variances = MEAN[rows, :2], np.exp(LOG_VAR[rows, :2])
        if method is m.MlVae:
            variance = 1 / (1 / variances).sum(0)
            centre = variance * (means / variances).sum(0)
        else:
            centre, variance = means.mean(0), variances.mean(0)
        mean[rows, :2], log_var[rows, :2] = centre, np.log(variance)
        content_kl += sum(map(naive.kl, centre, np.log(variance)))
    per_sample = squared(mean + NOISE * np.exp(log_var / 2)) + 0.2 * kl(MEAN[:, 2:], LOG_VAR[:, 2:])
    expected = (COUNT * per_sample + 0.2 * content_kl) / len(set(labels))
    assert totals(method(code_size=SIZE, beta=0.2), labels) == pytest.approx([expected])


def test_beta_vae():
    assert totals(m.BetaVae(code_size=SIZE, beta=3)) == pytest.approx([bernoulli(CODE) + 3 * kl()])


@pytest.mark.parametrize(("progress", "capacity"), [(0, 0), (0.25, 10), (0.9, 20)])
def test_annealed_vae(progress, capacity):
    method = m.AnnealedVae(code_size=SIZE, gamma=9, capacity=20, growth=0.5)
    assert totals(method, progress=progress) == pytest.approx(
        [bernoulli(CODE) + 9 * abs(kl() - capacity)]
    )


def test_beta_tcvae():
    correlation = 0
    for code in CODE:
        logs = [
            list(map(naive.log_normal, code, *member)) for member in zip(MEAN, LOG_VAR, strict=True)
        ]
        correlation += math.log(np.exp(logs).prod(1).mean() / np.exp(logs).mean(0).prod())
    expected = bernoulli(CODE) + kl() + 5 * correlation / COUNT
    assert totals(m.BetaTcvae(code_size=SIZE, beta=6)) == pytest.approx([expected])


@pytest.mark.parametrize(("count", "size"), [(64, 10), (7, 3), (1, 4)])
def test_an_unused_code_has_no_total_correlation(count, size):
    prior = m.Posterior(*torch.zeros(2, count, size))
    code = torch.tensor(np.random.default_rng(0).normal(size=(count, size)))
    assert total_correlation(code, prior).item() == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("correlation", [0, 0.7])
def test_the_total_correlation_of_a_gaussian_code(correlation):
    """Means of variance 0.7 with noise of 0.3: independent, or the same in both dimensions."""
    means, noise = torch.tensor(np.random.default_rng(0).normal(size=(2, 1000, 2)))
    mean = 0.7**0.5 * (means[:, [0, 0]] if correlation else means)
    posterior = m.Posterior(mean, torch.full_like(mean, math.log(0.3)))
    found = total_correlation(mean + 0.3**0.5 * noise, posterior).item()
    assert found == pytest.approx(-0.5 * math.log(1 - correlation**2), abs=0.05)


@pytest.mark.parametrize(("method", "noise", "ratio"), [(m.DipVaeI, 0, 10), (m.DipVaeII, 1, 1)])
def test_dip_vae(method, noise, ratio):
    spread = np.cov(MEAN.T, bias=True) + noise * np.diag(np.exp(LOG_VAR).mean(0))
    penalty = sum(
        ratio * (value - 1) ** 2 if i == j else value**2 for (i, j), value in np.ndenumerate(spread)
    )
    assert totals(method(code_size=SIZE, off_diagonal=2)) == pytest.approx(
        [bernoulli(CODE) + kl() + 2 * penalty]
    )


def test_factor_vae(monkeypatch):
    keys = rng.uniform(size=CODE.shape)
    monkeypatch.setattr(torch, "rand_like", lambda like: torch.tensor(keys))
    shuffled = np.stack([CODE[keys[:, d].argsort(), d] for d in range(SIZE)], 1)
    real, fake = (log_softmax(code @ CRITIC.T, axis=1) for code in (CODE, shuffled))
    expected = [
        bernoulli(CODE) + kl() + 7 * (real[:, 0] - real[:, 1]).mean(),
        -(real[:, 0] + fake[:, 1]).mean() / 2,
    ]
    assert totals(m.FactorVae(code_size=SIZE, gamma=7), discriminator=CRITIC) == pytest.approx(
        expected, rel=1e-5
    )


def divergences(first, second):
    return np.array(list(map(naive.kl, MEAN[first], LOG_VAR[first], MEAN[second], LOG_VAR[second])))


@pytest.mark.parametrize("method", [m.AdaGvae, m.AdaMlVae])
def test_ada(method):
    mean, log_var = MEAN.copy(), LOG_VAR.copy()
    for pair in ([n, n + HALF] for n in range(HALF)):
        change = divergences(*pair)
        for d in np.flatnonzero(change < (change.max() + change.min()) / 2):
            (a, b), (u, v) = MEAN[pair, d], np.exp(LOG_VAR[pair, d])
            merged = (
                ((a + b) / 2, (u + v) / 2)
                if method is m.AdaGvae
                else ((a * v + b * u) / (u + v), 2 * u * v / (u + v))
            )
            mean[pair, d], log_var[pair, d] = merged[0], math.log(merged[1])
    expected = bernoulli(mean + NOISE * np.exp(log_var / 2)) + 3 * kl(mean, log_var)
    assert totals(method(code_size=SIZE, beta=3)) == pytest.approx([expected])


@pytest.mark.parametrize("method", [m.AdaGvae, m.AdaMlVae])
def test_ada_measures_from_the_first_of_a_pair_to_the_second_as_its_reference_does(method):
    # Variances of 1 and 9 have a KL of 0.65 one way and 2.9 the other. The shift has 2 both ways.
    mean = torch.tensor([[0.0, 0, 0], [0, 2, 0.1]])
    pair = m.Posterior(mean, torch.tensor([[1.0, 1, 1], [9, 1, 1]]).log())
    for order, shared in (([0, 1], [True, False, True]), ([1, 0], [False, False, True])):
        merged = merge_shared_dimensions(pair.rows(order), method.merge)
        same = (merged.mean.diff(dim=0) == 0) & (merged.log_var.diff(dim=0) == 0)
        assert same[0].tolist() == shared


@pytest.mark.parametrize("method", [m.AdaGvae, m.AdaMlVae])
def test_with_equal_variances_ada_ignores_the_order_of_a_pair(method):
    pairs = m.Posterior(torch.tensor(MEAN), torch.tensor(LOG_VAR[:HALF]).repeat(2, 1))
    other_way = torch.arange(COUNT).roll(HALF)
    one, other = (merge_shared_dimensions(p, method.merge) for p in (pairs, pairs.rows(other_way)))
    torch.testing.assert_close(vars(one), vars(other.rows(other_way)))
    assert not one.mean.equal(pairs.mean)


def test_sw_vae_ignores_the_order_of_a_pair():
    pairs, counts = m.Posterior(torch.tensor(MEAN), torch.tensor(LOG_VAR)), torch.tensor(CHANGES)
    exchanged = pairs.rows(torch.arange(COUNT).roll(HALF))
    assert steadiest_dimensions(pairs, counts).equal(steadiest_dimensions(exchanged, counts))


def swapped(counts):
    code = CODE.copy()
    for n, count in enumerate(counts):
        for d in (divergences(n, n + HALF) + divergences(n + HALF, n)).argsort()[:count]:
            code[n, d], code[n + HALF, d] = CODE[n + HALF, d], CODE[n, d]
    return code


@pytest.mark.parametrize(
    ("settings", "progress", "counts"),
    [
        ({"isf": False}, 0, [3, 2, 3, 1]),
        ({"isf": False, "knows": "maximum"}, 0, [1, 1, 1, 1]),
        ({}, 0, [1, 1, 1, 1]),
        ({}, 0.25, [2, 1, 2, 1]),
        ({}, 0.5, [3, 2, 3, 1]),
        ({"warm_up": 0.2}, 0.1, [2, 1, 2, 1]),
        ({"warm_up": 0.2}, 0.2, [3, 2, 3, 1]),
    ],
)
@pytest.mark.parametrize(
    ("comparison", "error"), [("squared", squared), ("cross-entropy", bernoulli)]
)
@pytest.mark.parametrize("target", ["reconstruction", "detached", "input"])
def test_sw_vae(settings, progress, counts, comparison, error, target):
    expected = (
        bernoulli(CODE)
        + 2 * kl()
        + 3 * error(swapped(counts), X if target == "input" else drawn(CODE))
    )
    method = m.SwVae(
        code_size=SIZE, beta=2, gamma=3, comparison=comparison, target=target, **settings
    )
    assert totals(method, progress=progress) == pytest.approx([expected])


def test_sw_vae_draws_more_changes_as_training_goes_on():
    assert [m.SwVae().most_changes(3, progress) for progress in (0, 0.24, 0.25, 0.5, 0.99)] == [
        1,
        1,
        2,
        3,
        3,
    ]
    assert m.SwVae(igf=False).most_changes(3, 0) == 3


def test_sw_vae_gan(monkeypatch):
    noises = iter([NOISE, -NOISE])
    monkeypatch.setattr(torch, "randn_like", lambda like: torch.tensor(next(noises)))
    fake, real = (
        expit(np.abs(drawn(code) - drawn(CODE)) @ JUDGE.T)
        for code in (swapped([3, 2, 3, 1]), 2 * MEAN - CODE)
    )
    expected = [
        bernoulli(CODE) + kl() - 3 * np.log(fake).mean(),
        -(np.log(real) + np.log(1 - fake)).mean() / 2,
    ]
    assert totals(
        m.SwVaeGan(code_size=SIZE, gamma=3, isf=False), discriminator=JUDGE
    ) == pytest.approx(expected)


def test_dsd(monkeypatch):
    chosen = [1, 1, 0, 1]
    monkeypatch.setattr(torch, "randint", lambda *_, **__: torch.tensor(chosen)[:, None])

    def swap(a, b, block):
        marked = np.arange(SIZE) // 2 == block
        return np.where(marked, b, a), np.where(marked, a, b)

    labelled, returned = np.empty_like(MEAN), np.empty_like(MEAN)
    for n in range(HALF):
        labelled[n], labelled[n + HALF] = swap(MEAN[n], MEAN[n + HALF], SHARED[n])
        stranger = HALF + (n - 1) % HALF
        again = (TO_CODE[:SIZE] @ drawn(code) for code in swap(MEAN[n], MEAN[stranger], chosen[n]))
        returned[n], returned[stranger] = swap(*again, chosen[n])
    expected = squared(MEAN) + 5 * squared(labelled) + 0.2 * squared(returned)
    assert totals(m.Dsd(code_size=SIZE)) == pytest.approx([expected])
