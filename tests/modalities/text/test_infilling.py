from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from made_up import BLAME, PRAISE, QUICK, reviews

from unbraid import Disentangler, load
from unbraid.modalities.text.bart import bart_named
from unbraid.modalities.text.beam_search import fill_gaps, with_mask_tokens
from unbraid.modalities.text.format import TextFormat
from unbraid.modalities.text.infilling import Infilling, _cost_of_edit
from unbraid.modalities.text.masking import GAP, Words, editing_masks, token_weights, training_mask
from unbraid.planning.preparing import make_plan
from unbraid.sources.in_memory import dataset_from

TEXTS, Y, _ = reviews()
PARTS = ("weight", "bias")


@pytest.fixture(scope="module")
def bart(tiny_bart):
    return bart_named(tiny_bart)


def words_of(text, bart):
    return Words.of(bart.tokens([text], 40)[0], bart)


@pytest.mark.parametrize(
    ("settings", "steps"),
    [
        ({"training.steps": 30}, 30),
        ({"training.steps": 3000, "method.name": "clear"}, 800),
        ({"method.name": "plain"}, 0),
    ],
)
def test_who_gets_infilling(tiny_bart, settings, steps):
    plan = make_plan(dataset_from(TEXTS, Y), {"data.backbone": tiny_bart} | settings)
    assert plan.config.drawing.steps == steps


def test_a_word_is_masked_whole_and_neighbours_share_a_gap(bart):
    words = words_of("It didn't fit, sadly.", bart)
    spelled = [bart.spelled(word) for word in words.tokens]
    assert spelled == ["", "It", " didn't", " fit", ",", " sadly", ".", ""]
    assert words.maskable.nonzero()[0].tolist() == [1, 2, 3, 5]
    mask = np.isin(np.arange(8), [2, 3, 5])
    start, it, *_, comma, _, stop, end = words.tokens
    assert words.masked(mask) == [*start, *it, GAP, *comma, GAP, *stop, *end]
    chosen = np.concatenate(words.tokens)[words.to_write(mask)]
    assert bart.spelled(chosen.tolist()) == " didn't fit, sadly."


def test_the_narrow_masks_come_first_and_none_twice(bart):
    words = words_of("a b c d e.", bart)
    masks = editing_masks(words, np.array([9, 0.8, 0, 0, 3, 1.5, 9, 9]))
    places = [mask.nonzero()[0].tolist() for mask in masks]
    assert places == [[4], [4, 5], [1, 4, 5], [3, 4, 5], [1, 3, 4, 5]]
    assert editing_masks(words_of("?!", bart), np.ones(4)) == []


def test_a_word_in_capitals_is_evidence_as_it_is_in_lower_case(bart):
    weights = np.zeros(bart.config.vocab_size)
    weights[words_of("so great", bart).tokens[2][-1]] = 2
    for text in ("Great , so", "GREAT , so"):
        assert words_of(text, bart).evidence(weights).tolist() == [0, 2, 0, 0, 0, 0]


def test_only_strong_words_count_as_evidence_left_standing(bart):
    words, weights = words_of("a b c d.", bart), np.full(bart.config.vocab_size, 9.0)
    weights[np.concatenate(words.tokens[1:5])] = 0
    weights[[word[-1] for word in words.tokens[1:5]]] = 3.3, 1.2, -5, 1.8
    assert words.strong_evidence(weights) == pytest.approx(2.0 + 0.5)


@given(st.text("ab' ,.\né", max_size=12), st.integers(0, 9))
def test_a_training_mask_hides_words_only_and_at_least_one(bart, text, seed):
    words, rng = words_of(text, bart), np.random.default_rng(seed)
    mask = training_mask(words, rng.normal(size=(bart.config.vocab_size, 3)), rng)
    assert not (mask & ~words.maskable).any() and mask.any() == words.maskable.any()
    assert [token for word in words.tokens for token in word] == bart.tokens([text], 40)[0]


def test_dropping_a_word_costs_more_than_adding_one():
    short, long = "it was good", "it was not good"
    assert _cost_of_edit(short, long) == pytest.approx(1.5 * (1 - 6 / 7))
    assert _cost_of_edit(long, short) == pytest.approx(1.5 * (1 - 6 / 7) + 0.08)


def test_token_weights_follow_the_class_and_not_its_size():
    texts = [[0, 1]] * 30 + [[0, 2]] * 10
    weights = token_weights(texts, np.repeat([0, 2], [30, 10]), (4, 3))
    assert abs(weights[0]).max() < 0.01 and not weights[3].any() and not weights[:, 1].any()
    assert weights[1, 0] > 1 and weights[1] == pytest.approx(-weights[2], abs=0.01)


