"""A study's tables and plots."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from unbraid.core.files import write_bytes, write_csv, write_text
from unbraid.figures.study_charts import Panels, box_plots
from unbraid.studies.fairness import differences
from unbraid.studies.jobs import Job, Result

BASELINE = "plain"
_FILES = ("runs.csv", "summary.csv", "summary.md", "absolute.png", "relative.png")
OWN_NAMES = ("runs", "results", "validation.csv", "validation.html", *_FILES)
_CONDITIONS = ("method", "seen_styles", "rare_share")
Cells = dict[tuple[str, str], dict[str, list[float]]]  # (condition, method), score: values


def condition(job: Job) -> str:
    """Names a job's condition, such as "k=2, rare 1%". It is empty where nothing is withheld."""
    if job.seen_styles is None:
        return "" if job.left_out is None else f"without {job.left_out}"
    return f"k={job.seen_styles}" + (f", rare {job.rare_share * 100:g}%" if job.rare_share else "")


def describe(result: Result) -> str:
    """Says in one line which run this is, and its main score or its error."""
    job, outcome = result.job, f"failed. {result.error}"
    split = "" if job.split is None else f"split {job.split}"
    place = [job.method, condition(job), split, f"seed {job.settings['seed']}"]
    leads = ("unbraid", "unseen_accuracy", "accuracy", "mae", "mig", "reconstruction")
    if lead := next((key for key in leads if key in result.scores), None):
        outcome = f"{lead.replace('_', ' ')} {result.scores[lead]:.3f}"
    return f"{', '.join(filter(None, place))}: {outcome}"


def relative(results: Sequence[Result]) -> list[Result]:
    """Divides each score by the baseline's, with the same k, split and seed."""

    def match(job: Job) -> tuple[object, ...]:
        return condition(job), job.split, job.settings["seed"]

    base = {match(result.job): result.scores for result in results if result.job.method == BASELINE}
    return [
        Result(job=r.job, scores={k: v / theirs[k] for k, v in r.scores.items() if theirs.get(k)})
        for r in results
        if (theirs := base.get(match(r.job))) and r.job.method != BASELINE
    ]


def _cells(results: Sequence[Result]) -> Cells:
    cells: Cells = defaultdict(lambda: defaultdict(list))
    for result in results:
        for score, value in result.scores.items():
            cells[condition(result.job), result.job.method][score].append(value)
    return cells


def _score_names(results: Sequence[Result]) -> list[str]:
    names = dict.fromkeys(name for result in results for name in result.scores)
    return sorted(names, key=lambda name: name == "cpu_seconds")


def markdown(results: Sequence[Result]) -> str:
    """Gives the text of summary.md."""
    parts = ["Mean ± standard deviation over runs.\n\n" + _markdown_table(results)]
    if ratios := relative(results):
        title = f"As a multiple of `{BASELINE}` on the same split and seed."
        parts.append(f"{title}\n\n{_markdown_table(ratios)}")
    return "\n\n".join(parts + _what_differs(results) + remarks(results)) + "\n"


def _what_differs(results: Sequence[Result]) -> list[str]:
    if len({result.job.method for result in results if result.config}) < 2:
        return []
    lines = [
        f"- `{key}`: "
        + "; ".join(as_text(f"{value} for {', '.join(names)}") for value, names in values.items())
        for key, values in differences(results).items()
    ]
    if not lines:
        return ["Every method had the same network, reconstruction error and training settings."]
    return ["Beside their losses, the methods differed in these settings:\n\n" + "\n".join(lines)]


def remarks(results: Sequence[Result]) -> list[str]:
    """Gives paragraphs that list the warnings and the failed runs."""
    parts = []
    said = (f"- {as_text(r.job.method)}: {as_text(w)}" for r in results for w in r.warnings)
    if warnings := dict.fromkeys(said):
        parts.append("Warnings:\n\n" + "\n".join(warnings))
    if failed := [f"- {as_text(describe(result))}" for result in results if result.error]:
        parts.append("Failed, and left out:\n\n" + "\n".join(failed))
    return parts


