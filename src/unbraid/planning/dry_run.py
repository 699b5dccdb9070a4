"""An account of how data is understood. It is quick, since it does not import PyTorch."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from unbraid.core.errors import log, some_of
from unbraid.core.seeds import at_most
from unbraid.data.dataset import MISSING, Categories, Dataset
from unbraid.data.records import Records
from unbraid.data.texts import Texts, with_usable_texts
from unbraid.modalities.columns import by_kind, by_reason, judge_columns
from unbraid.modalities.settings import DataSettings
from unbraid.planning import labels
from unbraid.readers.pictures.picture_files import PictureFiles
from unbraid.readers.read_options import JOINED, ReadOptions
from unbraid.sources.opening import open_data
from unbraid.splits.splits import Split, split_of

_SURVEYED, _NAMED = 300, 12


def dry_run(data: str, options: ReadOptions, settings: Mapping[str, Any], split: str = "") -> str:
    """Gives a line for each thing understood. `split` describes a study's own way to hold out."""
    level = log.level
    log.setLevel(max(level, logging.WARNING))  # the notes would say it all twice
    try:
        lines = list(_lines(open_data(data, options), settings, split))
    finally:
        log.setLevel(level)
    return "\n".join(f"{title:<12}{line}" for title, line in lines)


def _settled(dataset: Dataset, settings: Mapping[str, Any]) -> tuple[DataSettings, int, bool, bool]:
    """Gives the data's settings, the seed, and whether the method needs labels and decodes."""
    of_data = {key.removeprefix("data."): v for key, v in settings.items() if key != "seed"}
    is_table = (
        isinstance(dataset.samples, Records) or np.ndim(dataset.samples[dataset.rows[:1]]) == 2
    )
    if isinstance(seed := settings.get("seed", 0), int) and seed >= 0 and not is_table:
        with suppress(ValidationError):
            return DataSettings(**of_data), seed, dataset.labels is not None, True
    # For pictures and text this imports PyTorch.
    from unbraid.core.supervision import Needs
    from unbraid.planning.config import config_from
    from unbraid.planning.configuring import preset_context
    from unbraid.planning.method_choice import default_method
    from unbraid.planning.presets import preset_recipe

    settings = {"method.name": default_method(dataset, settings), **settings}
    recipe = preset_recipe(preset_context(dataset, settings), dataset.source)
    config = config_from(recipe | settings)
    if not config.method.trains and dataset.factors is None:
        config = config.updated({"data.held_out": settings.get("data.held_out", 0)})
    labelled = dataset.labels is not None and not config.method.trains
    needs_labels = labelled or config.method.needs is Needs.LABELS
    return config.data, config.seed, needs_labels, config.method.decodes


def _lines(
    dataset: Dataset, settings: Mapping[str, Any], own_split: str
) -> Iterator[tuple[str, str]]:
    chosen, seed, needs_labels, decodes = _settled(dataset, settings)
    samples, count = dataset.samples, len(dataset)
    dataset = with_usable_texts(dataset) if isinstance(samples, Texts) else dataset
    dataset = labels.usable_labels(dataset, decodes) if needs_labels else dataset
    dataset = labels.with_usable_sites(dataset)
    labels.warn_of_spellings(dataset)
    rows, split = dataset.rows, split_of(dataset, chosen.held_out, seed, chosen.max_train)
    usable = f", of which {len(rows):,} are used" * (len(rows) < count)
    yield "Data", f"{Path(dataset.source).name}: {count:,} {_kind(dataset, chosen)}{usable}"
    yield from _known(dataset)
    left_out = dataset.unused
    if isinstance(samples, Records):
        columns, idle = judge_columns(samples, split.train)
        left_out = idle | left_out
        yield "Features", f"{len(columns):,}: {by_kind(columns)}"
    if left_out:
        yield "Left out", by_reason(left_out, _NAMED)
    yield "Split", own_split or _split(dataset, split, seed)


