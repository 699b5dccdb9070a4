"""The experiments of the two papers: which models each trains, and what it shows of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import product

from unbraid.methods import SwVae
from unbraid.studies import paper_figures, published
from unbraid.studies.published import FACTOR_METRICS, Scores

# A row's name, and its method as `compare` takes it. "A; b" is a point of the curve A.
Rows = dict[str, str]
_FACTOR_SETS = ("dsprites", "shapes3d", "mpi3d-toy", "mpi3d-realistic", "mpi3d-real")
_PAPER_BETAS = ("1/32", "1/16", "1/8", "1/4", "1/2", "1", "2", "4", "8")
_WITH_EVIDENCE = "ml-vae:test_time_evidence=true"
_BY_CLASS = ("gmig", "elbo", "accuracy", "style_leakage")
# One change a pair would make (m) and (e) the same. The paper preset allows all factors but one.
_SEVERAL_CHANGES = {"pairs.k": "3"}


@dataclass(frozen=True)
class Experiment:
    """A paper's experiment. The default size takes the first of `data`, and its protocol all.

    Attributes:
        variants: the rows, given whether the preset is "paper".
        claim: what the paper finds.
        repeats: seeds or splits, by default and in the paper's protocol.
        fast: settings of the default size, unless the user chooses others.
        numbers: the paper's, for each data set.
        for_photographs: further rows of the default size, which keep a recipe of their own.
    """

    source: str
    claim: str
    data: tuple[str, ...]
    variants: Callable[[bool], Rows]
    scores: tuple[str, ...]
    figures: tuple[paper_figures.Figure, ...]
    repeats: tuple[int, int] = (3, 10)
    unseen: bool = False
    fast: Mapping[str, str] = field(default_factory=dict)
    numbers: Mapping[str, Scores] = field(default_factory=dict)
    for_photographs: Rows = field(default_factory=dict)


def _clear_and_ml_vae(paper: bool) -> Rows:
    return {"CLEAR": "clear", "ML-VAE": _WITH_EVIDENCE}


def _classifiers(paper: bool) -> Rows:
    """Lists the classifiers. `plain` has two helps that published ones lack, and also runs bare."""
    bare = () if paper else ("plain:augment=0:network.instance_norm=0",)
    return {name: name for name in ("plain", *bare, "ml-vae", "clear", "clear-debiased")}


def _trade_off(paper: bool) -> Rows:
    models = {
        "CLEAR": "clear",
        "CLEAR, negative SNN": "clear:style_term=negative-snn",
        "beta-VAE": "beta-vae",
        "ML-VAE": "ml-vae",
    } | ({"ML-VAE, test-time evidence": _WITH_EVIDENCE} if paper else {})
    betas = _PAPER_BETAS if paper else ("1/32", "1/8", "1")
    rows = {f"{name}; beta {b}": f"{models[name]}:beta={b}" for name in models for b in betas}
    for beta in betas if paper else ("1/8",):
        for name, heat in product(("CLEAR", "CLEAR, negative SNN"), ("0.1", "1")):
            variant = f"{models[name]}:beta={beta}:temperature={heat}"
            rows[f"{name}, temperature {heat}; beta {beta}"] = variant
        for kind in ("distance", "jeffrey", "mahalanobis"):
            rows[f"CLEAR, {kind}; beta {beta}"] = f"clear:beta={beta}:similarity={kind}"
    for term in ("total-correlation", "mutual-information"):
        rows[f"CLEAR, {term.replace('-', ' ')}; beta 1/8"] = f"clear:beta=1/8:style_term={term}"
    return rows


def _ablation(paper: bool) -> Rows:
    models = ("clear", "clear:style_term=none", "beta-vae", "ml-vae", _WITH_EVIDENCE)
    return {name: f"{m}:beta=1/8" for name, m in zip(published.ABLATION, models, strict=True)}


def _factor_methods(paper: bool) -> Rows:
    bare = ("beta-vae", "annealed-vae", "factor-vae", "dip-vae-i", "dip-vae-ii", "beta-tcvae")
    models = (*bare, "dsd", "ada-ml-vae", "ada-gvae", _variant_m(paper), _sw_vae(paper))
    rows = dict(zip(published.TABLES["dsprites"], models, strict=True))
    return rows if paper else rows | {"SW-VAE(e) with our sparsity term": "sw-vae"}


def _sw_vae(paper: bool, **settings: object) -> str:
    """Names SW-VAE as published, by what differs from the preset, so experiments share runs."""
    usual = SwVae().model_dump() | ({} if paper else SwVae.tuned)
    chosen = settings | {"isf": settings.get("isf", True)}
    changed = (f":{k}={str(v).lower()}" for k, v in chosen.items() if v != usual[k])
    return ("sw-vae" if paper else "sw-vae:sparsity=0") + "".join(changed)


def _variant_m(paper: bool, **settings: object) -> str:
    return _sw_vae(paper, knows="maximum", **settings)


def _gammas(paper: bool) -> Rows:
    gammas = (0, 0.01, 0.1, 0.5, 1, 2, 5) if paper else (0, 0.1, 1.5, 5)
    return {f"gamma {gamma}": _variant_m(paper, gamma=gamma) for gamma in gammas}


def _curricula(paper: bool) -> Rows:
    switches = zip(published.CURRICULA, (False, False, True), (False, True, True), strict=True)
    return {name: _variant_m(paper, isf=isf, igf=igf) for name, isf, igf in switches}


EXPERIMENTS = {
    "clear-swaps": Experiment(
        "CLEAR, Figs. 3, 4, A6 and A7: swaps and interpolations",
        "Rows keep their content and columns their style, at least as well as with ML-VAE.",
        ("styled-mnist", "celeba"),
        _clear_and_ml_vae,
        _BY_CLASS,
        (paper_figures.swaps,),
        repeats=(1, 1),
        for_photographs={"drawn from codes": "clear-debiased:network.kind=photograph"},
    ),
    "clear-unseen": Experiment(
        "CLEAR, Fig. 5: unseen combinations of class and style",
        "CLEAR's accuracy and macro AUPR are in general above the plain classifier's and ML-VAE's. "
        "The paper plots ratios, and prints no numbers.",
        ("styled-mnist", "celeba", "amazon-reviews"),
        _classifiers,
        ("unseen_accuracy", "macro_aupr", "seen_accuracy"),
        (paper_figures.relative_boxes,),
        unseen=True,
    ),
    "clear-tradeoff": Experiment(
        "CLEAR, Fig. 6: gMIG against ELBO over beta, temperature and similarity",
        "A smaller beta buys gMIG with ELBO. Pair Switching beats negative SNN, less so at a high "
        "temperature. CLEAR beats ML-VAE, and the cosine is the best similarity.",
        ("styled-mnist",),
        _trade_off,
        _BY_CLASS,
        (paper_figures.trade_off,),
        repeats=(3, 3),
        numbers={"styled-mnist": published.TRADE_OFF},
    ),
    "clear-ablation": Experiment(
        "CLEAR, Figs. A1 to A5: the ablation, with t-SNE",
        "The style term raises gMIG at some cost in ELBO, and beta-VAE separates nothing.",
        ("styled-mnist",),
        _ablation,
        _BY_CLASS,
        (paper_figures.maps,),
        repeats=(3, 3),
        numbers={"styled-mnist": published.ABLATION},
    ),
    "clear-text": Experiment(
        "CLEAR, A.6: interpolated reviews",
        "From a one-star review to a five-star one, the decoded texts turn from blame to praise.",
        ("amazon-reviews",),
        lambda paper: {"CLEAR": "clear:drawing.steps=800"},
        ("balanced_accuracy", "gmig", "style_leakage"),
        (paper_figures.text_paths,),
        repeats=(1, 1),
    ),
    "sw-table": Experiment(
        "SW-VAE, Tables 1 and 2 and Figs. 7 to 11: all methods by five metrics",
        "SW-VAE beats the baselines in most cases, and (e) always beats (m).",
        _FACTOR_SETS,
        _factor_methods,
        FACTOR_METRICS,
        (paper_figures.boxes,),
        fast=_SEVERAL_CHANGES,
        numbers=published.TABLES,
    ),
    "sw-gamma": Experiment(
        "SW-VAE, Fig. 6: the weight of the comparison",
        "Even a very small gamma improves greatly on 0. The paper prints no numbers.",
        ("dsprites",),
        _gammas,
        FACTOR_METRICS,
        (paper_figures.boxes,),
        fast=_SEVERAL_CHANGES,
    ),
    "sw-curricula": Experiment(
        "SW-VAE, Table 3: the two curricula",
        "IGF improves much on neither, and ISF adds to that.",
        ("dsprites",),
        _curricula,
        FACTOR_METRICS,
        (paper_figures.boxes,),
        fast=_SEVERAL_CHANGES,
        numbers={"dsprites": published.CURRICULA},
    ),
    "sw-traversals": Experiment(
        "SW-VAE, Figs. 12 to 16: traversals",
        "With SW-VAE each dimension changes one factor.",
        _FACTOR_SETS,
        _factor_methods,
        ("mig", "dci"),
        (paper_figures.traversals,),
        repeats=(1, 1),
        fast=_SEVERAL_CHANGES,
        numbers=published.TABLES,
    ),
}
