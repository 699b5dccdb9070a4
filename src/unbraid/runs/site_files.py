"""The members of the files in which a run keeps what it knows of sites.

Their names are spelled out here, so that the classes may change while the files do not.
"""

import json
from collections.abc import Iterator, Mapping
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
from unbraid.sites.harmonizing.model import Corrections, Expectation, Signal, Site
from unbraid.sites.predicting.candidates import Scorer
from unbraid.sites.whitening import Whitener

Arrays = dict[str, np.ndarray]


def _same(*names: str, **renamed: str) -> dict[str, str]:
    """Each field with its name on disk. A field that is renamed keeps the latter."""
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
    Kinds: _same(
        "names",
        "bounds",
        "piles",
        "whole",
        "summed",
        "ranges",
        "codes",
        "named_codes",
        "usual_depth",
    ),
    Site: _same("rows", "shift", "spread", "mean", "by_replicates"),
    Signal: _same("loadings"),
    Expectation: _same("means", "features", "zeros", "classes", "slopes", "usual")
    | _same("covariate_root", "variances", "dispersions"),
    Corrections: _same("deviations"),
    Harmonization: _same("strength", "fitted", "knows_kinds"),
}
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


def _pack(at: str, part: Any) -> Arrays:
    arrays = {field: np.asarray(getattr(part, field)) for field in _NAMES[type(part)]}
    for field, one in arrays.items():
        if type(part) not in _EXACT and one.dtype.kind == "f" and max(one.shape, default=0) > _WIDE:
            arrays[field] = one.astype("f2" if (type(part), field) in _UNITLESS else "f4")
    return {at + name: arrays[field] for field, name in _NAMES[type(part)].items()}


def _unpack(saved: Arrays, at: str, kind: Any, **others: Any) -> Any:
    arrays = {field: saved[at + name] for field, name in _NAMES[kind].items()}
    arrays |= {field: one.astype("f4") for field, one in arrays.items() if one.dtype == "f2"}
    return kind(**{key: one if one.ndim else one.item() for key, one in arrays.items()}, **others)


def _pack_each(at: str, parts: tuple[Any, ...]) -> Arrays:
    each = (_pack(f"{at}{place}.", part) for place, part in enumerate(parts))
    return {f"{at}length": np.array(len(parts))} | {k: v for one in each for k, v in one.items()}


def places(saved: Mapping[str, np.ndarray], at: str) -> Iterator[str]:
    """The name of each member of a numbered list."""
    return (f"{at}{place}" for place in range(int(saved[f"{at}length"])))


def _unpack_each(saved: Arrays, at: str, kind: Any) -> tuple[Any, ...]:
    return tuple(_unpack(saved, f"{place}.", kind) for place in places(saved, at))


def pack_scorer(scorer: Scorer) -> Arrays:
    """The members of scorer.npz."""
    return _pack("", scorer)


def unpack_scorer(saved: Arrays) -> Scorer:
    """The inverse of `pack_scorer`."""
    return _unpack(saved, "", Scorer)


def pack_linear(linear: LinearAutoencoder) -> Arrays:
    """The members of linear.npz."""
    return _pack("", linear) | (_pack("content.", linear.content) if linear.content else {})


def unpack_linear(saved: Arrays) -> LinearAutoencoder:
    """The inverse of `pack_linear`."""
    content = _unpack(saved, "content.", Content) if "content.there" in saved else None
    return _unpack(saved, "", LinearAutoencoder, content=content)


def pack_effects(effects: SiteEffects) -> Arrays:
    """The members of cells.npz."""
    return _pack("", effects) | _pack("noise.", effects.noise)


def unpack_effects(saved: Arrays) -> SiteEffects:
    """The inverse of `pack_effects`."""
    return _unpack(saved, "", SiteEffects, noise=_unpack(saved, "noise.", Whitener))


def pack_rehearsal(rehearsal: Rehearsal) -> Arrays:
    """The members of rehearsal.npz."""
    return _pack("", rehearsal) | _pack("", rehearsal.separation)


def unpack_rehearsal(saved: Arrays) -> Rehearsal:
    """The inverse of `pack_rehearsal`."""
    return _unpack(saved, "", Rehearsal, separation=_unpack(saved, "", Separation))


def pack_predicted(predicted: Predictions) -> Arrays:
    """The members of predicted.npz."""
    return _pack("", predicted)


def unpack_predicted(saved: Arrays) -> Predictions:
    """The inverse of `pack_predicted`."""
    return _unpack(saved, "", Predictions)


def pack_adaptation(adaptation: Adaptation) -> Arrays:
    """The members of adaptation.npz."""
    saved = _pack_each("fits.", adaptation.fits) | _pack_each("outcomes.", adaptation.outcomes)
    for place, outcome in enumerate(adaptation.outcomes):
        saved |= _pack(f"outcomes.{place}.novelty.", outcome.novelty)
    sites = {f"sites.{place}": np.array(name) for place, name in enumerate(adaptation.sites)}
    return saved | sites | {"sites.length": np.array(len(sites))}


def unpack_adaptation(saved: Arrays) -> Adaptation:
    """The inverse of `pack_adaptation`."""
    outcomes = (
        _unpack(saved, f"{at}.", Outcome, novelty=_unpack(saved, f"{at}.novelty.", Novelty))
        for at in places(saved, "outcomes.")
    )
    sites = tuple(saved[at].item() for at in places(saved, "sites."))
    return Adaptation(sites, _unpack_each(saved, "fits.", SiteFit), tuple(outcomes))


def pack_harmonization(known: Harmonization) -> Arrays:
    """The members of harmonization.npz. Its names and sentences are one JSON text."""
    model, texts = known.model, {name: getattr(known, field) for field, name in _TEXTS.items()}
    texts["covariates"] = [
        {name: getattr(one, field) for field, name in _COVARIATE.items()}
        for one in known.covariates
    ]
    return {
        "texts": np.array(json.dumps(texts)),
        **_pack("", known),
        **_pack("", model),
        **_pack("kinds.", model.kinds),
        **_pack_each("effects.", model.sites),
        **_pack("signal.", model.signal),
        **_pack("noise.", model.signal.noise),
        **_pack("expected.", model.expectation),
        **_pack("combat.", known.combat),
        **_pack_each("combat.sites.", known.combat.sites),
    }


def unpack_harmonization(saved: Arrays) -> Harmonization:
    """The inverse of `pack_harmonization`."""
    texts = json.loads(saved["texts"].item())
    covariates = tuple(Covariate(**_fields(one, _COVARIATE)) for one in texts["covariates"])
    model = _unpack(
        saved,
        "",
        Corrections,
        kinds=_unpack(saved, "kinds.", Kinds),
        sites=_unpack_each(saved, "effects.", Site),
        signal=_unpack(saved, "signal.", Signal, noise=_unpack(saved, "noise.", Whitener)),
        expectation=_unpack(saved, "expected.", Expectation),
    )
    combat = _unpack(saved, "combat.", ComBat, sites=_unpack_each(saved, "combat.sites.", Moments))
    parts = {"covariates": covariates, "model": model, "combat": combat}
    return _unpack(saved, "", Harmonization, **_fields(texts, _TEXTS), **parts)


def _fields(texts: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    found = {field: texts[name] for field, name in names.items()}
    return {field: tuple(one) if isinstance(one, list) else one for field, one in found.items()}
