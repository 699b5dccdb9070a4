"""The members of the files in which a run keeps what it knows of sites.

Their names are spelled out here, so that the classes may change while the files do not.
"""

import json
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from unbraid.codes.content import Content
from unbraid.codes.linear import LinearAutoencoder
from unbraid.sites.adapting.adaptation import Adaptation, Outcome
from unbraid.sites.adapting.em import SiteFit
from unbraid.sites.adapting.novelty import Novelty
from unbraid.sites.adapting.regression import Predictions
from unbraid.sites.adapting.rehearsal import Rehearsal
from unbraid.sites.adapting.separation import Separation
from unbraid.sites.effects import SiteEffects
from unbraid.sites.harmonizing.columns.kinds import Kinds
from unbraid.sites.harmonizing.combat import ComBat, Moments
from unbraid.sites.harmonizing.covariates import Covariate
from unbraid.sites.harmonizing.harmonization import Harmonization
from unbraid.sites.harmonizing.model import (
    Corrections,
    Drift,
    Expectation,
    Map,
    References,
    Signal,
    Site,
)
from unbraid.sites.predicting.candidates import Scorer
from unbraid.sites.whitening import Whitener

Arrays = dict[str, np.ndarray]


def _same(*names: str, **renamed: str) -> dict[str, str]:
    """Maps each field to its name on disk. A field that is renamed keeps the latter."""
    return {name: name for name in names} | renamed


_NAMES: dict[Any, dict[str, str]] = {
    Scorer: _same("weight", "bias", "to_hidden", "hidden_bias", "from_hidden"),
    LinearAutoencoder: _same("centre", "slopes", "axes", "deviations"),
    Content: _same("centre", "there", "back"),
    Whitener: _same("spread", "axes", "variances"),
    SiteEffects: _same("centre", "counts", "means"),
    SiteFit: _same("means", "offsets", "own", "doubt", "weights", "bias", "curvature"),
    Separation: _same("slope", "deviation", "widest", "elsewhere", "logits"),
    Rehearsal: _same("gains", "accuracy"),
    Predictions: _same("mean", "deviation", "error", "between"),
    Novelty: _same("shift", "scatter", "is_new"),
    Outcome: _same("site", "rows", "decision", "centres", "changed", "method"),
    ComBat: _same("mean", "spread", "slopes", "usual"),
    Moments: _same("site", "counts", "means", "variances"),
    Kinds: _same("names", "bounds", "piles", "whole", "summed", "ranges", "usual_depth")
    | _same("codes", "named_codes"),
    Site: _same("rows", "shift", "spread", "mean", "by_replicates"),
    Signal: _same(loadings="signal.loadings"),
    Expectation: _same("means", "features", "zeros", "classes", "slopes", "usual")
    | _same("covariate_root", "variances", "dispersions"),
    Drift: _same("site", "knots", "curves"),
    Map: _same("site", "centre", "deviations", "reader", "axes"),
    References: _same("keys", "values", "design"),
    Corrections: _same("deviations"),
    Harmonization: _same("strength", "fitted", "knows_kinds"),
    Adaptation: {},
}
# The fields that hold another part, and those that hold a numbered list: its prefix and its class.
_INNER: dict[Any, dict[str, tuple[str, Any]]] = {
    SiteEffects: {"noise": ("noise.", Whitener)},
    Rehearsal: {"separation": ("", Separation)},
    Outcome: {"novelty": ("novelty.", Novelty)},
    Signal: {"noise": ("noise.", Whitener)},
    Corrections: {
        "kinds": ("kinds.", Kinds),
        "signal": ("", Signal),
        "expectation": ("expected.", Expectation),
    },
    Harmonization: {"model": ("", Corrections), "combat": ("combat.", ComBat)},
}
_LISTS: dict[Any, dict[str, tuple[str, Any]]] = {
    Adaptation: {"fits": ("fits.", SiteFit), "outcomes": ("outcomes.", Outcome)},
    Corrections: {
        "sites": ("effects.", Site),
        "drifts": ("drifts.", Drift),
        "maps": ("maps.", Map),
    },
    Harmonization: {"references": ("references.", References)},
    ComBat: {"sites": ("sites.", Moments)},
}
_OPTIONAL = (Drift, Map, References)  # a list of these is not written where it is empty
# A wide table's estimates are saved in fewer bits, which are still far finer than their errors.
_WIDE, _EXACT = 5000, (Scorer, Kinds, ComBat, Moments)
_UNITLESS = {
    (Whitener, "axes"),
    (LinearAutoencoder, "axes"),
    (SiteEffects, "means"),
    (Site, "spread"),
}
_TEXTS = _same("sites", "classes", "findings", "doubts", "caveats")
_COVARIATE = _same("name", "levels", "knots", "centre")


