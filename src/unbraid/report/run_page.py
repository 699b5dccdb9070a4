"""The report of a run."""

from typing import Any

import numpy as np

from unbraid.core.errors import log, warn
from unbraid.core.files import write_json, write_text
from unbraid.core.seeds import at_most
from unbraid.evaluation import editing
from unbraid.evaluation.audit import audit_run
from unbraid.evaluation.scoring import Evaluation, evaluate
from unbraid.evaluation.showcase import MAPPED_SAMPLES, code_map, varied_rows
from unbraid.figures import charts
from unbraid.figures.grids import grid
from unbraid.report import wording
from unbraid.report.audit_page import audit_lines
from unbraid.report.pages import Plate, embedded, render
from unbraid.runs.folder import RunFolder
from unbraid.runs.run import Run
from unbraid.training.devices import cpu_setup

_SHOWN = 10
_IDLE_STYLE = 0.15  # of the variation that the content brings
_PER_FACTOR = ("mig", "sap", "sap_continuous", "irs", "factor_vae", "beta_vae", "dci")


def write_report(run: Run, folder: RunFolder, samples: bool = True) -> Evaluation:
    """Scores the held-out part, and writes the scores and the page into the run's folder."""
    log.info("Scoring, and writing the report")
    with cpu_setup(None):
        found = evaluate(run)
        write_json(folder.metrics, found.scores)
        write_text(folder.report, _page(run, found, samples))
    if wording.learned_nothing(found):
        warn(wording.NOTHING_LEARNED)
    return found


def _page(run: Run, found: Evaluation, samples: bool) -> str:
    audit = audit_run(run)
    return render(
        "run.html",
        run=run,
        verdict=wording.verdict(run, found),
        alarm=wording.learned_nothing(found),
        scores=[
            (*words, found.scores[key])
            for key, words in wording.MEANINGS.items()
            if key in found.scores
        ],
        missing=found.missing,
        classes=_per_class(run, found),
        like_training=_accuracy_like_training(run, found),
        accuracy=found.scores.get("accuracy"),
        audit=audit,
        lines=audit_lines(audit) if audit else [],
        samples=samples,
        pictures=_pictures(run, found) if samples and run.config.method.decodes else [],
        maps=_maps(run, found),
        factors=_factors(found),
        curves=embedded(charts.curves(run.history)),
    )


def _per_class(run: Run, found: Evaluation) -> list[tuple[str, int, float | None, float | None]]:
    """Name, samples scored, recall and precision."""
    if found.guesses is None or found.labels is None:
        return []
    right = found.guesses == found.labels
    rows = []
    for number, name in enumerate(run.data.classes):
        true, guessed = right[found.labels == number], right[found.guesses == number]
        recall, precision = (float(hits.mean()) if len(hits) else None for hits in (true, guessed))
        rows.append((name, len(true), recall, precision))
    return rows


def _accuracy_like_training(run: Run, found: Evaluation) -> float | None:
    if found.guesses is None:
        return None
    return float((run.predict_proba(found.dataset, "training").argmax(1) == found.labels).mean())


def _pictures(run: Run, found: Evaluation) -> list[Plate]:
    x = run.inputs(found.dataset).take(varied_rows(found, _SHOWN))
    code = run.encode(x).mean
    if run.config.method.content is None:
        dimensions, sweeps = editing.traversals(
            run, found.code[editing.typical_row(found.code)], found.code
        )
        moved = f"Each row moves one dimension over its range: {dimensions.tolist()} from the top."
        return [
            Plate("Traversals", moved, embedded(grid(sweeps))),
            Plate(
                "Reconstructions",
                "Real samples above their decoded codes.",
                embedded(grid(run.decode(code)[None], top=x)),
            ),
        ]
    swaps = editing.swap_grid(run, code, code)
    caption = "Each row keeps the content of its framed sample, and each column the style."
    if swaps.var(1, correction=0).mean() < _IDLE_STYLE * swaps.var(0, correction=0).mean():
        caption += (
            " The columns hardly differ, so the decoder makes little use of the style code."
            + " A lower method.switching, such as 5, can help."
            * hasattr(run.config.method, "switching")
        )
    plates = [Plate("Swaps", caption, embedded(grid(swaps, left=x, top=x)))]
    start = np.arange(0, len(x), 2)
    end = (start + 3) % len(x) if len(x) > 3 else (start + 1) % len(x)
    parts: tuple[tuple[editing.Along, str], ...] = (("content", "style"), ("style", "content"))
    for along, kept in parts:
        path = grid(
            editing.interpolations(run, code[start], code[end], along), left=x[start], right=x[end]
        )
        caption = f"The {along} moves from the left sample's to the right one's. The {kept} stays."
        plates.append(Plate(f"Interpolation along {along}", caption, embedded(path)))
    return plates


def _maps(run: Run, found: Evaluation) -> list[tuple[str, str]]:
    data, size = found.dataset, run.config.method.content
    if data.labels is None and (data.factors is not None or size is None):
        return []
    places = at_most(np.arange(len(found.code)), MAPPED_SAMPLES)
    code = found.code[places]
    parts = (
        {"Code": code}
        if size is None
        else {"Content code": code[:, :size], "Style code": code[:, size:]}
    )
    columns = {
        name: column[data.rows[places]]
        for name, column in (("class", data.labels), ("style", data.styles))
        if column
    }
    maps = []
    for part, values in parts.items():
        points = code_map(values)
        for name in columns or [""]:
            title = f"{part}, by {name}" if name else part
            maps.append((title, embedded(charts.scatter(points, columns.get(name), title))))
    return maps


def _factors(found: Evaluation) -> dict[str, Any] | None:
    details = found.factor_details
    if found.dataset.factors is None or not details:
        return None
    names, keys = found.dataset.factors.names, [key for key in _PER_FACTOR if key in details]
    rows = [
        (name, [None if np.isnan(value := details[key].per_factor[n]) else value for key in keys])
        for n, name in enumerate(names)
    ]
    return {
        "map": embedded(charts.information_map(details["mig"].matrix, names))
        if "mig" in details
        else None,
        "metrics": [
            wording.MEANINGS["dci_completeness" if key == "dci" else key][0] for key in keys
        ],
        "rows": rows,
    }
