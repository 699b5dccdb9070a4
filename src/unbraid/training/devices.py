"""Where training runs."""

import copy
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn

from unbraid.core.errors import UnbraidError, warn
from unbraid.core.layout import contiguous_layout
from unbraid.core.processes import processes


def pick_device(name: str) -> torch.device:
    """Gives the named device. "auto" never takes Apple's GPU, whose gradients have known faults."""
    present = _present()
    if name not in ("auto", *present):
        raise UnbraidError(
            f"There is no device {name!r} here. Choose from auto, {', '.join(present)}."
        )
    if name == "mps" and processes() > 1:
        warn("Several processes cannot train together on Apple's GPU, so they use the CPU.")
        name = "cpu"
    return torch.device(present[0] if name == "auto" else name)


def device_here(name: str) -> str:
    """Gives the device for a trained run, which may have come from a machine with other ones."""
    return name if name in _present() else "auto"


def _present() -> list[str]:
    present = ["cpu", *["mps"] * torch.backends.mps.is_available()]
    if torch.cuda.is_available():
        return ["cuda", *(f"cuda:{n}" for n in range(torch.cuda.device_count())), *present]
    return present


class OnCard(nn.Module):
    """A copy of a trained network on a CUDA card, whose input and output are on the CPU."""

    def __init__(self, network: nn.Module, card: torch.device) -> None:
        super().__init__()
        self.network, self.card = copy.deepcopy(network).to(card), card

    def forward(self, x: Tensor) -> Tensor:
        # With TensorFloat-32, a prediction would differ from the CPU's in its third digit.
        with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
            return self.network(x.to(self.card)).cpu()


@contextmanager
def training_on(device: torch.device, model: nn.Module) -> Iterator[None]:
    """Moves the model there, and sets the device up for right and repeatable gradients."""
    # Apple's GPU has no float64. Only the regressor holds one, and it does not train.
    able = [one for one in model.children() if all(b.dtype != torch.float64 for b in one.buffers())]
    in_parts = device.type == "mps" and len(able) < len([*model.children()])
    for network in able if in_parts else [model]:
        network.to(device)
    with ExitStack() as stack:
        if device.type == "cuda":
            stack.enter_context(torch.cuda.device(device))  # or streams and graphs take card 0
            cudnn = torch.backends.cudnn
            for flag, value in {"deterministic": True, "benchmark": False}.items():
                stack.callback(setattr, cudnn, flag, getattr(cudnn, flag))
                setattr(cudnn, flag, value)
        elif device.type == "mps":
            stack.enter_context(contiguous_layout(model))
        yield


def has_bfloat16(device: torch.device) -> bool:
    """Tells whether this is a CUDA card that computes in bfloat16 itself."""
    return device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8


def room_on(device: torch.device) -> int:
    """Gives how many bytes of samples may be kept on the device, ready for the network."""
    return torch.cuda.mem_get_info(device)[0] // 2 if device.type == "cuda" else 2**30
