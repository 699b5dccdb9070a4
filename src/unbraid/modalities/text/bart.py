"""The frozen BART around a text model: texts to states, and states back to texts."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from unbraid.core.errors import UnbraidError
from unbraid.modalities.pretrained import digest_of, load_frozen, load_part

DEFAULT_NAME = "facebook/bart-base"
_SPARE_TOKENS = 4  # a decoded text may be this much longer than its source


class Bart:
    """The model and its tokenizer, checked to belong together."""

    def __init__(self, name: str) -> None:
        config = load_part("AutoConfig", name)
        if (kind := config.model_type) != "bart":
            raise UnbraidError(
                f"Text needs a BART model, and {name} is of the kind {kind!r}. Leave --backbone "
                f"out to use {DEFAULT_NAME}."
            )
        self.tokenizer = load_part("AutoTokenizer", name)
        # Without its files, transformers makes a tokenizer of the special tokens alone.
        if 2 * len(self.tokenizer) < config.vocab_size:
            raise UnbraidError(
                f"The tokenizer of {name} knows {len(self.tokenizer):,} tokens and the model "
                f"{config.vocab_size:,}, so its files are missing. Save the tokenizer into the "
                "model's folder, or connect so that it can be downloaded."
            )
        # Taken before any use, since each call leaves its settings in the tokenizer.
        rules = self.tokenizer.backend_tokenizer.to_str()
        self.tokenizer_digest = hashlib.sha256(rules.encode()).hexdigest()[:16]
        self.model = load_frozen("BartForConditionalGeneration", name)
        self.config, self.digest = self.model.config, digest_of(self.model)

    @property
    def embeddings(self) -> Tensor:
        """(vocabulary, width), on the CPU."""
        return self.model.get_input_embeddings().weight.cpu()

    def tokens(self, texts: Sequence[str], max_tokens: int) -> list[list[int]]:
        """A long text is cut, and keeps its end token. "</s>" in a text is only text."""
        # No token is near 200 letters long, and a whole book would be slow to split.
        starts = [text[: 200 * max_tokens] for text in texts]
        cut = {"truncation": True, "max_length": max_tokens}
        return self.tokenizer(starts, split_special_tokens=True, **cut).input_ids

    @torch.no_grad()
    def states(self, tokens: Sequence[Sequence[int]]) -> list[Tensor]:
        """(tokens, width) for each text."""
        ids = pad_sequence([torch.tensor(row) for row in tokens], True, self.config.pad_token_id)
        mask = torch.arange(ids.shape[1]) < torch.tensor([len(row) for row in tokens])[:, None]
        device = self.model.device
        states = self.model.get_encoder()(input_ids=ids.to(device), attention_mask=mask.to(device))
        return [row[kept] for row, kept in zip(states[0].cpu(), mask, strict=True)]

    def _given(self, states: Tensor, mask: Tensor) -> dict[str, Any]:
        from transformers.modeling_outputs import BaseModelOutput

        self.model.to(states.device)
        return {"encoder_outputs": BaseModelOutput(states), "attention_mask": mask}

    def cross_entropy(self, states: Tensor, ids: Tensor, mask: Tensor) -> Tensor:
        """Of the (B, T) tokens given the states, summed over all."""
        start = torch.full_like(ids[:, :1], self.config.decoder_start_token_id)
        before = torch.cat([start, ids[:, :-1].where(mask[:, :-1], self.config.pad_token_id)], 1)
        given = self._given(states, mask)
        hidden = self.model.model(decoder_input_ids=before, use_cache=False, **given)[0]
        logits = self.model.lm_head(hidden[mask]) + self.model.final_logits_bias
        return cross_entropy(logits, ids[mask], reduction="sum")

    @torch.no_grad()
    def texts(self, states: Tensor, mask: Tensor) -> list[str]:
        """Greedy decoding. The model's own settings are for summaries, and forbid repeats."""
        from transformers import GenerationConfig

        config = self.config
        self.model.generation_config = GenerationConfig(
            decoder_start_token_id=config.decoder_start_token_id,
            forced_bos_token_id=config.bos_token_id,
            eos_token_id=config.eos_token_id,
            pad_token_id=config.pad_token_id,
            max_length=min(mask.shape[1] + 1 + _SPARE_TOKENS, config.max_position_embeddings),
        )
        written = self.model.generate(**self._given(states, mask))
        cut = [row[: 1 + n + _SPARE_TOKENS] for row, n in zip(written, mask.sum(1), strict=True)]
        return self.tokenizer.batch_decode(
            cut, skip_special_tokens=True, clean_up_tokenization_spaces=False
        )


@lru_cache(maxsize=1)
def bart_named(name: str) -> Bart:
    """Loaded once for as long as the same name is asked for."""
    return Bart(name)
