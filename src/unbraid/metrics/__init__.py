"""Disentanglement metrics on anyone's codes, as disentanglement_lib defines them.

Most take a code (N, D) and factors (N, K) and give a float. With `details=True` they give a
`Details`: the parts, the matrix and the score for each factor.
"""

from unbraid.metrics.boosted import dci
from unbraid.metrics.information import gmig, infomec, mig, modularity
from unbraid.metrics.interventions import beta_vae, factor_vae, irs
from unbraid.metrics.points import Details
from unbraid.metrics.predictability import sap
from unbraid.metrics.robustness import robustness_index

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
    "robustness_index",
    "sap",
]