def _kind(dataset: Dataset, settings: DataSettings) -> str:
    samples, column = dataset.samples, _from(dataset, "input")
    if isinstance(samples, PictureFiles):
        few = PictureFiles(samples.root, samples[at_most(dataset.rows, _SURVEYED)])
        few.require_flat(settings.stack)
        survey = few.survey
        size = f"{'typically ' * survey.mixed}{survey.height} high and {survey.width} wide"
        depth = "finer than 8 bits" if survey.deep else "8 bits"
        return (
            f"pictures{column}, {size}, {survey.channels_with(settings.stack)} channel(s), {depth}"
        )
    if isinstance(samples, Texts | Records):
        return f"texts{column}" if isinstance(samples, Texts) else "rows"
    return f"samples of shape {np.shape(samples[dataset.rows[:1]])[1:]}"


def _from(dataset: Dataset, role: str) -> str:
    name = dataset.columns.get(role)
    return f" from {some_of(name.split(JOINED))}" if name else ""


def _known(dataset: Dataset) -> Iterator[tuple[str, str]]:
    rows = dataset.rows
    if dataset.targets is not None:
        low, high = np.nanmin(dataset.targets[rows]), np.nanmax(dataset.targets[rows])
        yield "Target", f"{low:g} to {high:g}{_from(dataset, 'target')}"
    elif dataset.labels:
        yield "Classes", _counted(dataset.labels[rows], _from(dataset, "label"))
    else:
        yield "Classes", "none"
    title = "Styles" if dataset.styles and not dataset.has_sites else "Sites"
    styles = dataset.styles and _counted(dataset.styles[rows], _from(dataset, "style"))
    yield title, styles or "none"
    if dataset.subjects:
        yield "Subjects", f"{len(dataset.subjects[rows].present):,}{_from(dataset, 'subject')}"
    if dataset.covariates:
        yield "Covariates", some_of(dataset.covariates, _NAMED)
    if (
        dataset.order is not None
        and (timed := dataset.order[rows][~np.isnan(dataset.order[rows])]).size
    ):
        missing = f"; {len(rows) - len(timed):,} missing" * (len(timed) < len(rows))
        yield "Order", f"{len(set(timed)):,} places{_from(dataset, 'order')}{missing}"
    if dataset.ids and "id" in dataset.columns:
        yield "Ids", f"{some_of(dataset.ids, 3)}{_from(dataset, 'id')}"
    if dataset.factors:
        yield "Factors", some_of(dataset.factors.names, _NAMED)
    if dataset.pairs:
        yield "Pairs", f"{len(dataset.pairs.rows):,}"


def _counted(column: Categories, source: str) -> str:
    named = [f"{name!r} ({n:,})" for name, n in zip(column.names, column.counts, strict=True) if n]
    more = f" and {len(named) - _NAMED:,} more" * (len(named) > _NAMED)
    lacking = int((column.numbers == MISSING).sum())
    missing = f"; {lacking:,} missing" * bool(lacking)
    return f"{len(named):,}{source}: {', '.join(named[:_NAMED])}{more}{missing}"


def _split(dataset: Dataset, split: Split, seed: int) -> str:
    counts = f"{len(split.train):,} train and {len(split.held_out):,} are held out"
    if not len(split.held_out):
        return f"all {len(split.train):,} train"
    parts = dataset.parts
    if parts is not None and parts[split.held_out].min() > parts[split.train].max():
        spare = len(dataset.rows) - len(split.train) - len(split.held_out)
        neither = f"; {spare:,} do neither" * bool(spare)
        return f"{counts}, by the data's own split{_from(dataset, 'split')}{neither}"
    if (trained := np.isin(split.held_out, split.train)).any():
        if len(split.train) < len(dataset.rows):
            return (
                f"{len(split.train):,} train, and {len(split.held_out):,} are scored, of which "
                f"{trained.sum():,} train too"
            )
        return f"all {len(split.train):,} train, and {len(split.held_out):,} of them are scored"
    whole = ", with no subject on both sides" * bool(dataset.subjects)
    return f"{counts}, drawn with seed {seed}{whole}"
