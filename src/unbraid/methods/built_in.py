"""Every built-in method, and the pieces of `unbraid.methods`. Importing it imports PyTorch."""

from unbraid.core.batch import Batch, Step, Term, Terms, require
from unbraid.core.posterior import Posterior
from unbraid.core.supervision import Needs
from unbraid.methods.ada_vae import AdaGvae, AdaMlVae
from unbraid.methods.annealed_vae import AnnealedVae
from unbraid.methods.autoencoding import Autoencoder, SplitAutoencoder, autoencode
from unbraid.methods.base import Method, Phase, PresetContext
from unbraid.methods.beta_tcvae import BetaTcvae
from unbraid.methods.beta_vae import BetaVae
from unbraid.methods.clear import Clear
from unbraid.methods.clear_debiased import ClearDebiased
from unbraid.methods.dip_vae import DipVaeI, DipVaeII
from unbraid.methods.dsd import Dsd
from unbraid.methods.factor_vae import FactorVae
from unbraid.methods.grouped_vae import Gvae, MlVae
from unbraid.methods.plain import Plain, PlainDebiased
from unbraid.methods.registry import register
from unbraid.methods.sw_vae import SwVae
from unbraid.methods.sw_vae_gan import SwVaeGan
from unbraid.networks.model import Model

_FROM_LABELS = (Clear, ClearDebiased, MlVae, Gvae, Plain, PlainDebiased)
_FROM_PAIRS = (SwVae, SwVaeGan, AdaGvae, AdaMlVae, Dsd)
_UNSUPERVISED = (BetaVae, AnnealedVae, FactorVae, DipVaeI, DipVaeII, BetaTcvae)
BUILT_IN_METHODS: dict[str, type[Method]] = {
    m.name: m for m in (*_FROM_LABELS, *_FROM_PAIRS, *_UNSUPERVISED)
}
