"""Finding the words that predict a text's class, and masking them."""

import re
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix

from unbraid.modalities.text.bart import Bart

GAP = -1  # in a masked text, where one or more words were
_PIECE_OF_A_WORD = re.compile(r" ?[\w'\u2019\ufffd]*")  # the last is a part of a letter's bytes
_PRIOR_COUNT = 2
# In log odds. A word above the first is evidence of its class alone, and above the second, in part.
_STRONG, _WEAK = 1.3, 0.7


def token_weights(
    texts: Sequence[Sequence[int]], labels: np.ndarray, shape: tuple[int, int]
) -> np.ndarray:
    """Gives (vocabulary, classes) what each token adds to each class's log odds. Rows sum to 0.

    It is the mean of two estimates. Naive Bayes blames a word for the company that it keeps, and
    logistic regression underrates rare words.
    """
    from sklearn.linear_model import LogisticRegression

    rows, tokens = np.array([(row, token) for row, t in enumerate(texts) for token in set(t)]).T
    seen, columns = np.unique(tokens, return_inverse=True)
    classes, y = np.unique(labels, return_inverse=True)
    present = csr_matrix((np.ones(len(rows)), (rows, columns)))
    counts, sizes = present.T @ np.eye(len(classes))[y], np.bincount(y)
    bayes = np.log(counts / sizes + _PRIOR_COUNT / sizes.mean())
    fitted = LogisticRegression(class_weight="balanced", max_iter=300).fit(present, y).coef_.T
    mean = (bayes + (np.c_[0 * fitted, fitted] if len(classes) == 2 else fitted)) / 2
    weights = np.zeros(shape, np.float32)
    weights[np.ix_(seen, classes)] = mean - mean.mean(1, keepdims=True)
    return weights


class Words(NamedTuple):
    """A text's tokens, by word. The first and the last word are its start and end tokens.

    `maskable` marks the words of letters or digits, and `lowered` has their tokens in lower case.
    """

    tokens: list[list[int]]
    maskable: np.ndarray
    lowered: list[list[int]]

    @classmethod
    def of(cls, tokens: Sequence[int], bart: Bart) -> "Words":
        """Joins the pieces of a word, such as " didn" and "'t"."""
        words, maskable = list[list[int]](), list[bool]()
        pieces = bart.tokenizer.batch_decode(
            [[token] for token in tokens], clean_up_tokenization_spaces=False
        )
        for token, piece in zip(tokens, pieces, strict=True):
            letters = bool(_PIECE_OF_A_WORD.fullmatch(piece))
            if letters and words and maskable[-1] and not piece.startswith(" "):
                words[-1].append(token)
            else:
                words.append([token])
                maskable.append(letters)
        lowered = [
            word if text == text.lower() else bart.tokens([f" {text.strip().lower()}"], 99)[0][1:-1]
            for word, text in zip(words, map(bart.spelled, words), strict=True)
        ]
        return cls(words, np.array(maskable), lowered)

    def evidence(self, weights: np.ndarray) -> np.ndarray:
        """Sums (vocabulary, ...) weights over each word's tokens.

        It is at least that of the word in lower case, since training may never have met "GREAT".
        """
        forms = self.tokens, self.lowered
        return np.max([[weights[word].sum(0) for word in form] for form in forms], 0)

    def strong_evidence(self, weights: np.ndarray) -> float:
        """Gives by how much, in all, words pass the log odds at which one alone is evidence."""
        return float((self.evidence(weights)[self.maskable] - _STRONG).clip(0).sum())

    def masked(self, mask: np.ndarray) -> list[int]:
        """Gives the tokens, with one gap for each stretch of masked words."""
        tokens: list[int] = []
        for word, hidden in zip(self.tokens, mask, strict=True):
            tokens += [GAP] * (tokens[-1:] != [GAP]) if hidden else word
        return tokens

    def longest(self, mask: np.ndarray) -> int:
        """Counts the tokens in the longest masked word."""
        return max(map(len, compress(self.tokens, mask)))

    def to_write(self, mask: np.ndarray) -> np.ndarray:
        """Marks the tokens that the decoder must choose: those of a gap, and the one after."""
        hidden = np.repeat(mask, [len(word) for word in self.tokens])
        return hidden | np.r_[False, hidden[:-1]]

    def above(self, evidence: np.ndarray, threshold: float = np.inf) -> np.ndarray:
        """Marks the words whose evidence reaches the threshold, and always the strongest."""
        evidence = np.where(self.maskable, evidence, -np.inf)
        return self.maskable & (evidence >= min(threshold, evidence.max()))

    def neighbours(self, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Marks the words just before those of the mask, and those just after."""
        return self.maskable & np.r_[mask[1:], False], self.maskable & np.r_[False, mask[:-1]]


def training_mask(words: Words, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Marks words that predict any class, since "not" is written beside "good", and some others."""
    evidence = np.ptp(words.evidence(weights), axis=1) * rng.lognormal(0, 0.4, len(words.tokens))
    mask = words.above(evidence, rng.uniform(_WEAK, 2.0))
    return mask | (np.array(words.neighbours(mask)) & (rng.random((2, len(mask))) < 0.25)).any(0)


def editing_masks(words: Words, against: np.ndarray) -> list[np.ndarray]:
    """Gives distinct masks, from narrow to wide, from each word's log odds against an edit."""
    top, strong, weak = (words.above(against, level) for level in (np.inf, _STRONG, _WEAK))
    before, after = words.neighbours(top)
    wide = [strong | before, strong | before | after, weak | words.neighbours(weak)[0]]
    masks = {mask.tobytes(): mask for mask in (top, strong, weak, *wide) if mask.any()}
    return list(masks.values())