def _markdown_table(results: Sequence[Result]) -> str:
    scores, cells = _score_names(results), _cells(results)
    start = 0 if any(name for name, _ in cells) else 1
    rows = [["styles seen", "method", "runs", *(score.replace("_", " ") for score in scores)]]
    for (name, method), values in cells.items():
        figures = (spread(values.get(score, [])) for score in scores)
        rows.append([name, as_text(method), str(max(map(len, values.values()))), *figures])
    return as_markdown([row[start:] for row in rows])


def as_markdown(rows: Sequence[Sequence[str]]) -> str:
    """Formats a Markdown table, whose first row is its header."""
    ruled = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    return "\n".join(f"| {' | '.join(row)} |" for row in ruled)


def as_text(text: str) -> str:
    """Puts a text on one line, and escapes whatever Markdown would act on."""
    marks = r"[\\`*<>\[\]|$&]|(?<![^\W_])_|_(?![^\W_])"  # within a word, _ marks nothing
    return re.sub(marks, r"\\\g<0>", " ".join(text.split()))


def spread(values: Sequence[float]) -> str:
    """Formats the mean, and for several values "±" their standard deviation."""
    if not values:
        return ""
    digits = 3 if abs(fmean(values)) < 10 else 1
    return " ± ".join(f"{moment:.{digits}f}" for moment in _moments(values) if moment is not None)


def run_table(results: Sequence[Result]) -> tuple[list[str], list[list[object]]]:
    """Gives the header and the rows of runs.csv."""
    scores = _score_names(results)
    rows: list[list[object]] = [
        [job.method, job.seen_styles, job.rare_share, job.split, job.settings["seed"]]
        + [*map(result.scores.get, scores), job.name, result.error]
        for result in results
        for job in [result.job]
    ]
    return [*_CONDITIONS, "split", "seed", *scores, "run", "error"], rows


def write_tables(results: Sequence[Result], study: Path) -> None:
    """Writes runs.csv, summary.csv and summary.md."""
    write_csv(study / "runs.csv", *run_table(results))
    ratios = _cells(relative(results))
    jobs = {(condition(result.job), result.job.method): result.job for result in results}
    rows = (
        [jobs[key].method, jobs[key].seen_styles, jobs[key].rare_share, score, len(values)]
        + [*_moments(values), *_moments(ratios[key][score])]
        for key, cell in _cells(results).items()
        for score, values in cell.items()
    )
    header = [*_CONDITIONS, "score", "runs", "mean", "std", "relative_mean", "relative_std"]
    write_csv(study / "summary.csv", header, rows)
    write_text(study / "summary.md", markdown(results))


def _moments(values: Sequence[float]) -> tuple[float | None, float | None]:
    return fmean(values) if values else None, stdev(values) if len(values) > 1 else None


def panels_of(named: Iterable[tuple[str, Result]], scores: Sequence[str]) -> Panels:
    """Groups the values of each score by their run's condition and the name of its box."""
    panels: dict[str, Any] = {score: defaultdict(list) for score in scores}
    for name, result in named:
        for score in result.scores.keys() & panels.keys():
            panels[score][condition(result.job), name].append(result.scores[score])
    return {score: boxes for score, boxes in panels.items() if boxes}


def write_plots(results: Sequence[Result], study: Path) -> None:
    """Writes absolute.png and relative.png, where there are runs to show."""
    as_multiple = f"As a multiple of {BASELINE} on the same split and seed"
    plots = {
        "absolute.png": (results, "A dot for each run", None),
        "relative.png": (relative(results), as_multiple, 1.0),
    }
    for name, (shown, title, level) in plots.items():
        if panels := panels_of(((r.job.method, r) for r in shown), _score_names(shown)):
            write_bytes(study / name, box_plots(panels, title, level))
        else:
            (study / name).unlink(missing_ok=True)
