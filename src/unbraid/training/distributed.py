"""One training over several processes, started by torchrun.

Each process runs the encoder and decoder on its share of the batch, and their outputs are gathered
with gradients. Every process then computes the same loss on the whole batch, so a method needs no
code of its own for this, however its samples are coupled.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch import distributed as dist

from unbraid.core.errors import UnbraidError
from unbraid.core.processes import processes
from unbraid.networks.model import Model


@contextmanager
def sharded(model: Model, batch_size: int) -> Iterator[None]:
    """Lets each process encode and decode only its share of a batch, within the block."""
    if batch_size < 2 * processes():
        raise UnbraidError(
            f"A batch of {batch_size} is too small for {processes()} processes. Raise "
            "training.batch_size to two for each, or start fewer."
        )
    if model.device.type == "cuda" and model.device.index != int(os.environ.get("LOCAL_RANK", 0)):
        raise UnbraidError(
            "Each process needs a GPU of its own. Start no more than the machine has, and leave "
            "--device at auto."
        )
    with ExitStack() as hooks:
        for name in {"encoder", "decoder"} & set(model):
            if model.device.type == "cuda":  # PyTorch synchronises batch norm only on GPUs
                model[name] = nn.SyncBatchNorm.convert_sync_batchnorm(model[name])
            shard = _Shard()
            hooks.enter_context(model[name].register_forward_pre_hook(shard.before, prepend=True))
            hooks.enter_context(model[name].register_forward_hook(shard.after))
        yield


class _Shard:
    """Hooks that pad the batch to a multiple of the processes, so that each draws as much noise."""

    def before(self, _: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        self._count = len(inputs[0])
        extra = -self._count % processes()
        return tuple(_Scatter.apply(torch.cat([x, x[:extra]]) if extra else x) for x in inputs)

    def after(self, _: nn.Module, inputs: Any, output: Any) -> Any:
        if isinstance(output, tuple):
            return tuple(_Gather.apply(part)[: self._count] for part in output)
        return _Gather.apply(output)[: self._count]


def _own(whole: Tensor) -> Tensor:
    return whole.chunk(processes())[dist.get_rank()]


def _whole(own: Tensor) -> Tensor:
    parts = [own.new_empty(own.shape) for _ in range(processes())]
    dist.all_gather(parts, own.contiguous())
    return torch.cat(parts)


class _Gather(torch.autograd.Function):
    """A gather that scales gradients: they must add up, and DistributedDataParallel averages."""

    @staticmethod
    def forward(context: Any, own: Tensor) -> Tensor:
        return _whole(own)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return _own(gradient) * processes()


class _Scatter(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, whole: Tensor) -> Tensor:
        return _own(whole).clone()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return _whole(gradient) / processes()
