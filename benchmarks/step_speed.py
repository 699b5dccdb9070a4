"""Step for step on one core: unbraid, a textbook loop, and Pythae (pip install pythae).

python benchmarks/step_speed.py
"""

import contextlib
import io
import logging
import tempfile

import numpy as np
import textbook as shared
import torch
from pythae.data.datasets import BaseDataset
from pythae.models import BetaVAE, BetaVAEConfig
from pythae.models.base.base_utils import ModelOutput
from pythae.models.nn import BaseDecoder, BaseEncoder
from pythae.trainers import BaseTrainer, BaseTrainerConfig
from torch.utils.flop_counter import FlopCounterMode


class Encoder(BaseEncoder):
    def __init__(self) -> None:
        super().__init__()
        self.network = shared.networks()[0]

    def forward(self, x: torch.Tensor) -> ModelOutput:
        mean, log_var = self.network(x).chunk(2, 1)
        return ModelOutput(embedding=mean, log_covariance=log_var)


class Decoder(BaseDecoder):
    def __init__(self) -> None:
        super().__init__()
        self.network = shared.networks()[1]

    def forward(self, code: torch.Tensor) -> ModelOutput:
        return ModelOutput(reconstruction=self.network(code).sigmoid())


def pythae(epochs: int) -> None:
    logging.disable(logging.WARNING)
    # Its squared error has a factor of a half, so half the beta gives the same loss up to scale.
    config = BetaVAEConfig(input_dim=(1, 28, 28), latent_dim=shared.CODE, beta=shared.BETA / 2)
    data = BaseDataset(shared.PIXELS, torch.zeros(len(shared.PIXELS)))
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stderr(io.StringIO()):
        settings = BaseTrainerConfig(
            output_dir=scratch,
            num_epochs=epochs,
            learning_rate=shared.RATE,
            per_device_train_batch_size=shared.BATCH,
            no_cuda=True,
        )
        BaseTrainer(BetaVAE(config, Encoder(), Decoder()), data, training_config=settings).train()


def operations_a_step() -> int:
    encoder, decoder = shared.networks()
    with FlopCounterMode(display=False) as counter:
        decoder(encoder(shared.PIXELS[: shared.BATCH])[:, : shared.CODE]).sum().backward()
    return counter.get_total_flops()


if __name__ == "__main__":
    torch.set_num_threads(1)
    loops = {"textbook": shared.textbook, "Pythae": pythae, "unbraid": shared.ours}
    shared.print_beside_textbook(times := shared.seconds_a_step(loops, epochs=2, rounds=3))
    shared.print_beside_products("unbraid", operations_a_step() / np.median(times["unbraid"]))
