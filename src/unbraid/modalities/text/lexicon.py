"""Exchanging the words that mark a text's class, when its content moves to another class.

BART's decoder copies tokens, and ignores a shift that all their states share, so a new content code
alone changes almost no word. The state of a marker is therefore moved to that of a like word.
Infilling does better. This serves only the stored runs that were trained without it.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from unbraid.core.posterior import Posterior
from unbraid.core.sequences import states_and_tokens
from unbraid.modalities.renderer import Renderer, Trained
from unbraid.modalities.text.format import TextFormat

_PRIOR_COUNT = 10  # a word seen less often is judged mostly by the words like it
_MIN_COUNT = 3
_MARKS = 0.08  # how much likelier a word must be in the old class than in the new
_ALIKE = 0.2  # the least cosine between a word and its counterpart
_GAIN_WEIGHT = 2.0


@dataclass(frozen=True)
class Lexicon(Renderer[TextFormat]):
    """A renderer with tokens, their (tokens, classes) counts, and a map of embeddings to states."""

    tokens: np.ndarray
    counts: np.ndarray
    to_state: np.ndarray
    saved = ("tokens", "counts", "to_state")
    explanation = "Words that mark its own class are exchanged for like ones."

    def draw(self, trained: Trained, code: Tensor, source: Posterior | None) -> list[str]:
        assert source is not None
        change = trained.logits(code).softmax(1) - trained.logits(source.mean).softmax(1)
        return self.format.shown(self.reworded(trained.decoded(code, source), change).numpy())

    def reworded(self, x: Tensor, change: Tensor) -> Tensor:
        """Moves the states of the markers. `change` is that of the (B, classes) probabilities."""
        if change.abs().max() < _MARKS:
            return x
        bart, x = self.format.bart, x.clone()
        directions = normalize(bart.embeddings - bart.embeddings.mean(0))
        leaning, to_state = self._leaning(directions), torch.from_numpy(self.to_state)
        known = torch.from_numpy(self.tokens[self.counts.sum(1) >= _MIN_COUNT])
        forms = torch.tensor([_form(word) for word in bart.tokenizer.batch_decode(known[:, None])])
        for text, ids, moved in zip(x, states_and_tokens(x)[1], change, strict=True):
            gain = leaning @ moved
            unused, pieces = gain[known] > 0, bart.tokenizer.batch_decode(ids[ids >= 0, None])
            for word in _words(pieces):
                old = ids[word.start]
                ending = pieces[word.stop - 1].startswith("'")  # "'t" outweighs the rest of a word
                if (gain[ids[word]].min() if ending else gain[ids[word]].mean()) > -_MARKS:
                    continue
                likeness = directions[known] @ directions[old]
                fitting = unused & (forms == _form(pieces[word.start])) & (likeness > _ALIKE)
                if fitting.any():
                    merit = likeness + _GAIN_WEIGHT * gain[known]
                    best = merit.where(fitting, -torch.inf).argmax()
                    unused[best] = False  # the decoder stammers over a repeated word
                    shift = bart.embeddings[known[best]] - bart.embeddings[old]
                    text[word.start, :-1] += shift @ to_state
                    text[word.start + 1 : word.stop] = 0
        return x

    def _leaning(self, directions: Tensor) -> Tensor:
        """Gives (vocabulary, classes) each class's share of a token's use, less an even share."""
        counts = torch.from_numpy(self.counts).float()
        rates, seen = counts / counts.sum(0).clamp_min(1), counts.sum(1, keepdim=True)
        shares = rates / rates.sum(1, keepdim=True) - 1 / counts.shape[1]
        trust = seen / (seen + _PRIOR_COUNT)
        leaning = directions @ _ridge(directions[self.tokens] * trust.sqrt(), shares * trust.sqrt())
        leaning[self.tokens] = leaning[self.tokens].lerp(shares, trust)
        return leaning


def _ridge(inputs: Tensor, targets: Tensor) -> Tensor:
    return torch.linalg.solve(inputs.T @ inputs + torch.eye(inputs.shape[1]), inputs.T @ targets)


def _form(piece: str) -> int:
    """Numbers a word's spacing and capital, which its stand-in must share. 0 is no word."""
    word = piece.removeprefix(" ")
    return (1 + (word != piece) + 2 * word[0].isupper()) if word.isalpha() else 0


def _words(pieces: list[str]) -> Iterator[slice]:
    """Yields the tokens of each word, as in " didn" and "'t"."""
    place = 0
    while place < len(pieces):
        start, place = place, place + 1
        if _form(pieces[start]):
            while place < len(pieces) and pieces[place].lstrip("'").isalpha():
                place += 1
            yield slice(start, place)
