"""A user's module as a frozen backbone. A run records its weights' digest, and not its code."""

import copy
import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool1d

from unbraid.core.errors import UnbraidError
from unbraid.modalities.pretrained import Scaling, by_place, first_sentence
from unbraid.networks.probing import watching

OWN = "own module "  # and then the digest, so that a study tells two of them apart
_MAX_WIDTH = 4096
in_use: ContextVar["OwnBackbone | None"] = ContextVar("own backbone", default=None)


class OwnBackbone:
    """A frozen copy of a module that takes (B, C, H, W) pictures."""

    def __init__(self, module: Any) -> None:
        if not isinstance(module, nn.Module):
            raise UnbraidError(
                f"backbone is a {type(module).__name__}. Give a torch module, or a model's name "
                "or folder."
            )
        self.model = copy.deepcopy(module).cpu().float().eval()
        digest = hashlib.sha256()
        for values in self.model.state_dict().values():
            digest.update(values.numpy().tobytes() if torch.is_tensor(values) else b"")
        self.digest = digest.hexdigest()[:16]

    @contextmanager
    def used(self) -> Iterator[str]:
        """Gives its name, by which a format that is fitted or loaded meanwhile finds it."""
        token = in_use.set(self)
        try:
            yield OWN + self.digest
        finally:
            in_use.reset(token)

    @torch.no_grad()
    def features(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Gives the output beside the last linear layer's input, and an early map's statistics."""
        maps, before, count = [x], list[Tensor](), x.shape[0]  # len would fix it in an export

        def note(layer: nn.Module, given: Tensor, made: Tensor) -> None:
            if made.ndim == 4 and made.shape[0] == count:
                maps.append(made)
            elif isinstance(layer, nn.Linear) and given.ndim == 2 and given.shape[0] == count:
                before[:] = [given]

        with watching(self.model, note):
            output = self.model(x.to(next(self.model.parameters(), x).device).contiguous())
        output = next(iter(output.values())) if isinstance(output, Mapping) else output
        output = output if torch.is_tensor(output) else output[0]
        output = by_place(output, True).mean(1) if output.ndim > 2 else output.reshape(count, -1)
        parts = [
            adaptive_avg_pool1d(p, _MAX_WIDTH) if p.shape[1] > _MAX_WIDTH else p for p in before
        ]
        early = by_place(maps[len(maps) // 3], True)
        statistics = torch.cat([early.mean(1), early.std(1, correction=0)], 1)
        return torch.cat([*parts, output], 1).cpu(), statistics.cpu()

    def vectors(self, pictures: Tensor, scaling: Scaling, *_: Any) -> Tensor:
        """Gives both parts for pictures from 0 to 1."""
        mean, deviation = (torch.tensor(values).view(-1, 1, 1) for values in scaling)
        return torch.cat(self.features((pictures - mean) / deviation), 1)

    def probe(self, shape: tuple[int, ...]) -> tuple[float, ...]:
        """Gives a few numbers that change with its code, as the digest does with its weights."""
        return tuple(adaptive_avg_pool1d(self.tried(shape)[0], 8).flatten().tolist())

    def tried(self, shape: tuple[int, ...]) -> tuple[Tensor, Tensor]:
        """Gives the features of two made-up pictures, or says why the module cannot take them."""
        x = torch.linspace(0, 1, 2 * torch.Size(shape).numel()).view(2, *shape)
        try:
            return self.features(x)
        except Exception as error:  # the user's code may raise anything
            raise UnbraidError(
                f"Your backbone cannot take pictures of the shape {(2, *shape)} "
                f"({first_sentence(error)}). For another size, set data.side and data.square."
            ) from error
