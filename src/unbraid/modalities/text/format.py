"""How texts reach a network, as BART's states, and come back."""

from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from unbraid.core.errors import UnbraidError, log
from unbraid.core.progress import progress
from unbraid.core.seeds import at_most
from unbraid.core.sequences import states_and_tokens
from unbraid.data.inputs import Inputs
from unbraid.data.texts import Texts
from unbraid.modalities.format import Format
from unbraid.modalities.pretrained import lasting_name, require_same, scale_of, uses_bfloat16
from unbraid.modalities.settings import DataSettings, Precision
from unbraid.modalities.store import Store, key_of
from unbraid.modalities.text.bart import Bart, bart_named
from unbraid.splits.splits import Split

_TOKENS_AT_ONCE = 1024
_MEASURED_TEXTS = 1000
_WRITTEN_AT_ONCE = 22


class TextFormat(Format):
    """The format of texts: standardised states, laid out as `core.sequences` describes."""

    kind: Literal["text"] = "text"
    backbone: str
    digest: str
    max_tokens: int
    centre: tuple[float, ...]
    spread: tuple[float, ...]
    precision: Precision = "float32"

    @classmethod
    def fit(
        cls, texts: Texts, split: Split, settings: DataSettings, device: torch.device
    ) -> "TextFormat":
        """Encodes both parts into the cache, and takes the scale from the training part."""
        used, train = np.union1d(*split), split.train
        bart = bart_named(name := lasting_name(str(settings.backbone)))
        max_tokens = min(settings.max_tokens, bart.config.max_position_embeddings)
        width = bart.config.d_model
        unit: dict[str, Any] = {"centre": (0,) * width, "spread": (1,) * width}
        raw = cls(
            backbone=name,
            digest=bart.digest,
            max_tokens=max_tokens,
            precision=settings.precision,
            **unit,
        )
        inputs, cut = raw.inputs(texts, keep=True), 0
        by_length = used[np.argsort([len(text) for text in texts[used]], kind="stable")]
        bart.model.to(device)
        with progress("Encoding the texts", len(used)) as advance:
            for x in inputs.chunks(by_length):
                cut += int(np.count_nonzero(x[:, max_tokens - 1 :, -1]))
                advance(len(x))
        if cut:
            log.info(f"{cut:,} texts are cut to {max_tokens} tokens, as data.max_tokens says")
        parts = inputs.chunks(at_most(train, _MEASURED_TEXTS))
        real = torch.from_numpy(np.concatenate([x[x[..., -1] > 0, :-1] for x in parts]))
        return raw.model_copy(update=scale_of(real))

    @property
    def shape(self) -> tuple[int, ...]:
        """Gives the shape of one token."""
        return (len(self.centre) + 1,)

    @property
    def vector_width(self) -> int:
        return len(self.centre)

    @property
    def bart(self) -> Bart:
        """Gives the BART that the run was trained with."""
        bart = bart_named(self.backbone)
        require_same(self.backbone, bart.digest, self.digest)
        return bart

    @property
    def in_bfloat16(self) -> bool:
        """Tells whether BART computes in bfloat16 on this CPU."""
        return uses_bfloat16(self.precision)

    def check(self, samples: Any) -> None:
        if not isinstance(samples, Texts):
            raise UnbraidError(
                "This model takes texts. Give a table with a column of them, a .txt file with "
                "one a line, or in Python a list."
            )

    def inputs(self, samples: Any, keep: bool = False) -> Inputs:
        identity = "text", self.digest, self.bart.tokenizer_digest, self.max_tokens
        store = Store(*identity, writes=keep, bfloat16=self.in_bfloat16)
        centre, spread = np.array([self.centre, self.spread], np.float32)
        layout = np.dtype([("token", "<i4"), ("state", "<f2", len(centre))])

        def take(rows: np.ndarray) -> np.ndarray:
            texts = samples[rows]
            keys = [key_of(text.encode()) for text in texts]
            blobs = store.fetch(keys, lambda new: self._encoded(samples[rows[new]], layout))
            kept = [np.frombuffer(blob, layout) for blob in blobs]
            x = np.zeros((len(rows), max(map(len, kept)), *self.shape), np.float32)
            for row, text in zip(x, kept, strict=True):
                row[: len(text), :-1] = (text["state"] - centre) / spread
                row[: len(text), -1] = text["token"] + 1
            return x

        return Inputs(take, samples.__getitem__, chunk=64)

    def _encoded(self, texts: list[str], layout: np.dtype) -> list[bytes]:
        tokens, blobs = self.bart.tokens(texts, self.max_tokens), {}
        waiting = sorted(range(len(texts)), key=lambda place: -len(tokens[place]))
        while waiting:  # like lengths together, since padding costs as much as text
            count = min(16, max(1, _TOKENS_AT_ONCE // len(tokens[waiting[0]])))
            few, waiting = waiting[:count], waiting[count:]
            found = self.bart.states([tokens[n] for n in few], self.in_bfloat16)
            for place, states in zip(few, found, strict=True):
                text = np.empty(len(states), layout)
                text["token"], text["state"] = tokens[place], states.numpy()
                blobs[place] = text.tobytes()
        return [blobs[place] for place in range(len(texts))]

    def unscaled(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Turns a batch back into BART's own states, and the tokens."""
        states, tokens = states_and_tokens(x)
        return states * x.new_tensor(self.spread) + x.new_tensor(self.centre), tokens

    def cross_entropy(self, output: Tensor, target: Tensor) -> Tensor:
        """Gives the cross-entropy of the target's tokens, when BART decodes the output's states."""
        tokens = states_and_tokens(target)[1]
        return self.bart.cross_entropy(self.unscaled(output)[0], tokens, tokens >= 0)

    def shown(self, x: np.ndarray) -> list[str]:
        """Writes the texts. The decoder is given the states and their count, never the tokens."""
        states, tokens = self.unscaled(torch.from_numpy(x))
        mask, texts = tokens >= 0, dict[int, str]()
        for few in mask.sum(1).argsort().split(_WRITTEN_AT_ONCE):  # all wait for the longest
            length = int(mask[few].any(0).nonzero().max()) + 1
            written = self.bart.texts(states[few, :length], mask[few, :length])
            texts |= zip(few.tolist(), written, strict=True)
        return [texts[row] for row in range(len(x))]
