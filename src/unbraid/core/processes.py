"""The processes that share a training under torchrun. A single one needs no PyTorch for this."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from unbraid.core.errors import UnbraidError


def processes() -> int:
    """Counts the processes that share this training."""
    dist = sys.modules.get("torch.distributed")
    return dist.get_world_size() if dist and dist.is_available() and dist.is_initialized() else 1


def is_first() -> bool:
    """Tells whether this is the process that writes the run."""
    return processes() == 1 or sys.modules["torch.distributed"].get_rank() == 0


def as_in_first(decision: bool) -> bool:
    """Gives every process the first one's decision, since rounding may sway their own."""
    if processes() == 1:
        return decision
    torch = sys.modules["torch"]
    torch.distributed.broadcast(shared := torch.tensor([int(decision)]), 0)
    return bool(shared)


def wait_for_all() -> None:
    """Waits until every process has called it."""
    require_agreement(0)


def require_agreement(step: int) -> None:
    """Refuses to go on unless every process is at this step."""
    if processes() > 1:
        torch = sys.modules["torch"]
        ends = torch.tensor([step, -step])
        torch.distributed.all_reduce(ends, torch.distributed.ReduceOp.MAX)
        if ends.sum():
            raise UnbraidError(
                "The processes found different checkpoints. To resume, every machine must see the "
                "same run folder."
            )


@contextmanager
def joined() -> Iterator[None]:
    """Joins the other processes for the block, if torchrun started any."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or "RANK" not in os.environ or processes() > 1:
        yield
        return
    torch, dist = import_module("torch"), import_module("torch.distributed")
    cards = torch.cuda.device_count() if dist.is_nccl_available() else 0
    if cards:
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % cards)
    dist.init_process_group("cpu:gloo,cuda:nccl" if cards else "gloo")
    try:
        yield
    finally:
        gc.collect()  # cycles keep the group's threads alive, and one may then abort at the exit
        dist.destroy_process_group()
