"""What fitting a harmoniser found and did, in sentences."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import compress

import numpy as np

from unbraid.core.arguments import either
from unbraid.core.errors import some_of
from unbraid.core.grouping import centred_by, means_by, members, numbered, turns_of
from unbraid.data.dataset import MISSING, Categories
from unbraid.sites.harmonizing.checking import Verdict
from unbraid.sites.harmonizing.columns.kinds import KINDS, Kinds
from unbraid.sites.harmonizing.covariates import Covariate
from unbraid.sites.harmonizing.fitting import Fit
from unbraid.sites.harmonizing.model import Drift, Map, unmeasured
from unbraid.sites.harmonizing.rows import Rows

# These decide only what is warned of. Chosen by judgement.
_MIN_NAMED = 4  # values, for a site's single value to be worth a warning
_UNSHARED = 0.2  # the share of a site's rows
_CONFOUNDED, _FOLLOWS, _IN_ORDER = 0.9, 0.1, 0.25  # shares of a covariate's variance
MEANINGS = {
    "real": "numbers that a site shifts",
    "positive": "positive numbers, on a log scale",
    "fraction": "fractions, on a logit scale",
    "percentage": "percentages, on a logit scale",
    "counts": "counts, which a site multiplies",
    "composition": "parts of a whole, on a log scale",
    "unchanged": "codes or constants, which stay as they are",
}
_GENTLER = (
    "",
    "each site's shift is taken out, and its spread is left",
    "only half of each site's shift is taken out",
    "nothing is changed",
)


def kinds_line(kinds: Kinds, columns: Sequence[str]) -> str:
    """Says how many columns were taken for each kind, with the first of them."""
    each = {kind: np.array(columns)[kinds.names == kind] for kind in KINDS}
    told = (
        f"{len(some):,} {MEANINGS[k]} ({some_of(some, 2)})" for k, some in each.items() if len(some)
    )
    kept = (
        " Each row keeps its sum."
        if kinds.summed.any()
        else " The rows' depths are left in." * (kinds.usual_depth > 0)
    )
    return f"For harmonising, the columns are of these kinds: {'; '.join(told)}.{kept}"


def value_caveats(
    x: np.ndarray, named: Categories, kinds: Kinds, columns: Sequence[str]
) -> Iterator[str]:
    """Yields caveats about the cells that look like measurements, and are left alone."""
    known, sites, names = kinds.without_codes(x), numbered(named.numbers), named.present
    if (coded := np.isnan(known) & ~np.isnan(x) & (kinds.names != "unchanged")).any():
        yield (
            f"{some_of(f'{value:g}' for value in np.unique(x[coded]))} is taken for a missing "
            f"value in {some_of(np.array(columns)[coded.any(0)], 3)}, and stays as it is. If it "
            f"is a measurement, pass {either('--missing-code none', 'missing_codes=[]')}."
        )
    absent = unmeasured(known, sites, kinds.whole) & (kinds.names != "unchanged")
    # In sparse data a rare feature is absent from some sites by chance.
    absent &= means_by(1.0 * (known != 0), sites, len(absent)).max(0) == 1
    absent &= members(sites) @ (1.0 * ~np.isnan(known)) >= _MIN_NAMED
    if absent.any():
        yield (
            f"{some_of(np.array(columns)[absent.any(0)], 3)} has one value throughout the site "
            f"{some_of(np.array(names)[absent.any(1)], 3)}. It is taken as not measured there, and "
            "left alone."
        )


def shares_between_sites(rows: Rows, covariates: Sequence[Covariate]) -> dict[str, float]:
    """Gives the adjusted R² of the site, for the label and each covariate by name."""
    names = (f"the covariate {one.name!r}" if one.name else "the target" for one in covariates)
    shares, count = {}, rows.sites.max() + 1
    for name, block in zip(["the label", *names], [rows.classes, *rows.blocks], strict=False):
        within = np.square(centred_by(block, rows.sites)).sum()
        total = block.var(0, ddof=1).sum()
        shares[name] = float(1 - within / max(1, len(rows) - count) / total) if total else 0.0
    return shares


def design_caveats(
    rows: Rows, covariates: Sequence[Covariate], classes: Sequence[str]
) -> Iterator[str]:
    """Yields caveats on what can hardly be told from the site."""
    shares, y, sites = shares_between_sites(rows, covariates), rows.y, rows.sites
    shared, stayed = len(np.unique(rows.subjects[rows.travelled])), rows[~rows.travelled]
    among = shares_between_sites(stayed, covariates) if shared and len(stayed) > 1 else shares
    for what, share in among.items():
        if share > _CONFOUNDED and shared:
            yield (
                f"Only the {shared:,} subject(s) that were measured at several sites tell {what} "
                "from the site. Their noise passes into its effect, and a test on the harmonised "
                "rows does not allow for that. Trust only differences well above that noise."
            )
        elif share > _CONFOUNDED:
            yield (
                f"The site can hardly be told from {what}, and explains {share:.0%} of its "
                "variance. Harmonising may take out its effect with the site's. Add samples in "
                "which it varies within a site, or name replicates with --subject."
            )
    cells = np.unique(np.c_[y, sites], axis=0)
    alone = set(y) - set(cells[np.bincount(cells[:, 1])[cells[:, 1]] > 1, 0])
    alone -= {len(classes), *y[np.isin(sites, sites[rows.travelled])]}
    if classes and alone and shares.get("the label", 0) <= _CONFOUNDED:
        yield (
            f"The class {some_of(classes[n] for n in sorted(alone))} shares no site with another, "
            "so what sets it apart is taken out with its site. Add samples of another class there."
        )


def unshown(fit: Fit, shares: Mapping[str, float]) -> Iterator[str]:
    """Yields a doubt for each label or covariate that differs between sites, and was not kept."""
    for (what, share), shown in zip(shares.items(), fit.shown, strict=True):
        if not shown and _FOLLOWS < share <= _CONFOUNDED:
            yield (
                f"Within the sites, {what} shows no clear effect. So the differences that go with "
                "it between the sites are taken out, and a weak effect would shrink. Test for it "
                "with the site in your statistical model."
            )


def unshared(fit: Fit, names: Sequence[str]) -> Iterator[str]:
    """Yields a doubt if much of a site lies in populations that no other site has."""
    sizes = fit.populations
    own = sizes[:, (sizes > 0).sum(0) == 1].sum(1) > _UNSHARED * sizes.sum(1)
    if own.any():
        yield (
            f"Many rows of the site {some_of(compress(names, own), 3)} form groups that no other "
            "site has, and they are kept apart. If those are batches within the site, name their "
            "column as a further part of --site."
        )


def fit_lines(fit: Fit, shares: Mapping[str, float]) -> Iterator[str]:
    """Says what the default method kept, for the label and covariates of these `shares`."""
    for what in compress(shares, fit.shown):
        yield f"The effect of {what}, as it shows within the sites, is kept."
    if count := fit.populations.shape[1]:
        yield (
            f"The rows fall into {count} populations that no label names. They are kept "
            "apart, whatever share of them each site has."
        )
    if fit.replicates:
        yield f"{fit.replicates:,} subject(s) were measured at several sites, and guide the shifts."


def drift_lines(rows: Rows, drifts: Sequence[Drift]) -> Iterator[str]:
    """Says where drift was taken out, and whether controls had a part in that."""
    if not drifts:
        yield "No site has enough places in its run order to show drift, so none is taken out."
        return
    visits = rows.repeats
    repeats = (np.bincount(visits)[visits] > 1) & np.isin(rows.sites, [d.site for d in drifts])
    guide = (
        f"{repeats.sum():,} rows that repeat a subject within its site serve as controls."
        if repeats.any()
        else "No control was run twice, so anything unnamed that follows the order goes with it."
    )
    yield f"Smooth drift with the run order is taken out within {len(drifts):,} site(s). {guide}"


def order_doubts(rows: Rows, order: np.ndarray, names: Sequence[str]) -> Iterator[str]:
    """Yields a doubt for each of the label and covariates, by its name, that follows the order."""
    rows, order = rows[timed := ~np.isnan(order)], order[timed]
    sites = numbered(rows.sites)
    ranks = centred_by(turns_of(sites[at := np.argsort(order)])[np.argsort(at), None] * 1.0, sites)
    sizes = (by_site := members(sites)) @ np.square(ranks)
    for what, block in zip(names, [rows.classes, *rows.blocks], strict=False):
        block, free = centred_by(block, sites), len(rows) - sites.max() - 1
        along = (np.square(by_site @ (ranks * block)) / sizes.clip(1e-9)).sum()
        share = along / (np.square(block).sum() + 1e-9) - (sizes > 0).sum() / max(1, free)
        if share > _IN_ORDER:
            yield (
                f"Within the sites, the run order explains {share:.0%} of {what}. So drift and its "
                "effect are hard to tell apart, and a weak effect is taken out with the drift. "
                "Test for it in the original data, with the site and the order in your model."
            )


def maps_line(maps: Sequence[Map]) -> str:
    """Says what replicates showed beyond each site's shift and spread."""
    own = sum(one.site != MISSING for one in maps)
    done = [f"{own:,} site(s) get a linear map"] * bool(own) + [
        f"{len(one.axes)} direction(s) in which replicates disagree are taken out"
        for one in maps
        if one.site == MISSING
    ]
    if not done:
        return "The replicates are too few or too noisy to show more than a shift and a spread."
    return f"Judged on replicates that were left out, {', and '.join(done)}."


def added_line(name: str, rows: int, shared: int) -> str:
    """Says what a site that was added after the fit rests on."""
    called = repr(name) if name else "of the new data"
    guide = f", guided by {shared:,} subject(s) of the known sites" * bool(shared)
    return (
        f"The site {called} was estimated later, from {rows:,} row(s) without "
        f"their labels{guide}. The check above did not cover it."
    )


def verdict_line(verdict: Verdict) -> str:
    """Says what the check on unseen rows showed."""
    if not verdict.rows:
        return "The rows are too few to check the correction on some that a fit has not seen."
    tried = (
        f"Fitted to each half of {verdict.rows:,} rows and tried on the other, the full correction"
    )
    if not verdict.strength:
        return f"{tried} lost no signal."
    lost, instead = " and ".join(verdict.lost), _GENTLER[verdict.strength]
    return f"{tried} harmed {lost}. So a gentler one is used: {instead}."
