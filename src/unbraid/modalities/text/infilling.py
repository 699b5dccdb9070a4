"""Changing a text by its content code: mask what speaks against the code, and fill the gaps in.

Each token's code carries its word, so with all of them given, BART's decoder needs no content code.
Behind a mask it does.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import partial
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import kl_div

from unbraid.core.errors import log
from unbraid.core.posterior import Posterior
from unbraid.core.torch_seeds import torch_stream
from unbraid.data.texts import Texts
from unbraid.modalities.format import TrainingData
from unbraid.modalities.renderer import Budget, Renderer, Trained, load_weights
from unbraid.modalities.text.adapter_training import fit_adapter, masked_examples
from unbraid.modalities.text.beam_search import fill_gaps
from unbraid.modalities.text.format import TextFormat
from unbraid.modalities.text.masking import GAP, Words, editing_masks, token_weights
from unbraid.networks.text import Adapter

_MAX_TEXTS, _MAX_VOCABULARY = 50_000, 10_000
_BEAMS, _FILLED_AT_ONCE = 4, 24
_GAP_TOKENS = 5  # or twice those of its longest word, since other scripts take a token a byte
_PART_OF_A_LETTER = "\ufffd"
_GUIDANCE = 0.5  # how far the choice is pushed from what the text's own code would choose
# A candidate's distance from the code is in nats: its divergence from the wanted class
# probabilities, and this much of the evidence against them. A classifier forgives mixed verdicts.
_CONTRARY = 0.6
_UNLIKELY, _CHANGED = 0.03, 1.5  # the cost adds these to the distance
_DROPPED = 0.08  # and this for each word fewer, since closing a gap is always a likely filling
_NEAR = 0.15  # a text that is nearer is not edited


@dataclass(frozen=True)
class Infilling(Renderer[TextFormat]):
    """A renderer with the tokens it may write, their (tokens, classes) log odds, and an adapter."""

    tokens: np.ndarray
    weights: np.ndarray
    adapter: Adapter
    saved = ("tokens", "weights", "adapter")
    explanation = (
        "Words that speak for its own class are masked, and BART fills the gaps under the new "
        "content code."
    )

    @classmethod
    def fit(cls, data: TrainingData[TextFormat], trained: Trained, budget: Budget) -> Self:
        log.info("Teaching BART to write under the content code. drawing.steps=0 leaves that out")
        bart, (rows, labels) = data.format.bart, data.labelled(_MAX_TEXTS, budget.seed)
        texts = bart.tokens(data.dataset.samples[rows], data.format.max_tokens)
        weights = token_weights(texts, labels, (bart.config.vocab_size, len(data.classes)))
        counts = np.bincount(np.concatenate(texts))
        tokens = np.sort(
            np.argsort(-counts, kind="stable")[: min((counts > 1).sum(), _MAX_VOCABULARY)]
        )
        content = trained.encoded(data.inputs, rows).mean[:, : trained.content]
        examples = masked_examples(data.format, texts, weights, budget)
        adapter = fit_adapter(data.format, examples, content, torch.from_numpy(tokens), budget)
        return cls(data.format, tokens, weights[tokens], adapter)

    @classmethod
    def unpack(
        cls, format_: TextFormat, arrays: Mapping[str, np.ndarray], trained: Trained
    ) -> Self:
        assert trained.content is not None
        with torch_stream(0, "adapter"):
            adapter = Adapter(format_.vector_width, trained.content, len(arrays["tokens"]))
        load_weights(adapter, "adapter", arrays)
        return cls(format_, arrays["tokens"], arrays["weights"], adapter)

    def draw(self, trained: Trained, code: Tensor, source: Posterior | None) -> list[str]:
        """Picks, of several fillings, the one nearest the code that is fluent and changed least."""
        assert source is not None
        texts, bart = self.format.shown(trained.decoded(code, source).numpy()), self.format.bart
        wanted, own = (trained.logits(c).log_softmax(1) for c in (code, source.mean))
        content = torch.stack([code, source.mean], 1)[..., : trained.content]
        leaving = (own.exp() - wanted.exp()).numpy()  # of each class's probability
        shares = leaving.clip(0).sum(1)
        against = np.zeros((len(code), bart.config.vocab_size), np.float32)
        against[:, self.tokens] = leaving @ self.weights.T / (shares[:, None] + 1e-9)

        def distances(rows: Sequence[int], new: Sequence[str], found: Tensor) -> list[float]:
            pairs = zip(rows, self._words(new), strict=True)
            left = [shares[row] * one.strong_evidence(against[row]) for row, one in pairs]
            return (_divergence(wanted[list(rows)], found) + _CONTRARY * np.array(left)).tolist()

        words, unedited = self._words(texts), distances(range(len(texts)), texts, own)
        masks = [
            (row, mask)
            for row, one in enumerate(words)
            if unedited[row] > _NEAR
            for mask in editing_masks(one, one.evidence(against[row]))
        ]
        best = list(zip(unedited, texts, strict=True))
        if filled := list(self._filled(words, masks, content)):
            rows, new, _ = zip(*filled, strict=True)
            found = distances(rows, new, self._classified(trained, new))
            for (row, text, likelihood), distance in zip(filled, found, strict=True):
                cost = distance - _UNLIKELY * likelihood + _cost_of_edit(texts[row], text)
                best[row] = min(best[row], (cost, text))
        return [text for _, text in best]

    def _words(self, texts: Sequence[str]) -> list[Words]:
        bart = self.format.bart
        return [Words.of(tokens, bart) for tokens in bart.tokens(texts, self.format.max_tokens)]

    def _filled(
        self, words: list[Words], masks: list[tuple[int, np.ndarray]], content: Tensor
    ) -> Iterator[tuple[int, str, float]]:
        """Yields the fillings of each row's masks, with their mean log-probability for a gap."""
        bart, tokens = self.format.bart, torch.from_numpy(self.tokens)
        masks = sorted(masks, key=lambda one: one[1].nonzero()[0][-1])  # all wait for the last gap
        for start in range(0, len(masks), _FILLED_AT_ONCE):
            few = masks[start : start + _FILLED_AT_ONCE]
            rows, texts = [row for row, _ in few], [words[row].masked(mask) for row, mask in few]
            limits = [max(_GAP_TOKENS, 2 * words[row].longest(mask)) for row, mask in few]
            choices = partial(self._choices, bart.output_embeddings[tokens], content[rows])
            found = fill_gaps(bart, texts, tokens, choices, _BEAMS, limits, self.format.in_bfloat16)
            for row, text, fillings in zip(rows, texts, found, strict=True):
                before = bart.spelled(np.concatenate(words[row].tokens).tolist())
                broken = before.count(_PART_OF_A_LETTER)
                for ids, score in fillings:
                    if (new := bart.spelled(ids)).count(_PART_OF_A_LETTER) <= broken:
                        yield row, new, score / text.count(GAP)

    def _choices(
        self, embeddings: Tensor, content: Tensor, states: Tensor, texts: Tensor, closing: Tensor
    ) -> Tensor:
        bart, tokens = self.format.bart, torch.from_numpy(self.tokens)
        closes = closing[:, None] == tokens
        barred = closes | torch.isin(tokens, torch.tensor(bart.tokenizer.all_special_ids))

        def under(codes: Tensor) -> Tensor:
            steered = self.adapter(states, codes)
            closing_bias = (self.adapter.bias * closes).sum(1)
            last = (steered * bart.output_embeddings[closing]).sum(1) + closing_bias
            return torch.cat([steered @ embeddings.T + self.adapter.bias, last[:, None]], 1)

        new, old = map(under, content[texts].unbind(1))
        logits = new + _GUIDANCE * (new - old)
        logits[:, :-1][barred] = -torch.inf
        return logits.log_softmax(1)

    def _classified(self, trained: Trained, texts: Sequence[str]) -> Tensor:
        """Gives the texts' (B, classes) log-probabilities."""
        distinct = {text: n for n, text in enumerate(sorted(dict.fromkeys(texts), key=len))}
        inputs = self.format.inputs(Texts(tuple(distinct)))
        logits = trained.logits(trained.encoded(inputs, np.arange(len(distinct))).mean)
        return logits.log_softmax(1)[[distinct[text] for text in texts]]


def _cost_of_edit(old: str, new: str) -> float:
    before, after = old.split(), new.split()
    kept = SequenceMatcher(None, before, after, False).ratio()
    return _CHANGED * (1 - kept) + _DROPPED * max(0, len(before) - len(after))


def _divergence(wanted: Tensor, found: Tensor) -> np.ndarray:
    return kl_div(found, wanted, reduction="none", log_target=True).sum(1).numpy()
