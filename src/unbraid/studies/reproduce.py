"""Running one of the papers' experiments, and setting its numbers beside the paper's."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from unbraid.core.errors import UnbraidError, log, suggestion
from unbraid.core.files import write_text
from unbraid.data.dataset import Dataset
from unbraid.modalities.registry import modality_for
from unbraid.planning.photographs import with_photograph_network
from unbraid.planning.preparing import make_plan
from unbraid.readers.read_options import ReadOptions
from unbraid.sources.opening import open_data
from unbraid.studies import tables
from unbraid.studies.compare import Workers, compare
from unbraid.studies.experiments import EXPERIMENTS, Experiment
from unbraid.studies.jobs import Result
from unbraid.studies.paper_figures import Outcome
from unbraid.studies.planning import Comparison

# The default size needs no download of dSprites, and no hour of BART.
_STAND_INS = {"dsprites": "sprites"}
_TEXTS_A_CLASS = 600


@dataclass(frozen=True)
class Request:
    """A user's request for an experiment. All but the name may be left to the experiment."""

    name: str
    settings: Mapping[str, Any]
    data: str | None = None
    read_options: ReadOptions = ReadOptions()
    repeats: int | None = None
    seen_styles: tuple[int, ...] = ()
    redo: tuple[str, ...] = ()


class Reproduced(NamedTuple):
    """One data set's table as Markdown, the files written, and how many runs failed."""

    page: str
    files: list[Path]
    failed: int


def planned(request: Request) -> tuple[Experiment, Sequence[str]]:
    """Gives the experiment, and the data sets that it runs on."""
    if request.name not in EXPERIMENTS:
        hint = suggestion(request.name, EXPERIMENTS)
        raise UnbraidError(f"There is no experiment {request.name!r}. {hint}")
    experiment, paper = EXPERIMENTS[request.name], request.settings.get("preset") == "paper"
    if request.seen_styles and not experiment.unseen:
        raise UnbraidError(f"{request.name} withholds no styles. Leave --seen-styles out.")
    usual = experiment.data if paper else [_STAND_INS.get(experiment.data[0], experiment.data[0])]
    if paper and not request.data and len(usual) > 1:
        log.info(f"The paper's protocol runs on {', '.join(usual)} in turn. --data picks one")
    return experiment, [request.data] if request.data else usual


def reproduce(request: Request, out: Path, workers: Workers) -> Iterator[Reproduced]:
    """Runs an experiment. Each data set has a shared study in `out`, so no run is made twice."""
    (experiment, sets), paper = planned(request), request.settings.get("preset") == "paper"
    for data in sets:
        variants = _variants(experiment, request, paper)
        study = out / (re.sub(r"[^\w-]", "_", Path(data).name.partition(".")[0]) or "data")
        dataset = open_data(data, request.read_options)
        further = _for_photographs(experiment, request, dataset)
        # In a study of their own, since neither their settings nor their ELBO match the others'.
        for rows, folder in ((variants, study), (further, study / "photographs")):
            if rows:
                others = {*variants.values(), *further.values()} - {*rows.values()}
                theirs = {name for method in others for name in (method, method.partition(":")[0])}
                own = replace(request, redo=tuple(n for n in request.redo if n not in theirs))
                comparison = _comparison(experiment, own, data, dataset, [*rows.values()], paper)
                results = compare(comparison, folder, workers, tell_cost=paper)
                yield _written(request.name, data, folder, rows, results, paper)


def _written(
    name: str,
    data: str,
    study: Path,
    variants: Mapping[str, str],
    results: list[Result],
    paper: bool,
) -> Reproduced:
    experiment = EXPERIMENTS[name]
    rows = {
        row: done
        for row, method in variants.items()
        if (done := [r for r in results if r.job.method == method and not r.error])
    }
    original = {ours: theirs for theirs, ours in _STAND_INS.items()}.get(data, data)
    outcome = Outcome(name, study, rows, experiment.scores, experiment.numbers.get(original, {}))
    page = _page(experiment, outcome, data, paper, results)
    write_text(written := outcome.file(suffix=".md"), page)
    figures = [file for draw in experiment.figures for file in draw(outcome)] if rows else []
    return Reproduced(page, [written, *figures], sum(bool(result.error) for result in results))


def _variants(experiment: Experiment, request: Request, paper: bool) -> dict[str, str]:
    sizing = {} if paper else experiment.fast
    added = "".join(f":{key}={sizing[key]}" for key in sizing if key not in request.settings)
    return {name: method + added for name, method in experiment.variants(paper).items()}


def _for_photographs(experiment: Experiment, request: Request, dataset: Dataset) -> dict[str, str]:
    """Gives the further rows, where `train --backbone none` would draw these pictures so."""
    settings = {"data.backbone": "none", **request.settings}
    if not experiment.for_photographs:
        return {}
    if (drawn := with_photograph_network(dataset, settings)) == settings:
        return {}
    from unbraid.codes.fitting import with_possible_drawing  # and with it PyTorch

    # A study leaves the drawing out, unless it is asked for.
    steps = with_possible_drawing(make_plan(dataset, drawn)).config.drawing.steps
    return {
        row: f"{method}:drawing.steps={steps}" for row, method in experiment.for_photographs.items()
    }


def _comparison(
    experiment: Experiment,
    request: Request,
    data: str,
    dataset: Dataset,
    methods: list[str],
    paper: bool,
) -> Comparison:
    repeats = request.repeats or experiment.repeats[paper]
    few = _TEXTS_A_CLASS if modality_for(dataset.samples).pretrained and not paper else None
    whole = Comparison(data, request.read_options, methods, request.settings, redo=request.redo)
    if not experiment.unseen:
        return replace(whole, max_per_class=few, seeds=repeats)
    styles = len(dataset.styles[dataset.rows].present) if dataset.styles else 0
    ks = request.seen_styles or range(1, max(2, styles))
    return replace(whole, max_per_class=few, seen_styles=ks, splits=repeats)


def _page(
    experiment: Experiment, outcome: Outcome, data: str, paper: bool, results: list[Result]
) -> str:
    cells = defaultdict(list)
    for name, runs in outcome.rows.items():
        for result in runs:
            cells[result.job.seen_styles, name].append(result.scores)
    titles = [score.replace("_", " ") for score in outcome.scores]
    rows = [["k"] * experiment.unseen + ["model", "runs", *titles]]
    for (k, name), scored in sorted(cells.items(), key=lambda cell: cell[0][0] or 0):
        theirs = outcome.numbers.get(name, {})
        figures = [
            tables.spread([scores[key] for scores in scored if key in scores])
            + (f" ({tables.spread([theirs[key]])})" if key in theirs else "")
            for key in outcome.scores
        ]
        rows.append([str(k)] * experiment.unseen + [name, str(len(scored)), *figures])
    recipe = "the paper's recipe" if paper else "our fast recipe, not the paper's"
    key = "Mean ± standard deviation over runs"
    key += ", with the paper's number in brackets" if outcome.numbers else ""
    parts = [
        f"# {experiment.source}",
        f"The paper finds: {experiment.claim}",
        f"On {tables.as_text(Path(data).name)}, with {recipe}. {key}.",
        tables.as_markdown(rows),
        *tables.remarks(results),
    ]
    return "\n\n".join(parts) + "\n"
