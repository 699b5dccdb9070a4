"""The figures of the experiments. Pictures come from each row's first seed, never its best."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from unbraid.core.files import write_bytes
from unbraid.core.seeds import at_most
from unbraid.figures import study_charts
from unbraid.figures.sheets import SUFFIXES, save_sheet
from unbraid.report.samples import MAPPED_SAMPLES, code_map, varied_rows
from unbraid.runs.run import Run
from unbraid.scoring import editing
from unbraid.scoring.editing import EncodedSamples
from unbraid.studies import tables
from unbraid.studies.jobs import Result
from unbraid.studies.published import Scores

_SHOWN = 10


@dataclass(frozen=True)
class Outcome:
    """An experiment's finished runs on one data set, by row."""

    name: str
    study: Path
    rows: Mapping[str, Sequence[Result]]
    scores: Sequence[str]
    numbers: Scores

    def file(self, *words: str, suffix: str = ".png") -> Path:
        """Gives a path in the study, named for the experiment and these words."""
        stem = re.sub("[^a-z0-9]+", "-", " ".join([self.name, *words]).lower()).strip("-")
        return self.study / (stem + suffix)

    def first_runs(self) -> Iterator[tuple[str, Run]]:
        """Yields each row's name, and its first run."""
        for name, results in self.rows.items():
            yield name, results[0].job.folder(self.study).load()

    def saved(self, content: bytes) -> Path:
        """Writes the experiment's PNG, and gives its path."""
        write_bytes(self.file(), content)
        return self.file()

    def saved_sheet(self, run: Run, sheet: editing.Sheet, *words: str) -> Path:
        """Writes the sheet as suits the run's kind of data, and gives its path."""
        save_sheet(sheet, path := self.file(*words, suffix=SUFFIXES[run.modality.renders][0]))
        return path


Figure = Callable[[Outcome], Iterator[Path]]


def _as_scored(run: Run, rows: np.ndarray) -> EncodedSamples:
    """Encodes held-out rows, with test-time evidence where the method was told to use it."""
    data = run.held_out
    encoded = EncodedSamples.of(run, run.inputs(data), rows)
    if data.labels is None:
        return encoded
    labels = torch.from_numpy(data.labels.numbers[rows])
    return encoded._replace(posterior=run.config.method.as_scored(encoded.posterior, labels))


def swaps(outcome: Outcome) -> Iterator[Path]:
    """Draws a grid of swaps and both kinds of interpolation for each model."""
    for name, run in outcome.first_runs():
        shown = varied_rows(run.held_out, _SHOWN)
        batch = np.r_[shown, at_most(run.held_out.rows, run.config.training.batch_size)]
        encoded = _as_scored(run, batch).rows(places := np.arange(len(shown)))
        yield outcome.saved_sheet(run, editing.swaps(run, encoded, encoded), name)
        for along in editing.PARTS:
            sheet = editing.interpolations(run, encoded, encoded.rows(np.roll(places, 3)), along)
            yield outcome.saved_sheet(run, sheet, name, "along", along)


def text_paths(outcome: Outcome) -> Iterator[Path]:
    """Interpolates texts from the first class to the last, such as from one star to five."""
    for _, run in outcome.first_runs():
        assert run.held_out.labels is not None
        numbers = run.held_out.labels.numbers
        ends = [np.flatnonzero(numbers == number)[:4] for number in (numbers.min(), numbers.max())]
        start, end = (_as_scored(run, rows[: min(map(len, ends))]) for rows in ends)
        for along in editing.PARTS:
            sheet = editing.interpolations(run, start, end, along, 7)
            yield outcome.saved_sheet(run, sheet, "along", along)


def traversals(outcome: Outcome) -> Iterator[Path]:
    """Draws a sweep of each dimension for each model."""
    for name, run in outcome.first_runs():
        yield outcome.saved_sheet(run, editing.held_out_traversals(run)[0], name)


def maps(outcome: Outcome) -> Iterator[Path]:
    """Draws t-SNE maps of each model's content and style."""
    panels = []
    for name, run in outcome.first_runs():
        rows = at_most(run.held_out.rows, MAPPED_SAMPLES)
        parts = _as_scored(run, rows).posterior.split(editing.content_size(run))
        panels.append((name, [code_map(part.mean.numpy()) for part in parts]))
    columns = {"class": run.held_out.labels, "style": run.held_out.styles}
    shown = {title: column[rows] for title, column in columns.items() if column}
    yield outcome.saved(study_charts.code_maps(panels, shown))


def boxes(outcome: Outcome) -> Iterator[Path]:
    """Draws each score over the runs, beside the paper's number."""
    named = ((name, result) for name, results in outcome.rows.items() for result in results)
    if panels := tables.panels_of(named, outcome.scores):
        title = "A dot for each run" + "; a star for the paper's number" * bool(outcome.numbers)
        yield outcome.saved(study_charts.box_plots(panels, title, marks=outcome.numbers))


def relative_boxes(outcome: Outcome) -> Iterator[Path]:
    """Draws each score as a multiple of the plain classifier's."""
    ratios = tables.relative([r for results in outcome.rows.values() for r in results])
    if panels := tables.panels_of(((r.job.method, r) for r in ratios), outcome.scores):
        title = "As a multiple of plain on the same split"
        yield outcome.saved(study_charts.box_plots(panels, title, 1.0))


def trade_off(outcome: Outcome) -> Iterator[Path]:
    """Draws gMIG against ELBO, with a curve over beta for each model."""
    ours, theirs = defaultdict(list), defaultdict(list)
    for name, results in outcome.rows.items():
        curve = name.partition(";")[0]
        if runs := [(r.scores["elbo"], r.scores["gmig"]) for r in results if "gmig" in r.scores]:
            ours[curve].append(np.array(runs))
        if name in outcome.numbers:
            theirs[curve].append((outcome.numbers[name]["elbo"], outcome.numbers[name]["gmig"]))
    yield outcome.saved(study_charts.trade_off(ours, theirs))
