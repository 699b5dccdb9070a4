"""How well a text run reconstructs, and whether its content swaps change the sentiment.

    python benchmarks/text_swaps.py RUN

The run's first class must be the most negative and its last the most positive. Held-out texts of
each end get the content of a random text from the other. The judge plays no part in training.
"""

import sys
from dataclasses import replace
from difflib import SequenceMatcher

import numpy as np
import torch

from unbraid.evaluation.editing import EncodedSamples
from unbraid.modalities.pretrained import load_frozen, load_part
from unbraid.modalities.renderer import Renderer
from unbraid.runs.folder import RunFolder

JUDGE = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
EACH_END = 50


def survival(before: list[str], after: list[str]) -> float:
    """The mean share of words that both have, in the same order."""
    pairs = zip(before, after, strict=True)
    return np.mean([SequenceMatcher(None, a.split(), b.split(), False).ratio() for a, b in pairs])


def main(path: str) -> None:
    run = RunFolder(path).load()
    tokenizer, judge = (
        load_part("AutoTokenizer", JUDGE),
        load_frozen("AutoModelForSequenceClassification", JUDGE),
    )

    def positive(texts: list[str]) -> np.ndarray:
        tokens = tokenizer(texts, padding=True, truncation=True, return_tensors="pt")
        return judge(**tokens).logits.argmax(1).numpy() == judge.config.label2id["POSITIVE"]

    labels = run.held_out.labels.numbers
    ends = [np.flatnonzero(labels == label)[:EACH_END] for label in (0, labels.max())]
    rows = np.concatenate([end[: min(map(len, ends))] for end in ends])
    encoded, size = (
        EncodedSamples.of(run, run.inputs(run.held_out), rows),
        run.config.method.content,
    )
    texts, code, praises = list(encoded.shown), encoded.posterior.mean, labels[rows] > 0
    swapped = torch.cat([code.roll(len(rows) // 2, 0)[:, :size], code[:, size:]], 1)
    agreed = positive(texts) == praises
    print(
        f"{len(rows)} texts. The judge agrees with the class of {agreed.sum()}; flips count those."
    )
    drawn = {
        "reconstruction": run.draw(code, encoded.posterior),
        "swap, the code alone": replace(
            run, parts={**run.parts, "renderer": Renderer(run.data.format)}
        ).draw(swapped, encoded.posterior),
        "swap": run.draw(swapped, encoded.posterior),
    }
    for name, new in drawn.items():
        flipped = positive(new) != praises
        exact = np.mean([a.split() == b.split() for a, b in zip(texts, new, strict=True)])
        print(
            f"{name:<22} word for word {exact:.2f}  words kept {survival(texts, new):.3f}  "
            f"flipped to positive {flipped[agreed & ~praises].mean():.2f}, "
            f"to negative {flipped[agreed & praises].mean():.2f}"
        )
    for row in range(0, len(rows), len(rows) // 10 or 1):
        print(f"\n  {texts[row]!r}\n  {drawn['swap'][row]!r}")


if __name__ == "__main__":
    main(sys.argv[1])
