"""Whether exchanging a text's content code changes its sentiment, and what else it changes.

    python -m pip install sacrebleu
    python benchmarks/text_swaps.py RUN [RUN ...] [--test yelp-test.jsonl.gz] [--count N]

A run's first class must be the most negative and its last the most positive. Each text of one end
gets the content of a random text from the other. The texts are the first run's held-out ones, or
those of a JSON Lines file with `text`, `label` and people's rewrites as `references`. Neither the
judge nor GPT-2 plays a part in training.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pandas
import sacrebleu
import torch
from torch.nn.functional import cross_entropy

import unbraid
from unbraid.modalities.pretrained import load_frozen, load_part
from unbraid.runs.run import Run

JUDGE = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
LANGUAGE_MODEL = "openai-community/gpt2"
FRAMES = 7


def batches(texts: list[str]) -> Iterator[list[str]]:
    return (texts[start : start + 16] for start in range(0, len(texts), 16))


def judge_of_sentiment() -> Callable[[list[str]], np.ndarray]:
    tokenizer = load_part("AutoTokenizer", JUDGE)
    judge = load_frozen("AutoModelForSequenceClassification", JUDGE)

    def positive(texts: list[str]) -> np.ndarray:
        given = (tokenizer(few, padding=True, return_tensors="pt") for few in batches(texts))
        logits = torch.cat([judge(**tokens).logits for tokens in given])
        return logits.softmax(1)[:, judge.config.label2id["POSITIVE"]].numpy()

    return positive


def judge_of_fluency() -> Callable[[list[str]], float]:
    tokenizer = load_part("AutoTokenizer", LANGUAGE_MODEL)
    model, tokenizer.pad_token = (
        load_frozen("AutoModelForCausalLM", LANGUAGE_MODEL),
        tokenizer.eos_token,
    )

    def perplexity(texts: list[str]) -> float:
        """Over all the tokens of all the texts."""
        losses = []
        for few in batches(sorted(texts, key=len)):
            tokens = tokenizer(
                [tokenizer.bos_token + t for t in few], padding=True, return_tensors="pt"
            )
            real, logits = tokens.attention_mask[:, 1:] > 0, model(**tokens).logits[:, :-1]
            losses.append(
                cross_entropy(logits[real], tokens.input_ids[:, 1:][real], reduction="none")
            )
        return float(torch.cat(losses).mean().exp())

    return perplexity


def both_ends(run: Run, test: str | None, count: int) -> pandas.DataFrame:
    """As many negative texts as positive ones, in that order."""
    if test:
        table = pandas.read_json(test, lines=True)
    else:
        held = run.held_out
        table = pandas.DataFrame(
            {"text": run.inputs(held).show(held.rows), "label": held.labels.spelled()}
        )
    ends = [table[table["label"] == run.data.classes[end]] for end in (0, -1)]
    return pandas.concat(
        end.sample(min(count // 2, *map(len, ends)), random_state=0) for end in ends
    )


def moved(
    model: unbraid.Disentangler, texts: list[str], others: list[str], way: float = 1
) -> list[str]:
    """The texts, with their content codes moved this share of the way to the others'."""
    codes, code = model.encode(texts), model.encode(others).code
    code[:, codes.content_size :] = codes.style
    return model.decode(replace(codes, code=codes.code + way * (code - codes.code))).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+")
    parser.add_argument("--test")
    parser.add_argument("--count", type=int, default=1000, help="texts to swap")
    parser.add_argument("--paths", type=int, default=20, help="negative texts to interpolate")
    given = parser.parse_args()
    models = {path: unbraid.load(path) for path in given.runs}
    table = both_ends(models[given.runs[0]].run_, given.test, given.count)
    texts, half = table["text"].tolist(), len(table) // 2
    others = texts[half:] + texts[:half]
    rewrites = [list(each) for each in zip(*table.get("references", []), strict=True)]
    positive, perplexity = judge_of_sentiment(), judge_of_fluency()

    def score(name: str, new: list[str], references: list = rewrites or [texts]) -> None:
        praise = positive(new) > 0.5
        bleu = sacrebleu.corpus_bleu(new, references, tokenize="none", force=True).score
        print(
            f"{name:<24} to positive {praise[:half].mean():.3f}  to negative "
            f"{1 - praise[half:].mean():.3f}  BLEU {bleu:.1f}  perplexity {perplexity(new):.0f}",
            flush=True,
        )

    print(f"{len(texts)} texts. BLEU is against the {'rewrites' if rewrites else 'texts'}.")
    score("the input, copied", texts)
    if rewrites:
        score("one person's rewrite", rewrites[0], rewrites[1:])
    for path, model in models.items():
        score(path, new := moved(model, texts, others))
        for row in range(0, len(texts), -(-len(texts) // 10)):
            print(f"    {texts[row]!r}\n    {new[row]!r}\n")
        if count := min(given.paths, half):
            ways = np.linspace(0, 1, FRAMES)
            frames = [moved(model, texts[:count], others[:count], way) for way in ways]
            for way, frame in zip(ways, frames, strict=True):
                print(f"  {way:.2f} of the way: judged {positive(frame).mean():.2f}  {frame[:3]}")


if __name__ == "__main__":
    main()