def test_beam_search_finds_what_trying_every_filling_finds(bart, monkeypatch):
    monkeypatch.setattr("unbraid.modalities.text.beam_search._REPEAT_PENALTY", 0)
    vocabulary = torch.tensor([50, 60])
    weight = torch.randn(32, 3, generator=torch.Generator().manual_seed(0))
    texts = [[0, 10, GAP, 11, GAP, 2], [0, GAP, 12, 13, 14, 15, 16, 2], [0, GAP, 2]]

    def choices(states, *_):
        return (states @ weight).log_softmax(1)

    def by_hand(text, fills):
        tokens, columns, fills = [], {}, list(fills)
        for token in text:
            if token != GAP:
                tokens.append(token)
                continue
            fill = fills.pop(0)
            columns |= dict(enumerate([*fill, 2], len(tokens)))
            tokens += vocabulary[list(fill)].tolist()
        states = bart.decoder_states(*with_mask_tokens([text], bart), torch.tensor([tokens]))[0]
        return tuple(tokens), sum(choices(states)[at, n].item() for at, n in columns.items())

    fills = [fill for length in range(3) for fill in product([0, 1], repeat=length)]
    for text, found in zip(
        texts, fill_gaps(bart, texts, vocabulary, choices, 49, [2] * 3), strict=True
    ):
        every = dict(by_hand(text, some) for some in product(fills, repeat=text.count(GAP)))
        assert {tuple(ids): score for ids, score in found} == pytest.approx(every, abs=1e-3)


def test_the_decoder_in_bfloat16_is_near_float32_at_once_and_step_by_step(bart):
    given, tokens = with_mask_tokens([[0, 10, GAP, 11, 2]], bart), torch.tensor([[0, 10, 50, 11]])
    full, half = (bart.decoder_states(*given, tokens, bfloat16) for bfloat16 in (False, True))
    step = bart.stepper(*given, 1, bfloat16=True)
    before = torch.tensor([bart.config.decoder_start_token_id, 0, 10, 50])
    stepped = torch.stack([step(token[None], None) for token in before], 1)
    for states in (half, stepped):
        assert states.dtype == torch.float32
        assert 1e-5 < (states - full).abs().max() < 0.05


@pytest.fixture
def copying(monkeypatch):
    """A random BART cannot write a text back from its states, so its tokens stand in."""

    def shown(self, x):
        return [
            self.bart.spelled(ids[ids >= 0].tolist())
            for ids in self.unscaled(torch.from_numpy(x))[1]
        ]

    monkeypatch.setattr(TextFormat, "shown", shown)


def test_the_content_code_decides_the_words_that_are_written(tiny_bart, copying, tmp_path):
    settings = QUICK | {"network.token_size": 16, "drawing.steps": 150}
    texts, y, _ = reviews(900)
    model = Disentangler(backbone=tiny_bart, settings=settings).fit(texts, y)
    good, bad = "My saw 7 is so great.", "My novel 8 is awful."
    (same, praised), (blamed, _) = swaps = model.swap([good, bad], [good, bad])
    assert (same, swaps[1, 1]) == (good, bad)
    assert praised in [f"My novel 8 is {word}." for word in PRAISE]
    assert blamed in [f"My saw 7 is so {word}." for word in BLAME]
    model.save(tmp_path / "run")
    assert load(tmp_path / "run").swap([good, bad], [good, bad]).tolist() == swaps.tolist()
    odd = model.encode(["", "?!", "so great " * 60])
    turned = model.decode(replace(odd, code=model.encode([bad] * 3).code))
    assert turned[:2].tolist() == ["", "?!"] and turned[2].count("great") < 19


def test_of_equally_good_fillings_the_one_that_drops_no_word_is_kept(
    tiny_bart, copying, monkeypatch
):
    model = Disentangler(backbone=tiny_bart, settings=QUICK | {"drawing.steps": 1}).fit(TEXTS, Y)
    fillings = [(0, "My novel is", 0.0), (0, "My novel is fine", -1.0)]
    monkeypatch.setattr(Infilling, "_filled", lambda *_: iter(fillings))
    monkeypatch.setattr("unbraid.modalities.text.infilling._CHANGED", 0)
    monkeypatch.setattr("unbraid.modalities.text.infilling._CONTRARY", 0)
    distances = iter([np.array([9.0]), np.zeros(2)])  # of the text as it is, then of the fillings
    monkeypatch.setattr("unbraid.modalities.text.infilling._divergence", lambda *_: next(distances))
    assert model.swap(["My saw is great"], ["My novel is awful"])[0, 0] == "My novel is fine"


def test_no_swap_ends_in_a_part_of_a_letter(tiny_bart, copying):
    texts = [f"{n} {('δεινό', 'καλό')[n % 2]}." for n in range(60)]
    model = Disentangler(backbone=tiny_bart, settings=QUICK | {"network.token_size": 16})
    swaps = model.fit(texts, np.arange(60) % 2).swap(texts[:2], texts[:8])
    assert set(swaps.ravel()) - set(texts) and "\ufffd" not in "".join(swaps.ravel())


def test_a_loaded_model_fits_again_as_it_was_fitted(tiny_bart, tmp_path):
    Disentangler(backbone=tiny_bart, settings=QUICK).fit(TEXTS, Y).save(tmp_path)
    with np.load(tmp_path / "drawing.npz") as saved:  # saved runs rely on these names
        layers = [f"{n}.{part}" for n in ("of_state", "of_content", "to_state") for part in PARTS]
        assert set(saved) == {"tokens", "weights", *(f"adapter.{n}" for n in ["bias", *layers])}
    assert load(tmp_path).set_params(steps=4).fit(TEXTS, Y).run_.config.drawing.steps == 4
    plain = load(tmp_path).set_params(method="plain").fit(TEXTS, Y)
    assert plain.run_.config.drawing.steps == 0
