"""Every factor metric at once, under the names that the command line prints."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from unbraid.core.errors import UnbraidError
from unbraid.core.progress import progress
from unbraid.metrics import Details, beta_vae, dci, factor_vae, infomec, irs, mig, modularity, sap
from unbraid.metrics.points import checked

_METRICS: dict[str, Callable[..., Details]] = {
    "mig": mig,
    "sap": sap,
    "sap_continuous": partial(sap, continuous=True),
    "irs": irs,
    "modularity": modularity,
    "factor_vae": factor_vae,
    "beta_vae": beta_vae,
    "dci": dci,
    "info_m": infomec,
}
_PARTS = {
    "dci": {"dci_completeness": "completeness", "dci_informativeness": "informativeness"},
    "info_m": {"info_e": "info_e", "info_c": "info_c"},
}


@dataclass
class FactorScores:
    """Every factor metric that could be computed. `missing` says why the others could not."""

    scores: dict[str, float] = field(default_factory=dict)
    details: dict[str, Details] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)


def score_factors(code: Any, factors: Any, seed: int = 0) -> FactorScores:
    """Computes every metric of an (N, D) code against (N, K) factors."""
    checked("Scoring", code, factors)
    found = FactorScores()
    with progress("Scoring against the factors", len(_METRICS)) as advance:
        for name, metric in _METRICS.items():
            try:
                found.details[name] = result = metric(code, factors, details=True, seed=seed)
            except UnbraidError as error:
                found.missing += [str(error)] * (str(error) not in found.missing)
            else:
                parts = {key: result.parts[part] for key, part in _PARTS.get(name, {}).items()}
                found.scores |= {name: result.score} | parts
            advance(1)
    return found
