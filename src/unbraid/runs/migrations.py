"""Bringing the files of a run from one format version to the next."""

import json
from typing import Any

import numpy as np

from unbraid.runs.site_files import Arrays, places

_DECISIONS = {"displaced": "adapted", "overlapping": "ambiguous", "number": "ambiguous"}
_REMAKE = (
    "This run is from an earlier release, which took every column for the same kind of number. "
    "Its shifts are applied within each column's limits. Train it again for a better correction."
)


def to_version_2(file: str, content: Any) -> Any:
    """Brings a file of version 1 to version 2.

    A table names its measured columns, and the harmoniser and the adaptation are new.

    The setting `data.rewording` is gone.
    """
    if file == "data.json" and (table := content.get("format", {})).get("kind") == "table":
        measured = [
            one["name"]
            for one in table["columns"]
            if one["kind"] == "numeric"
            and (table.get("is_matrix") or one["decimals"] or one["high"] - one["low"] >= 10)
        ]
        return content | {"format": {"measured_columns": measured} | table}
    if file == "config.json":
        return content | {"data": {k: v for k, v in content["data"].items() if k != "rewording"}}
    if file == "harmonization.npz" and "texts" not in content:
        kept = {name: part for name, part in content.items() if name.startswith("combat.")}
        return kept | _texts(content) | _model(content)
    if file == "adaptation.npz" and "outcomes.0.method" not in content:
        return content | _adaptation(content)
    return content


def _adaptation(old: Arrays) -> Arrays:
    """Turns each fit's mean, variance and share for each class into terms with the same logits."""
    new: Arrays = {}
    for at in places(old, "fits."):
        means, variances, shares, weight = (
            old[f"{at}.{name}"] for name in ("means", "variances", "shares", "weight")
        )
        heights = np.square(means).sum(1) / variances + means.shape[1] * np.log(variances)
        parts = {
            "offsets": 0 * shares,
            "doubt": np.array(0.0),
            "weights": weight * means.T / variances,
            "bias": np.log(np.minimum(1, 2 * shares * len(shares))) - weight * heights / 2,
            "curvature": -weight / variances / 2,
        }
        new |= {f"{at}.{name}": part for name, part in parts.items()}
    for at in places(old, "outcomes."):
        decision = _DECISIONS.get(said := old[f"{at}.decision"].item(), said)
        method = "EM" * (decision == "adapted")
        new |= {f"{at}.decision": np.array(decision), f"{at}.method": np.array(method)}
    return new


def _texts(old: Arrays) -> Arrays:
    def listed(at: str) -> list[Any]:
        return [old[name].item() for name in places(old, f"{at}.")]

    covariates = [
        {key: old[f"{at}.{key}"].item() for key in ("name", "centre")}
        | {key: listed(f"{at}.{key}") for key in ("levels", "knots")}
        for at in places(old, "covariates.")
    ]
    texts = {key: listed(key) for key in ("sites", "classes", "caveats")}
    texts |= {"covariates": covariates, "findings": [], "doubts": [_REMAKE]}
    return {"texts": np.array(json.dumps(texts))}


def _model(old: Arrays) -> Arrays:
    """Converts each site's overall shift and its quantiles' width, on the columns' own scale."""
    classes, slopes, mean = old["model.classes"], old["model.slopes"], old["combat.mean"]
    width, sites = len(mean), list(places(old, "model.sites."))
    # The zeros of such a column were redrawn before it was fitted. ComBat saw them as they are.
    floored = np.isfinite(old["model.floors"][0])
    counts = np.array([old[f"{at}.counts"] for at in sites])
    designs = np.array([old[f"{at}.counts"] @ old[f"{at}.covariates"] for at in sites])
    usual, new = designs.sum(0) / counts.sum(), {"effects.length": np.array(len(sites))}
    for number, at in enumerate(sites):
        own, rows = f"combat.sites.{number}", counts[number].sum()
        shift = np.where(floored, old[f"{own}.means"] - mean, old[f"{at}.overall"])
        centre = (counts[number] @ classes + designs[number] @ slopes) / rows + shift
        spread = _width(old, f"{at}.shapes.") / _width(old, "model.common.")
        parts = {
            "rows": np.array(round(rows)),
            "shift": shift * (measured := old[f"{own}.counts"] > 0),
            "spread": np.where(floored | ~measured, 1, spread.clip(0.25, 4)),
            "mean": np.where(measured, centre, np.nan),
            "by_replicates": np.zeros(width),
        }
        new |= {f"effects.{number}.{name}": part for name, part in parts.items()}
    shares, root = counts.sum(0) / counts.sum(), old["model.covariate_spread"]
    means = np.where(floored, mean, classes + usual @ slopes)
    of_classes = np.sqrt(shares)[:, None] * (classes - shares @ classes)
    unbounded = np.tile([[-np.inf], [np.inf]], width)
    parts = {
        "strength": np.array(0),
        "fitted": np.zeros(0, "<u8"),
        "knows_kinds": np.array(False),
        "deviations": old["model.noise.spread"],
        "kinds.names": np.full(width, "real"),
        "kinds.bounds": unbounded,
        "kinds.piles": np.full(width, np.nan),
        "kinds.whole": np.zeros(width, bool),
        "kinds.summed": np.zeros(width, int),
        "kinds.ranges": unbounded,
        "kinds.codes": np.zeros(0),
        "kinds.named_codes": np.zeros(0),
        "kinds.usual_depth": np.array(0.0),
        "signal.loadings": np.vstack([of_classes, root @ slopes]),
        "expected.means": means,
        "expected.features": means,
        "expected.zeros": np.zeros(width),
        "expected.classes": np.arange(len(classes)),
        "expected.slopes": slopes,
        "expected.usual": usual,
        "expected.covariate_root": root,
        "expected.variances": old["model.noise.spread"] ** 2,
        "expected.dispersions": np.zeros(width),
    }
    noise = {f"noise.{k}": old[f"model.noise.{k}"] for k in ("spread", "axes", "variances")}
    return new | parts | noise


def _width(old: Arrays, at: str) -> np.ndarray:
    """Gives the width of each column's middle quantiles, as the mean over the classes."""
    margins = np.array([old[f"{name}.margins"] for name in places(old, at)])
    inner = margins.shape[1] // 4
    return (margins[:, -1 - inner] - margins[:, inner]).mean(0) + 1e-12
