import math
from typing import get_args

import naive
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from unbraid import UnbraidError
from unbraid.losses import pair_switching, soft_nearest_neighbour
from unbraid.losses.contrastive import Similarity, closeness_of

each_loss = pytest.mark.parametrize("loss", [soft_nearest_neighbour, pair_switching])
each_kind = pytest.mark.parametrize("kind", get_args(Similarity))


def posterior(count, seed=0, dtype=torch.float64):
    both = torch.randn(2, count, 3, generator=torch.Generator().manual_seed(seed), dtype=dtype)
    return both[0].requires_grad_(), both[1].requires_grad_()


@each_loss
@each_kind
@given(
    labels=st.lists(st.integers(0, 3), min_size=1, max_size=9),
    temperature=st.floats(0.01, 5),
    seed=st.integers(0, 99),
)
def test_equals_a_naive_loop(loss, kind, labels, temperature, seed):
    mean, log_var = posterior(len(labels), seed)
    value = loss(mean, torch.tensor(labels), temperature, similarity=kind, log_var=log_var)
    expected = naive.contrast(
        mean.tolist(), log_var.tolist(), labels, temperature, kind, loss is pair_switching
    )
    assert value.item() == pytest.approx(expected, rel=1e-8, abs=1e-8)
    value.backward()
    assert mean.grad.isfinite().all()


@each_kind
@pytest.mark.parametrize(
    ("loss", "labels"),
    [
        (soft_nearest_neighbour, [0, 1, 2]),
        (pair_switching, [5, 5, 5]),
        (soft_nearest_neighbour, [0]),
        (pair_switching, [0]),
    ],
)
def test_with_no_one_to_count_it_is_zero_and_on_the_graph(kind, loss, labels):
    mean, log_var = posterior(len(labels), dtype=torch.float32)
    value = loss(mean, torch.tensor(labels), similarity=kind, log_var=log_var)
    value.backward()
    assert value.item() == 0
    assert (mean.grad == 0).all()


def test_an_all_zero_code_gives_the_shares_of_like_and_unlike_pairs():
    mean, labels = torch.zeros(6, 4, requires_grad=True), torch.tensor([0, 0, 1, 1, 2, 2])
    like, unlike = soft_nearest_neighbour(mean, labels, 0.01), pair_switching(mean, labels, 0.01)
    (like + unlike).backward()
    assert [like.item(), unlike.item()] == pytest.approx([-math.log(1 / 5), -math.log(4 / 5)])
    assert mean.grad.isfinite().all()


@each_loss
@each_kind
def test_bfloat16_at_a_low_temperature_is_near_float32(loss, kind):
    mean, log_var = (part.detach().bfloat16() for part in posterior(32))
    labels = torch.arange(32) % 4
    with torch.autocast("cpu", torch.bfloat16):
        low = loss(mean, labels, 0.01, similarity=kind, log_var=log_var)
    exact = loss(mean.double(), labels, 0.01, similarity=kind, log_var=log_var.double())
    assert low.item() == pytest.approx(exact.item(), rel=1e-3)


@each_loss
@each_kind
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize(("rows", "scale"), [(16, 0), (1, 0), (1, 1e-6), (16, 1e-4)])
def test_half_precision_with_zero_or_tiny_codes(loss, kind, dtype, rows, scale):
    mean, log_var = (part.detach() for part in posterior(16))
    mean[:rows] *= scale
    mean, log_var = (part.to(dtype).requires_grad_() for part in (mean, log_var))
    labels = torch.arange(16) % 4
    value = loss(mean, labels, 0.01, similarity=kind, log_var=log_var)
    value.backward()
    switched = loss is pair_switching
    expected = naive.contrast(mean.tolist(), log_var.tolist(), labels, 0.01, kind, switched)
    assert value.item() == pytest.approx(expected, rel=1e-3, abs=1e-3)
    assert all(part.grad is None or part.grad.isfinite().all() for part in (mean, log_var))


@each_loss
def test_float16_damps_only_the_gradients_of_short_codes(loss):
    lengths = torch.tensor([0, 0.001, 0.02, 1, 1, 1, 1, 50])[:, None]
    half = (torch.nn.functional.normalize(posterior(8)[0].detach()) * lengths).half()
    exact, labels = half.double().requires_grad_(), torch.arange(8) % 2
    for mean in (half.requires_grad_(), exact):
        loss(mean, labels).backward()
    expected = exact.grad * torch.tensor([0, 0.1, 1, 1, 1, 1, 1, 1])[:, None]
    torch.testing.assert_close(half.grad.double(), expected, rtol=3e-3, atol=1e-6)


@each_loss
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_closeness_in_half_precision_that_is_learned(loss, dtype):
    mean, labels = posterior(6, dtype=torch.float32)[0], torch.arange(6) % 2
    near = (labels[:, None] == labels).to(dtype).requires_grad_()
    value = loss(mean, labels, closeness=near)
    value.backward()
    assert value.item() == pytest.approx(loss(mean, labels).item())
    assert near.grad.isfinite().all()


def test_offsets_go_by_the_anchor_and_the_other_samples_class():
    (mean, log_var), labels = posterior(7), [0, 1, 2, 0, 1, 2, 0]
    offsets = posterior(7, seed=1)[0]
    expected = naive.contrast(
        mean.tolist(), log_var.tolist(), labels, 0.3, offsets=offsets.tolist()
    )
    assert soft_nearest_neighbour(
        mean, torch.tensor(labels), offsets=offsets
    ).item() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"temperature": 0}, "above 0"),
        ({"similarity": "cosin"}, "Did you mean 'cosine'"),
        ({"similarity": "jeffrey"}, "needs log_var"),
        ({"labels": torch.zeros(4, 1)}, r"labels as \(B,\)"),
    ],
)
def test_bad_arguments(changes, message):
    with pytest.raises(UnbraidError, match=message):
        soft_nearest_neighbour(**{"mean": torch.ones(4, 2), "labels": torch.zeros(4)} | changes)


@given(st.integers(0, 999), st.integers(2, 9))
def test_pairs_weighted_by_closeness(seed, count):
    torch.manual_seed(seed)
    mean, ranks = torch.randn(count, 3).double(), torch.rand(count).double() / 2
    labels, near = torch.arange(count) % 2, closeness_of(ranks)
    for loss, is_near in ((soft_nearest_neighbour, True), (pair_switching, False)):
        terms = []
        for i in range(count):
            part = whole = 0
            for j in set(range(count)) - {i}:
                weight = math.exp(-((ranks[i] - ranks[j]) ** 2) / 0.02)
                alike = math.exp(torch.cosine_similarity(mean[i], mean[j], 0) / 0.3)
                part, whole = part + alike * (weight if is_near else 1 - weight), whole + alike
            terms.append(-math.log(part / whole))
        assert loss(mean, labels, closeness=near).item() == pytest.approx(sum(terms) / count)
        equal = (labels[:, None] == labels).double()
        assert loss(mean, labels, closeness=equal).item() == pytest.approx(
            loss(mean, labels).item()
        )
