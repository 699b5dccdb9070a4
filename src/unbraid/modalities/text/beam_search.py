"""Beam search that copies a masked text, and chooses only the tokens of its gaps."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from unbraid.modalities.text.bart import Bart
from unbraid.modalities.text.masking import GAP

# From the decoder's states (B, width), the text that each belongs to, and the token that would
# close its gap, to log-probabilities (B, vocabulary + 1). The last column closes the gap.
Choices = Callable[[Tensor, Tensor, Tensor], Tensor]
_REPEAT_PENALTY, _RECENT = 3.0, 4  # "bland and bland"


def with_mask_tokens(texts: Sequence[Sequence[int]], bart: Bart) -> tuple[Tensor, Tensor]:
    """Gives (B, T) tokens for BART's encoder, and marks where they are not padding."""
    ids = padded(texts, bart.config.pad_token_id)
    real = torch.arange(ids.shape[1]) < torch.tensor(list(map(len, texts)))[:, None]
    return ids.where(ids != GAP, bart.mask_token), real


def padded(rows: Sequence[Sequence[int]], value: int) -> Tensor:
    """Pads the rows with `value` into one tensor of (B, the longest)."""
    return pad_sequence([torch.as_tensor(row) for row in rows], True, value)


@torch.no_grad()
def fill_gaps(
    bart: Bart,
    texts: Sequence[Sequence[int]],
    vocabulary: Tensor,
    choices: Choices,
    beams: int,
    limits: Sequence[int],
    bfloat16: bool = False,
) -> list[list[tuple[list[int], float]]]:
    """Gives each masked text's best fillings, as all the tokens and their log-probability.

    `limits` holds the most tokens that a gap of each text may take.
    """
    step = bart.stepper(*with_mask_tokens(texts, bart), beams, bfloat16)
    owner = torch.arange(len(texts)).repeat_interleave(beams)
    positions, padding = bart.config.max_position_embeddings, bart.config.pad_token_id
    # A finished beam copies padding while it waits for the others.
    template = pad(padded(texts, padding), (0, positions + 2), value=padding)
    last_gap = ((template == GAP) * torch.arange(template.shape[1])).amax(1)[owner]
    at, filled = torch.zeros_like(owner), torch.zeros_like(owner)  # in the template, and the gap
    scores = torch.tensor([0.0, *[-torch.inf] * (beams - 1)]).repeat(len(texts))
    written = torch.full((len(owner), 1), bart.config.decoder_start_token_id)
    parents = None
    while (open_ := (at <= last_gap) & scores.isfinite()).any() and written.shape[1] <= positions:
        states, in_gap = step(written[:, -1], parents), template[owner, at] == GAP
        kept = template[owner, at + in_gap]
        gains = torch.full((len(owner), len(vocabulary) + 1), -torch.inf)
        gains[:, -1] = 0
        if (free := in_gap & open_).any():
            gains[free] = choices(states[free], owner[free], kept[free])
            near = torch.cat(
                [written[free, -_RECENT:], template[owner, at + 2 * free][free, None]], 1
            )
            gains[free, :-1] -= _REPEAT_PENALTY * (near[..., None] == vocabulary).any(1)
            gains[filled >= torch.tensor(limits)[owner], :-1] = -torch.inf
        scores, best = (scores[:, None] + gains).view(len(texts), -1).topk(beams)
        scores, best = scores.flatten(), best.flatten()
        parents, chosen = beams * owner + best // gains.shape[1], best % gains.shape[1]
        copies = chosen == len(vocabulary)
        tokens = kept[parents].where(copies, vocabulary[chosen.where(~copies, 0)])
        written = torch.cat([written[parents], tokens[:, None]], 1)
        at = at[parents] + copies * (1 + in_gap[parents])
        filled = (filled[parents] + 1) * ~copies
    fillings: list[list[tuple[list[int], float]]] = [[] for _ in texts]
    for beam in (scores.isfinite() & (at > last_gap)).nonzero()[:, 0].tolist():
        text, place = texts[beam // beams], int(at[beam])
        own = written[beam, 1 : written.shape[1] - max(0, place - len(text))].tolist()
        fillings[beam // beams].append(([*own, *text[place:]], float(scores[beam])))
    return fillings
