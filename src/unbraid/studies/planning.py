"""What a comparison is, and its jobs. Every check is made before any of them starts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from unbraid.core.errors import UnbraidError, log, some_of
from unbraid.data.dataset import Dataset
from unbraid.data.fingerprint import fingerprint
from unbraid.datasets.registry import BUILT_IN
from unbraid.methods.base import Method
from unbraid.methods.importing import SOURCES, resolved
from unbraid.methods.registry import method_named
from unbraid.modalities.settings import DataSettings
from unbraid.planning.config import RunConfig, config_from, setting_names
from unbraid.planning.photographs import AUTO, encoder_options
from unbraid.planning.preparing import make_plan
from unbraid.planning.presets import PAPER_UNSEEN_DIGITS
from unbraid.readers.read_options import ReadOptions
from unbraid.sources.opening import open_data
from unbraid.studies.fairness import matched_settings, precedence
from unbraid.studies.jobs import Job
from unbraid.studies.protocols import check_k, thinned, with_sites, with_styles

Variants = dict[str, dict[str, Any]]  # a method as the tables name it, and its settings


@dataclass(frozen=True)
class Comparison:
    """A request to compare methods on one data set.

    `methods` are objects, or names with any settings of their own: "clear:beta=0.5:alpha=10".
    A `dataset` takes the place of reading `data`, and keeps the runs in this process. Each site
    in `left_out` is in turn the test part.
    """

    data: str
    read_options: ReadOptions
    methods: Sequence[str | Method]
    settings: Mapping[str, Any]
    seen_styles: Sequence[int] = ()
    rare_shares: Sequence[float] = ()
    splits: int | None = None
    seeds: int | None = None
    max_per_class: int | None = None
    redo: Sequence[str] = ()
    dataset: Dataset | None = None
    left_out: Sequence[str] = ()


class StudyPlan(NamedTuple):
    """A study's jobs, each method's settings and, if it was timed, the seconds that it trains."""

    jobs: list[Job]
    fingerprint: str
    planned: dict[str, RunConfig]
    seconds: dict[str, float]


def plan_study(comparison: Comparison, timed: bool = False) -> StudyPlan:
    """Plans each method once on the whole data, which raises any error that its runs would."""
    if not comparison.seen_styles and (comparison.rare_shares or comparison.splits):
        raise UnbraidError(
            "--splits and --rare-share go with --seen-styles. Add it, or use --seeds."
        )
    if any(not 0 <= share <= 0.5 for share in comparison.rare_shares):
        raise UnbraidError("--rare-share is a share from 0 to 0.5. For 1%, write 0.01.")
    variants = dict(map(_variant, comparison.methods))
    dataset = comparison.dataset or open_data(comparison.data, comparison.read_options)
    if comparison.seen_styles and dataset.targets is not None:
        raise UnbraidError("--seen-styles withholds classes, and --target has none. Use validate.")
    if comparison.seen_styles or comparison.left_out:
        dataset = with_styles(dataset) if comparison.seen_styles else with_sites(dataset)
    identity, dataset = fingerprint(dataset), thinned(dataset, comparison.max_per_class)
    for k in comparison.seen_styles:
        check_k(dataset, k)
    chosen = _with_shared(variants, comparison, dataset)
    if len(chosen) > 1 and any(own.get("data.backbone") == AUTO for own in chosen.values()):
        raise UnbraidError(
            "With --backbone auto each method might get another encoder. Name a backbone, or pass "
            "--set network.kind=resnet."
        )
    names = [own["method.name"] for own in variants.values()]
    names = sorted({name for name in names if method_named(name).trains}, key=precedence)
    defaults = {name: {"method.name": name} for name in names}
    bare = _with_shared(defaults or variants, comparison, dataset)
    usual = [make_plan(dataset, bare[name], identity).config for name in names if len(names) > 1]
    matched, planned, seconds = Variants(), {}, dict[str, float]()
    for written, settings in chosen.items():
        # Each run makes its own choice of encoder, which its test part must not sway.
        plan = make_plan(dataset, encoder_options(dataset, settings)[0], identity)
        matched[written] = matched_settings(
            plan.config, settings, plan.dataset, usual if plan.config.method.trains else []
        )
        if matched[written]:
            changes = ", ".join(f"{key}={value}" for key, value in matched[written].items())
            log.info(f"To match the other methods, {written} gets {changes}")
            plan = make_plan(dataset, matched[written] | settings, identity)
        planned[written], method = plan.config, plan.config.method
        if method.debiasing and method.debiasing.groups == "given" and not dataset.styles:
            raise UnbraidError(
                "method.groups=given needs styles, and this data has none. Leave it out."
            )
        if method.trains:
            from unbraid.codes.batches import batches_for  # and with it PyTorch
            from unbraid.studies.cost import training_seconds

            batches_for(plan, None)
            if timed and method.name not in seconds:
                seconds[method.name] = training_seconds(plan)
    jobs = {job.name: job for job in _jobs(comparison, chosen, matched, plan.config.seed)}
    return StudyPlan(list(jobs.values()), identity, planned, seconds)


def _jobs(comparison: Comparison, chosen: Variants, matched: Variants, first: int) -> Iterator[Job]:
    data, unseen = comparison.data, bool(comparison.seen_styles)
    options = comparison.read_options
    if options.sample_sheet:  # a worker may start in another folder
        sheet = Path(options.sample_sheet).expanduser().resolve()
        options = replace(options, sample_sheet=str(sheet))
    splits = range(first, first + (comparison.splits or 3)) if unseen else [None]
    seeds = range(first, first + (comparison.seeds or (1 if unseen else 3)))
    ks: list[int | None] = [*comparison.seen_styles] or [None]
    sites: list[str | None] = [*comparison.left_out] or [None]
    grid = product(ks, comparison.rare_shares or [0.0], splits, sites, seeds, chosen)
    for k, share, split, site, seed, method in grid:
        yield Job(
            data=data if data in BUILT_IN else str(Path(data).expanduser().resolve()),
            read_options=options,
            method=method,
            settings=chosen[method] | {"seed": seed},
            seen_styles=k,
            rare_share=share,
            split=split,
            max_per_class=comparison.max_per_class,
            left_out=site,
            matched=matched[method],
            source=SOURCES.get(method_named(chosen[method]["method.name"])),
        )


def _variant(method: str | Method) -> tuple[str, dict[str, Any]]:
    if isinstance(method, Method):
        name, own = method.name, method.model_dump(mode="json", exclude_unset=True)
        written = "".join([name, *(f":{key}={value}" for key, value in own.items())])
    else:
        name, *pieces = (written := resolved(method)).split(":")
        if malformed := [piece for piece in pieces if "=" not in piece]:
            raise UnbraidError(
                f"Cannot read {some_of(malformed)} in --methods. Write NAME:KEY=VALUE."
            )
        own = dict(piece.split("=", 1) for piece in pieces)
    dotted = {key if "." in key else f"method.{key}": value for key, value in own.items()}
    return written, dotted | {"method.name": name}


def _with_shared(variants: Variants, comparison: Comparison, dataset: Dataset) -> Variants:
    """Gives each variant its settings. A shared method setting goes to every method that has it."""
    if not variants:
        raise UnbraidError("--methods is empty. Give names such as plain,clear-debiased.")
    settings = dict(comparison.settings)
    chosen, unused = {}, settings
    for written, own in variants.items():
        known = setting_names(method := method_named(own["method.name"]))
        shared = {key: value for key, value in settings.items() if key in known}
        unused = {key: value for key, value in unused.items() if key not in known}
        if comparison.seen_styles and dataset.restyle and shared.get("preset") == "paper":
            if method.decodes and "training.steps" not in shared:
                shared = {k: v for k, v in PAPER_UNSEEN_DIGITS.items() if k in known} | shared
            shared = {"data.max_train": None} | shared
        # Beside other methods it is scored on the rows that they hold out.
        usual = {} if method.trains else {"data.held_out": DataSettings().held_out}
        chosen[written] = usual | shared | own
    config_from(unused | {"method.name": method})  # refuses a setting that no method has
    return chosen
