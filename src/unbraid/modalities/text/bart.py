"""The frozen BART around a text model: texts to states, and states back to texts."""

import hashlib
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from inspect import signature
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, pad
from torch.nn.utils.rnn import pad_sequence

from unbraid.core.errors import UnbraidError
from unbraid.modalities.pretrained import digest_of, load_frozen, load_part

DEFAULT_NAME = "facebook/bart-base"
_SPARE_TOKENS = 4  # a decoded text may be this much longer than its source
_autocast = partial(torch.autocast, "cpu", torch.bfloat16)


class Bart:
    """A frozen BART and its tokenizer, checked to belong together."""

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
        """Gives the (vocabulary, width) input embeddings, on the CPU."""
        return self.model.get_input_embeddings().weight.cpu()

    @property
    def output_embeddings(self) -> Tensor:
        """Gives the (vocabulary, width) matrix from the decoder's states to logits, on the CPU."""
        return self.model.lm_head.weight.cpu()

    @property
    def mask_token(self) -> int:
        """Gives the mask token, or padding if there is none. The adapter learns to read either."""
        return self.tokenizer.mask_token_id or self.config.pad_token_id

    def spelled(self, tokens: Sequence[int]) -> str:
        """Turns one text's tokens back into the text."""
        return self.tokenizer.decode(
            tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False
        )

    def tokens(self, texts: Sequence[str], max_tokens: int) -> list[list[int]]:
        """Tokenises texts. A long one is cut, but keeps its end token. "</s>" is only text."""
        # No token is near 200 letters long, and a whole book would be slow to split.
        starts = [text[: 200 * max_tokens] for text in texts]
        cut = {"truncation": True, "max_length": max_tokens}
        return self.tokenizer(starts, split_special_tokens=True, **cut).input_ids

    @torch.no_grad()
    def states(self, tokens: Sequence[Sequence[int]], bfloat16: bool = False) -> list[Tensor]:
        """Gives the encoder's (tokens, width) states for each text."""
        ids = pad_sequence([torch.tensor(row) for row in tokens], True, self.config.pad_token_id)
        mask = torch.arange(ids.shape[1]) < torch.tensor([len(row) for row in tokens])[:, None]
        device, encoder = self.model.device, self.model.get_encoder()
        with _autocast(enabled=bfloat16):
            states = encoder(input_ids=ids.to(device), attention_mask=mask.to(device))[0]
        return [row[kept] for row, kept in zip(states.float().cpu(), mask, strict=True)]

    def _given(self, states: Tensor, mask: Tensor) -> dict[str, Any]:
        from transformers.modeling_outputs import BaseModelOutput

        self.model.to(states.device)
        return {"encoder_outputs": BaseModelOutput(states), "attention_mask": mask}

    def cross_entropy(self, states: Tensor, ids: Tensor, mask: Tensor) -> Tensor:
        """Gives the cross-entropy of the (B, T) tokens given the states, summed over all."""
        start = torch.full_like(ids[:, :1], self.config.decoder_start_token_id)
        before = torch.cat([start, ids[:, :-1].where(mask[:, :-1], self.config.pad_token_id)], 1)
        given = self._given(states, mask)
        hidden = self.model.model(decoder_input_ids=before, use_cache=False, **given)[0]
        logits = self.model.lm_head(hidden[mask]) + self.model.final_logits_bias
        return cross_entropy(logits, ids[mask], reduction="sum")

    @torch.no_grad()
    def texts(self, states: Tensor, mask: Tensor) -> list[str]:
        """Decodes greedily. The model's own settings are for summaries, and forbid repeats."""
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
        return list(map(self.spelled, cut))

    @torch.no_grad()
    def decoder_states(
        self, ids: Tensor, mask: Tensor, targets: Tensor, bfloat16: bool = False
    ) -> Tensor:
        """Gives the (B, T, width) states that choose each target, given `ids` and those before."""
        before = pad(targets[:, :-1], (1, 0), value=self.config.decoder_start_token_id)
        given = {"input_ids": ids, "attention_mask": mask, "decoder_input_ids": before}
        given = {name: values.to(self.model.device) for name, values in given.items()}
        with _autocast(enabled=bfloat16):
            return self.model.model(**given, use_cache=False)[0].float().cpu()

    def stepper(
        self, ids: Tensor, mask: Tensor, beams: int, bfloat16: bool = False
    ) -> Callable[[Tensor, Any], Tensor]:
        """Gives the decoder's next states, from each beam's last token and its parent beam."""
        device, decoder, cache = self.model.device, self.model.get_decoder(), None
        ids, mask = ids.to(device), mask.to(device)
        with _autocast(enabled=bfloat16):
            states = self.model.get_encoder()(input_ids=ids, attention_mask=mask)
        given = {"encoder_hidden_states": states[0], "encoder_attention_mask": mask}
        given = {name: values.repeat_interleave(beams, 0) for name, values in given.items()}
        # Its name changed within transformers 5.
        name = "cache" if "cache" in signature(decoder.forward).parameters else "past_key_values"

        @_autocast(enabled=bfloat16)
        def step(tokens: Tensor, parents: Tensor | None) -> Tensor:
            nonlocal cache
            if cache is not None and parents is not None:
                cache.self_attention_cache.reorder_cache(parents)  # beams share all the rest
            found = decoder(tokens[:, None].to(device), use_cache=True, **given, **{name: cache})
            cache = found[1]
            return found[0][:, 0].float().cpu()

        return step


@lru_cache(maxsize=1)
def bart_named(name: str) -> Bart:
    """Loads a BART, once for as long as the same name is asked for."""
    return Bart(name)
