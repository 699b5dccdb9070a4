"""Dual Swap Disentangling."""

from functools import partial

import torch
from pydantic import Field, NonNegativeFloat

from unbraid.core.batch import Step, Term, Terms, require
from unbraid.core.errors import UnbraidError
from unbraid.core.likelihood import Error
from unbraid.core.supervision import Needs
from unbraid.losses.swapping import exchange
from unbraid.methods.autoencoding import Autoencoder
from unbraid.methods.base import PresetContext, Recipe
from unbraid.networks.model import Model


class Dsd(Autoencoder):
    """DSD (Feng et al., 2018): a plain autoencoder with a block of the code for each factor.

    The same samples serve twice: as their own pairs, which name a shared factor, and paired at
    random, as the unlabelled pairs.

    It also has `Autoencoder`'s settings.

    Attributes:
        alpha: the weight of the error after a shared block is swapped.
        beta: the weight of the error after any block is swapped there and back.
    """

    name = "dsd"
    needs = Needs.NAMED_PAIRS
    stochastic = False

    reconstruction: Error = Field("squared", description="The error between a sample and its copy.")
    # Alpha was chosen by MIG on a coarse dSprites grid, with the network of sw-vae.
    alpha: NonNegativeFloat = Field(5.0, description="Weight of the swap of a shared block.")
    beta: NonNegativeFloat = Field(0.2, description="Weight of the swap there and back.")

    def loss(self, model: Model, step: Step) -> Terms:
        x, shared = step.batch.x, require(step.batch.shared)
        count, factors = shared.shape
        block = torch.arange(self.code_size, device=x.device) * factors // self.code_size
        posterior = model.encode(x)
        code = posterior.mean
        strangers = torch.cat([code[:count], code[count:].roll(1, 0)])
        any_block = torch.randint(factors, (count, 1), device=x.device) == block
        codes = [code, exchange(code, shared[:, block]), exchange(strangers, any_block)]
        plain, swapped, hybrids = model.decode(torch.cat(codes), posterior, noisy=False).chunk(3)
        back = exchange(model.encode(model.likelihood.mean(hybrids)).mean, any_block)
        back = torch.cat([back[:count], back[count:].roll(-1, 0)])
        returned = model.decode(back, posterior, noisy=False)
        error = partial(model.likelihood.error, target=x, kind=self.reconstruction)
        return {
            "reconstruction": Term(error(plain)),
            "swap": Term(error(swapped), self.alpha),
            "dual_swap": Term(error(returned), self.beta),
        }

    def check_pairs(self, k: int, factors: int) -> None:
        if self.code_size < factors:
            raise UnbraidError(
                f"dsd needs a block for each of the {factors} factors, but method.code_size is "
                f"{self.code_size}. Raise it."
            )

    @classmethod
    def recipe(cls, situation: PresetContext) -> Recipe:
        return {"method.code_size": max(2, situation.factors)} | super().recipe(situation)
