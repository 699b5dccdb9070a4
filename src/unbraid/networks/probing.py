"""Looking inside a user's module."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from torch import Tensor, jit, nn


@contextmanager
def watching(
    module: nn.Module, note: Callable[[nn.Module, Tensor, Tensor], None]
) -> Iterator[None]:
    """Calls `note` with each innermost layer that runs, its input and its output."""

    def hook(layer: nn.Module, inputs: tuple[Any, ...], output: Any) -> None:
        if inputs and isinstance(inputs[0], Tensor) and isinstance(output, Tensor):
            note(layer, inputs[0], output)

    with ExitStack() as hooks:
        for layer in module.modules():
            is_innermost = isinstance(layer, nn.Linear) or not any(True for _ in layer.children())
            if is_innermost and not isinstance(layer, jit.ScriptModule):  # which takes no hooks
                hooks.enter_context(layer.register_forward_hook(hook))
        yield
