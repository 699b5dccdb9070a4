"""Disentanglement metrics on anyone's codes, as disentanglement_lib defines them.

Each takes a code (N, D) and factors (N, K) and gives a float. With `details=True` it gives a
`Details`: its parts, its matrix and its score for each factor.
"""

from unbraid.metrics.boosted import dci
from unbraid.metrics.information import gmig, infomec, mig, modularity
from unbraid.metrics.interventions import beta_vae, factor_vae, irs
from unbraid.metrics.points import Details
from unbraid.metrics.predictability import sap

__all__ = [
    "Details",
    "beta_vae",
    "dci",
    "factor_vae",
    "gmig",
    "infomec",
    "irs",
    "mig",
    "modularity",
    "sap",
]
