"""A record of how a result was made, for its page and for an .h5ad."""

import platform
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from typing import NamedTuple

from unbraid._version import __version__
from unbraid.core.errors import some_of
from unbraid.data.dataset import MISSING
from unbraid.readers.read_options import JOINED
from unbraid.runs.harmonizing import Harmonized
from unbraid.sites.harmonizing.columns.kinds import KINDS
from unbraid.sites.harmonizing.model import STRENGTHS

_LIBRARIES = ("numpy", "scipy", "scikit-learn")
_ROLES = {"style": "site"} | {r: r for r in ("label", "target", "covariates", "subject", "order")}


class Provenance(NamedTuple):
    """The `command`, if there was one, and a paragraph of `methods` for a paper."""

    command: str
    versions: dict[str, str]
    settings: dict[str, str]
    methods: str


def provenance(
    command: str, columns: Mapping[str, str], settings: Mapping[str, object], methods: str
) -> Provenance:
    """Records a result of these `settings`, whose data had these `columns` for each role."""
    versions = {"unbraid": __version__, "python": platform.python_version()}
    versions |= {name: version(name) for name in _LIBRARIES}
    named = {said: columns[r].replace(JOINED, ", ") for r, said in _ROLES.items() if r in columns}
    return Provenance(command, versions, named | {k: str(v) for k, v in settings.items()}, methods)


def harmonizing_provenance(found: Harmonized, command: str) -> Provenance:
    """Records how a data set was harmonised."""
    run, known = found.run, found.known
    settings = {"method": found.method, "to": found.to or "the average site"}
    if run.data.format.measured and found.method == "default":
        counts = {kind: (known.model.kinds.names == kind).sum() for kind in KINDS}
        settings["kinds"] = ", ".join(f"{n:,} {kind}" for kind, n in counts.items() if n)
    settings |= {"data.kinds": kinds} if (kinds := run.config.data.kinds) else {}
    columns = dict(run.data.columns)
    if found.method != "default" or found.table.order is None:
        columns.pop("order", None)
    return provenance(command, columns, settings, " ".join(_methods(found)))


def _methods(found: Harmonized) -> Iterator[str]:
    columns, known, model = found.run.data.columns, found.known, found.known.model
    what = "The data" if found.run.data.format.measured else "Measures of the pictures' style"
    where = f"the site {found.to}" if found.to else "the average site"
    count = len(known.sites)
    yield f"{what} from {count:,} sites were harmonised to {where} with unbraid {__version__}."
    label = columns.get("label", "the class")
    kept = [label] * bool(known.classes and label != columns.get("subject"))
    kept += [one.name or columns.get("target", "the target") for one in known.covariates]
    beside = f", with {some_of(kept, len(kept))} in the model" * bool(kept)
    if found.method == "combat":
        yield f"The method was parametric ComBat (Johnson, Li and Rabinovic, 2007){beside}."
        return
    if model.drifts and found.table.order is not None:
        which = " from the samples whose place in it was given" * found.keeps_drift
        yield f"Drift with the run order was fitted as a sum of cosines, and removed{which}."
    yield (
        "Each site's shift and spread in each feature were estimated on a scale that suits the "
        f"feature{beside}, and shrunk by empirical Bayes."
    )
    if known.parts:
        yield "The columns that make the site entered as random effects."
    if known.references or model.maps:
        yield "Subjects that were measured at several sites guided the shifts."
    if any(one.site != MISSING for one in model.maps):
        yield "They gave a linear map between the sites, by ridge regression."
    for one in model.maps:
        if one.site == MISSING:
            yield (
                f"{len(one.axes)} direction(s) in which they disagreed were removed, in the manner "
                "of RUV-III (Molania et al., 2019)."
            )
    if model.maps:
        yield "The strength of that was chosen on subjects that were left out."
    spread, shift = STRENGTHS[known.strength]
    if known.strength:
        yield (
            f"After a check on held-out samples, {shift:.0%} of each shift and {spread:.0%} of "
            "each spread were removed."
        )
    if found.run.sites.adaptation:
        yield "Sites that were added later were estimated without their samples' labels."
    yield "No sample's own label or covariates were used in correcting it."
