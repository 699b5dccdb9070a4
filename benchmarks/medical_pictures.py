"""Classifying pictures from other laboratories and scanners, and what each part adds.

python benchmarks/medical_pictures.py DATA_FOLDER OUT_FOLDER --tests barcelona --variants default

Each result is kept in OUT_FOLDER, so the command carries on after a stop, and several copies of it
share the work. It ends by printing all results there.
"""

import argparse
import json
import time
import warnings
from dataclasses import replace
from itertools import product
from pathlib import Path

import filelock
import numpy as np
import pandas

from unbraid.core.process import tune_process
from unbraid.data.dataset import Categories, Dataset, Part
from unbraid.metrics.classification import recalls
from unbraid.planning.photographs import AUTO, BACKBONE
from unbraid.runs.adapting import adapt
from unbraid.runs.fitting import fit, plan_for
from unbraid.runs.folder import RunFolder
from unbraid.runs.run import Run
from unbraid.sources.opening import open_data
from unbraid.studies import tables
from unbraid.studies.protocols import with_styles, withhold

_RESNET = {"network.kind": "resnet"}
VARIANTS = {
    "default": {"data.backbone": AUTO},
    "frozen": {"data.backbone": BACKBONE, "training.steps": 1},  # its classifier needs no step
    "plain": _RESNET | {"method.name": "plain"},
    "cross-entropy": _RESNET | {"method.alpha": 0, "method.switching": 0},
    "snn": _RESNET | {"method.switching": 0},
    "resnet": _RESNET,
}
_SOURCES = ("barcelona", "bccd", "cellavision")
_OBJECTS = {"pacs": "pacs/pacs160.zip", "office": "pictures/office_caltech.zip"}
TESTS = ("barcelona", *(f"without-{name}" for name in _SOURCES), "mitoses", "confounded", *_OBJECTS)
# The scanners that show only one class in the confounded training. The fifth shows both.
_ONLY = {
    "atypical": ("tupac_01_23", "midog_hamamatsu_xr"),
    "normal": ("tupac_24_73", "midog_hamamatsu_s360"),
}


def mitoses(folder: Path) -> Dataset:
    """AMi-Br with its slides and its benchmark's split."""
    found = open_data(folder / "pictures/mitoses.zip")
    index = pandas.read_csv(folder / "pictures/mitoses_index.csv.gz", index_col="path")
    index = index.loc[list(found.samples.names)]
    parts = np.where(index["split"] == "train", Part.TRAIN, Part.TEST)
    return replace(found, subjects=Categories.of(index["slide"].tolist()), parts=parts)


def arranged(folder: Path, test: str, seed: int) -> tuple[Dataset, dict[str, Dataset]]:
    """The data to train on, with its test part, and the sets to score by their names."""
    if test in _OBJECTS:
        found = withhold(with_styles(open_data(folder / _OBJECTS[test])), 2, seed)
        data = found.dataset
        unseen = ~found.seen[data.labels.numbers, data.styles.numbers]
        return data, {"unseen": data.without(~unseen | (data.parts != Part.TEST))}
    if test == "mitoses":
        data, external = mitoses(folder), open_data(folder / "pictures/mitoses_external.zip")
        return data, {"test": data.without(data.parts != Part.TEST), "external": external}
    if test == "confounded":
        data = mitoses(folder)
        y, sites = data.labels.spelled(), data.styles.spelled()
        unseen = np.any([np.isin(sites, only) & (y != name) for name, only in _ONLY.items()], 0)
        data = data.without(unseen != (data.parts == Part.TEST))
        return data, {"unseen": data.without(~unseen)}
    data = open_data(folder / "pictures/blood.zip")
    sites, left_out = data.styles.spelled(), test.removeprefix("without-")
    tested = _SOURCES[1:] if test == "barcelona" else (left_out,)
    data = replace(data, parts=np.where(np.isin(sites, tested), Part.TEST, Part.TRAIN))
    return data, {name: data.without(sites != name) for name in tested}


def score(run: Run, data: Dataset) -> float:
    """The balanced accuracy."""
    y = data.labels.matched_to(run.data.classes).numbers[data.rows]
    return float(recalls(run.predict_proba(data).argmax(1), y).mean())


def adapted(run: Run, data: Dataset, name: str) -> dict[str, float]:
    """The scores after adapting to the whole site, and to a site with half of the classes."""
    half = data.without(data.labels.numbers >= max(1, len(run.data.classes) // 2))
    gain = score(adapt(run, half), half) - score(run, half)
    return {f"{name}, adapted": score(adapt(run, data), data), f"{name}, gain on half": gain}


def measured(folder: Path, out: Path, test: str, variant: str, seed: int) -> dict:
    """Trains with the sites named, wherever there are several, and without the drawing stage."""
    data, scored = arranged(folder, test, seed)
    data = replace(data, has_sites=test != "barcelona")
    settings = VARIANTS[variant] | {"seed": seed, "training.threads": 1, "drawing.steps": 0}
    began = time.process_time()
    run = fit(plan_for(data, settings))
    result = {"seconds": time.process_time() - began, "trains": float(run.modality.on_pixels)}
    (kept := RunFolder(out)).begin(run.config, run.data)
    kept.finish(run)
    return result | {name: score(run, one) for name, one in scored.items()}


def after_adapting(folder: Path, out: Path, test: str, variant: str, seed: int) -> dict:
    """Adapts a run that `measured` has kept."""
    run, scored = RunFolder(out).load(), arranged(folder, test, seed)[1]
    return {k: v for name, one in scored.items() for k, v in adapted(run, one, name).items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    for name, known in (("tests", TESTS), ("variants", VARIANTS)):
        parser.add_argument(f"--{name}", nargs="*", choices=known, default=list(known))
    parser.add_argument("--seeds", nargs="*", type=int, default=[0, 1, 2])
    parser.add_argument("--adapt", action="store_true", help="adapt the runs that are there")
    asked = parser.parse_args()
    asked.out.mkdir(parents=True, exist_ok=True)
    tune_process()
    warnings.simplefilter("ignore")
    for seed, test, variant in product(asked.seeds, asked.tests, asked.variants):
        kept = asked.out / f"{test}_{variant}_{seed}"
        file = kept.with_name(f"{kept.name}{'_adapted' * asked.adapt}.json")
        work = after_adapting if asked.adapt else measured
        try:
            with filelock.FileLock(file.with_suffix(".lock"), timeout=0):
                if not file.exists():
                    result = work(asked.data, kept, test, variant, seed)
                    file.write_text(json.dumps({"test name": test, "variant": variant} | result))
        except filelock.Timeout:
            continue
    results = pandas.DataFrame(json.loads(file.read_text()) for file in asked.out.glob("*.json"))
    scores = results.melt(["test name", "variant"], var_name="measure").dropna()
    each = scores.groupby(["test name", "variant", "measure"])["value"]
    print(each.agg(lambda values: f"{tables.spread(values.tolist())} ({len(values)})").to_string())


if __name__ == "__main__":
    main()
