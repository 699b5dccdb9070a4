"""Training the adapter through which the content code steers BART's decoder.

It sits on the decoder's last layer, so each masked text goes through BART once, and forwards only.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from unbraid.core.batch import Batch, Step, Term, Terms, require
from unbraid.core.progress import progress
from unbraid.core.seeds import stream
from unbraid.core.torch_seeds import torch_stream
from unbraid.losses.likelihoods import Pixels
from unbraid.methods.base import Phase
from unbraid.modalities.renderer import Budget
from unbraid.modalities.text.beam_search import padded, with_mask_tokens
from unbraid.modalities.text.format import TextFormat
from unbraid.modalities.text.masking import Words, training_mask
from unbraid.networks.model import Model
from unbraid.networks.text import Adapter
from unbraid.splits.sampling import batch_positions
from unbraid.training.loop import train
from unbraid.training.settings import TrainingSettings

_TOKENS_A_STEP = 300  # of BART's work: 800 steps take 16,000 sentences, or half as many reviews
_MAX_MASKINGS = 3  # of one text
_TOKENS_AT_ONCE = 1024
_BATCH_SIZE, _MAX_EPOCHS = 256, 4


@dataclass(frozen=True)
class Examples:
    """The decoder's `states` where it must choose, the right `tokens`, and each one's text."""

    states: Tensor
    tokens: Tensor
    texts: Tensor


def masked_examples(
    format_: TextFormat, texts: Sequence[Sequence[int]], weights: np.ndarray, budget: Budget
) -> Examples:
    """Masks as many of the texts as the budget allows, and lets BART read them."""
    bart = format_.bart
    rng, lengths = stream(budget.seed, "masks"), np.array(list(map(len, texts)))
    order = np.tile(rng.permutation(len(texts)), _MAX_MASKINGS)
    order = order[: 1 + lengths[order].cumsum().searchsorted(_TOKENS_A_STEP * budget.steps)]
    waiting, parts = sorted(order.tolist(), key=lambda row: -lengths[row]), []
    with progress("Reading masked texts, in tokens", int(lengths[order].sum())) as advance:
        while waiting:
            count = max(1, _TOKENS_AT_ONCE // lengths[waiting[0]])
            rows, waiting = waiting[:count], waiting[count:]
            words = [Words.of(texts[row], bart) for row in rows]
            pairs = [(one, training_mask(one, weights, rng)) for one in words]
            given = with_mask_tokens([one.masked(mask) for one, mask in pairs], bart)
            wanted = padded([one.to_write(mask).tolist() for one, mask in pairs], False)
            tokens = padded([texts[row] for row in rows], bart.config.pad_token_id)
            states = bart.decoder_states(*given, tokens, format_.in_bfloat16)[wanted].half()
            parts.append((states, tokens[wanted], torch.tensor(rows)[wanted.nonzero()[:, 0]]))
            advance(int(lengths[rows].sum()))
    return Examples(*map(torch.cat, zip(*parts, strict=True)))


def fit_adapter(
    format_: TextFormat, examples: Examples, content: Tensor, vocabulary: Tensor, budget: Budget
) -> Adapter:
    """Trains an adapter. `content` has a row for each text, and `vocabulary` is sorted."""
    with torch_stream(budget.seed, "adapter"):
        adapter = Adapter(format_.vector_width, content.shape[1], len(vocabulary))
    known = torch.isin(examples.tokens, vocabulary).nonzero()[:, 0]
    if not len(known):
        return adapter.eval()
    embeddings, bfloat16 = format_.bart.output_embeddings[vocabulary], format_.in_bfloat16
    embeddings = embeddings.bfloat16() if bfloat16 else embeddings

    def batch(step: int) -> Batch:
        rows = known[batch_positions(len(known), _BATCH_SIZE, budget.seed, step)]
        x = torch.cat([examples.states[rows].float(), content[examples.texts[rows]]], 1)
        return Batch(x, torch.searchsorted(vocabulary, examples.tokens[rows]))

    def loss(model: Model, step: Step) -> Terms:
        states, codes = step.batch.x.tensor_split([embeddings.shape[1]], 1)
        with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            logits = adapter(states, codes) @ embeddings.T + adapter.bias
        return {"infilling": Term(cross_entropy(logits, require(step.batch.labels)))}

    steps = min(budget.steps, 1 + _MAX_EPOCHS * len(known) // _BATCH_SIZE)
    settings = TrainingSettings(steps=steps, learning_rate=2e-3, weight_decay=0.1, device="cpu")
    model = Model({"adapter": adapter}, Pixels())  # nothing is decoded
    train(model, [Phase(loss)], batch, settings, budget.seed, None, "Fitting the adapter")
    return adapter