def pack(part: Any, at: str = "") -> Arrays:
    """Gives the members that hold a part and those within it, with names that start with `at`."""
    kind, saved = type(part), {}
    for field, name in _NAMES[kind].items():
        one = np.asarray(getattr(part, field))
        if kind not in _EXACT and one.dtype.kind == "f" and max(one.shape, default=0) > _WIDE:
            one = one.astype("f2" if (kind, field) in _UNITLESS else "f4")
        saved[at + name] = one
    for field, (prefix, _) in _INNER.get(kind, {}).items():
        saved |= pack(getattr(part, field), at + prefix)
    for field, (prefix, inner) in _LISTS.get(kind, {}).items():
        if getattr(part, field) or inner not in _OPTIONAL:
            saved[f"{at}{prefix}length"] = np.array(len(getattr(part, field)))
        for place, member in enumerate(getattr(part, field)):
            saved |= pack(member, f"{at}{prefix}{place}.")
    return saved


def unpack(kind: Any, saved: Arrays, at: str = "", **fields: Any) -> Any:
    """Builds a part of this class from the members that `pack` gave, and any other `fields`."""
    for field, name in _NAMES[kind].items():
        one = saved[at + name]
        one = one.astype("f4") if one.dtype == "f2" else one
        fields[field] = one if one.ndim else one.item()
    for field, (prefix, inner) in _INNER.get(kind, {}).items():
        fields[field] = unpack(inner, saved, at + prefix)
    for field, (prefix, inner) in _LISTS.get(kind, {}).items():
        if f"{at}{prefix}length" in saved or inner not in _OPTIONAL:
            fields[field] = tuple(unpack(inner, saved, f"{n}.") for n in places(saved, at + prefix))
    return kind(**fields)


def places(saved: Mapping[str, np.ndarray], at: str) -> Iterator[str]:
    """Gives the name of each member of a numbered list."""
    return (f"{at}{place}" for place in range(int(saved[f"{at}length"])))


def pack_linear(linear: LinearAutoencoder) -> Arrays:
    """Gives the members of linear.npz."""
    return pack(linear) | (pack(linear.content, "content.") if linear.content else {})


def unpack_linear(saved: Arrays) -> LinearAutoencoder:
    """Builds the autoencoder from the members of linear.npz."""
    content = unpack(Content, saved, "content.") if "content.there" in saved else None
    return unpack(LinearAutoencoder, saved, content=content)


def pack_adaptation(adaptation: Adaptation) -> Arrays:
    """Gives the members of adaptation.npz."""
    sites = {f"sites.{place}": np.array(name) for place, name in enumerate(adaptation.sites)}
    return pack(adaptation) | sites | {"sites.length": np.array(len(sites))}


def unpack_adaptation(saved: Arrays) -> Adaptation:
    """Builds the adaptation from the members of adaptation.npz."""
    sites = tuple(saved[at].item() for at in places(saved, "sites."))
    return unpack(Adaptation, saved, sites=sites)


def pack_harmonization(known: Harmonization) -> Arrays:
    """Gives the members of harmonization.npz. Its names and sentences are one JSON text."""
    texts = {name: getattr(known, field) for field, name in _TEXTS.items()}
    texts["covariates"] = [
        {name: getattr(one, field) for field, name in _COVARIATE.items()}
        for one in known.covariates
    ]
    texts |= {"parts": known.parts} if known.parts else {}
    return {"texts": np.array(json.dumps(texts))} | pack(known)


def unpack_harmonization(saved: Arrays) -> Harmonization:
    """Builds the harmoniser from the members of harmonization.npz."""
    texts = json.loads(saved["texts"].item())
    covariates = tuple(Covariate(**_fields(one, _COVARIATE)) for one in texts["covariates"])
    parts = tuple(map(tuple, texts.get("parts", ())))
    said = _fields(texts, _TEXTS)
    return unpack(Harmonization, saved, covariates=covariates, parts=parts, **said)


def _fields(texts: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    found = {field: texts[name] for field, name in names.items()}
    return {field: tuple(one) if isinstance(one, list) else one for field, one in found.items()}


# How each of these fields of a `SiteModel` is packed and unpacked.
SITE_MODELS: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    "scorer": (pack, partial(unpack, Scorer)),
    "effects": (pack, partial(unpack, SiteEffects)),
    "rehearsal": (pack, partial(unpack, Rehearsal)),
    "predicted": (pack, partial(unpack, Predictions)),
    "harmonization": (pack_harmonization, unpack_harmonization),
    "adaptation": (pack_adaptation, unpack_adaptation),
}
