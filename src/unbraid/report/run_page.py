"""The report of a run."""

from typing import TYPE_CHECKING, Any

import numpy as np

from unbraid.core.channels import colours_of
from unbraid.core.errors import log, warn
from unbraid.core.files import write_json, write_text
from unbraid.core.supervision import Needs
from unbraid.core.threads import cpu_setup
from unbraid.figures import charts
from unbraid.report import wording
from unbraid.report.adapting_words import adaptation_lines
from unbraid.report.classifier_page import classifier_section
from unbraid.report.findings import audit_lines, forecast_lines, next_steps
from unbraid.report.pages import embedded, render
from unbraid.runs.folder import RunFolder
from unbraid.runs.locking import claimed
from unbraid.runs.run import Run
from unbraid.scoring.attribution import leading_parts
from unbraid.scoring.audit import audit_run
from unbraid.scoring.diagnosis import diagnosis, pair_fault
from unbraid.scoring.evaluation import evaluate
from unbraid.scoring.scores import Evaluation

if TYPE_CHECKING:
    from unbraid.report.explorer import Explorer

_PER_FACTOR = ("mig", "sap", "sap_continuous", "irs", "factor_vae", "beta_vae", "dci")

# The starts of the settings that act on a run without a network.
_OF_LINEAR = (
    "method.",
    "seed",
    "data.held_out",
    "data.max_train",
    "data.kinds",
    "classifier.select",
    "classifier.gaps",
)


def write_report(run: Run, folder: RunFolder, samples: bool = True) -> Evaluation:
    """Scores the held-out part, and writes the scores and the page into the run's folder."""
    log.info("Scoring, and writing the report")
    with cpu_setup(None):
        found = evaluate(run)
        learns_pairs = run.config.method.needs is Needs.PAIRS
        fault = diagnosis(found) or (pair_fault(found) if learns_pairs else None)
        write_json(folder.metrics, found.scores)
        shown = None
        if run.networks:
            from unbraid.report.explorer import explorer  # and with it PyTorch

            shown = explorer(run, found, samples)
        write_text(folder.report, _page(run, found, fault, shown, samples))
    if fault:
        warn(fault)
    elif shown and (swaps := wording.swaps(shown.check))["fail"]:
        warn(f"{swaps['lines'][0]} Look at those in the report before you rely on any drawing.")
    if price := wording.price_of_guarding(run, found):
        warn(price)
    for line in [] if run.data.adapted else forecast_lines(run):  # it is of the old sites
        log.info(line)
    return found


def write_run(run: Run, folder: RunFolder, overwrite: bool, remedy: str) -> None:
    """Saves a run that was made in memory, with its scores and its report."""
    run.require_whole()
    with claimed(folder, overwrite=overwrite, remedy=remedy) as target:
        target.begin(run.config, run.data)
        target.finish(run)
        write_report(run, target)


def _page(
    run: Run, found: Evaluation, fault: str | None, shown: "Explorer | None", samples: bool
) -> str:
    audit = audit_run(run, found.inputs or run.inputs(run.held_out))
    guesses, channels = found.training_guesses, run.data.format.picture_channels
    scores = [(*said, found.scores[k]) for k, said in wording.MEANINGS.items() if k in found.scores]
    curves = run.networks and embedded("svg+xml", charts.curves(run.networks.history))
    kept = ("",) if run.networks else _OF_LINEAR
    return render(
        "run.html",
        run=run,
        verdict=wording.verdict(run, found, fault),
        leakage="" if fault else wording.leakage(run, found),
        alarm=bool(fault),
        warnings=run.data.warnings,
        colours=[] if channels in (0, 1, 3) else colours_of(channels),
        scores=scores,
        missing=found.missing,
        classifier=classifier_section(run, found, samples),
        regressor=_regressor(run, found),
        adaptation=adaptation_lines(run),
        forecast=forecast_lines(run),
        steps=next_steps(audit, run) if audit else [],
        found=found.scores,
        like_training=None if guesses is None else (guesses == found.labels).mean(),
        audit=audit,
        lines=audit_lines(audit) if audit else [],
        samples=samples,
        explorer=shown,
        swaps=wording.swaps(shown.check if shown else None),
        factors=_factors(found),
        rates=found.pairs and found.pairs.rates,
        curves=curves,
        settings={k: v for k, v in run.config.dotted().items() if k.startswith(kept)},
    )


def _regressor(run: Run, found: Evaluation) -> dict[str, Any] | None:
    """Gives the errors at each site, a chart, and for a table the columns that it leans on."""
    if found.numbers is None or found.dataset.targets is None:
        return None
    rows, name = found.dataset.rows, run.data.columns.get("target", "the target")
    sites = found.dataset.styles and found.dataset.styles[rows]
    svg = charts.predicted_and_true(found.numbers, found.dataset.targets[rows], sites, name)
    parts = leading_parts(run) if run.data.format.parts else []
    return {"name": name, "sites": found.by_site, "chart": embedded("svg+xml", svg), "parts": parts}


def _factors(found: Evaluation) -> dict[str, Any] | None:
    details = found.factor_details
    if found.dataset.factors is None or not details:
        return None
    names, keys = found.dataset.factors.names, [key for key in _PER_FACTOR if key in details]
    rows = [
        (name, [None if np.isnan(value := details[key].per_factor[n]) else value for key in keys])
        for n, name in enumerate(names)
    ]
    chart = charts.information_map(details["mig"].matrix, names) if "mig" in details else None
    metrics = [wording.MEANINGS["dci_completeness" if key == "dci" else key][0] for key in keys]
    return {"map": chart and embedded("svg+xml", chart), "metrics": metrics, "rows": rows}
