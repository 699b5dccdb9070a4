"""What a release does, as plain data. Only this file knows the private names that show it.

To pin a release, run this file with that release installed:
python tests/release/observed.py tests/fixtures/COMMIT
"""

import inspect
import json
import sys
from dataclasses import fields, is_dataclass, replace
from enum import Enum
from pathlib import Path

import numpy as np
import pandas
import typer.main
from pydantic import BaseModel

import unbraid
from unbraid.cli import app
from unbraid.data.fingerprint import fingerprint
from unbraid.datasets.registry import BUILT_IN
from unbraid.methods.built_in import BUILT_IN_METHODS as METHODS
from unbraid.planning.config import RunConfig
from unbraid.planning.configuring import configure
from unbraid.planning.preparing import make_plan, split_data
from unbraid.readers.read_options import ReadOptions
from unbraid.runs.schema import to_saved
from unbraid.sources.in_memory import dataset_from
from unbraid.sources.opening import open_data
from unbraid.studies.experiments import EXPERIMENTS
from unbraid.studies.jobs import Job
from unbraid.studies.protocols import thinned, withhold

FIXTURES = Path(__file__).parents[1] / "fixtures"
MODELS = FIXTURES / "format-1" / "kinds"

# Arithmetic and no generator, so that the samples outlive any change in NumPy.
FACTORS = np.indices((2, 3, 8)).reshape(3, -1).T
Y, STYLE, ROWS = FACTORS[:, 0], FACTORS[:, 1], np.arange(len(FACTORS))
TEXTS = [f"My book {row % 40} is {('awful', 'great')[y]}." for row, y in enumerate(Y)]
TABLE = pandas.DataFrame(
    {
        "marker": 3 * Y + ROWS * 7 % 11 / 8,
        "weight": np.where(ROWS % 9, 60 + 10 * STYLE + ROWS * 5 % 13 / 4, np.nan),
        "blood": np.array(["A", "B", "O"])[ROWS % 3],
    }
)


def pictures(side):
    return ((ROWS[:, None] * 37 + np.arange(side**2) * 11) % 256).reshape(-1, side, side) / 255


def commands():
    """For each command, its arguments in order and its flags."""
    found = {}
    for name, command in typer.main.get_command(app).commands.items():
        found[name] = {"arguments": []}
        for part in command.params:
            facts = {"required": part.required, "repeats": part.multiple, "default": part.default}
            if part.param_type_name == "argument":
                found[name]["arguments"].append(facts)
            else:
                found[name] |= dict.fromkeys(part.opts, facts | {"switch": part.is_flag})
    return found


def _parameters(function):
    """Those that can be passed by position, in order, then the keywords."""
    parts = inspect.signature(function).parameters.values()
    shown = {p: p.name if p.default is p.empty else f"{p.name}={p.default!r}" for p in parts}
    return {
        "positional": [text for p, text in shown.items() if p.kind is not p.KEYWORD_ONLY],
        "keywords": [text for p, text in shown.items() if p.kind is p.KEYWORD_ONLY],
    }


def python_names():
    """Each name in an `__all__`, and the public members that its class gets from unbraid."""
    found = {}
    for module in (unbraid, unbraid.losses, unbraid.methods, unbraid.metrics):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            found[path] = _parameters(value) if inspect.isfunction(value) else {}
            if not inspect.isclass(value):
                continue
            if not issubclass(value, BaseModel | Enum | Exception):
                found[path] = _parameters(value)
            owners = [base for base in value.__mro__ if base.__module__.startswith("unbraid")]
            members = {key for base in owners for key in vars(base)}
            members |= {part.name for part in fields(value)} if is_dataclass(value) else set()
            for key in sorted(key for key in members if not key.startswith(("_", "model_"))):
                member = inspect.unwrap(getattr(value, key, None))
                is_method = inspect.isfunction(member) or inspect.ismethod(member)
                found[f"{path}.{key}"] = _parameters(member) if is_method else {}
    return found


def names():
    return {
        "methods": list(METHODS),
        "datasets": list(BUILT_IN),
        "experiments": list(EXPERIMENTS),
    }


def defaults():
    """The keys of --set, with the values that they have where no preset replaces them."""
    groups = {
        name: field.default.model_dump(mode="json")
        for name, field in RunConfig.model_fields.items()
        if isinstance(field.default, BaseModel)
    }
    return to_saved("settings", groups) | {
        name: method().model_dump(mode="json") for name, method in METHODS.items()
    }


def job_names():
    plain = {"method.name": "plain", "seed": 0}
    cases = {
        "bare": {},
        "label": {"read_options": ReadOptions(label="y")},
        "every column": {"read_options": ReadOptions("y", ("a", "b"), "site", ("person",))},
        "settings": {"settings": plain | {"data.max_train": "9", "data.max_tokens": 5}},
        "device": {"settings": plain | {"training.device": "cuda"}},
        "protocol": {"seen_styles": 2, "rare_share": 0.05, "split": 1},
        "thinned": {"max_per_class": 600},
        "odd name": {"settings": {"method.name": "My VAE", "seed": 3}},
    }
    usual = {"data": "a.csv", "read_options": ReadOptions(), "method": "plain", "settings": plain}
    return {name: Job(**usual | changes).name for name, changes in cases.items()}


def _datasets():
    x = pictures(12)
    labelled = dataset_from(x, Y, STYLE)
    return {
        "bare": dataset_from(x),
        "labels and styles": labelled,
        "some unlabelled": dataset_from(x, [None, None, *map(str, Y[2:])]),
        "factors": dataset_from(x, factors=FACTORS),
        "pairs": dataset_from(x[::2], pairs=(x[1::2], 1)),
        "own split": replace(labelled, parts=ROWS % 3),
        "vectors": dataset_from(x[:, 0], Y),
        "table": dataset_from(TABLE, Y),
        "texts": dataset_from(TEXTS + TEXTS[:9], [*Y, *Y[:9]]),
        "folder": open_data(FIXTURES / "cb680fb" / "pictures"),
        "withheld": withhold(labelled, 2, 1, 0.1).dataset,
        "thinned": thinned(labelled, 10),
    }


def fingerprints():
    return {name: fingerprint(dataset) for name, dataset in _datasets().items()}


def _split(dataset, seed, most):
    settings = {"seed": seed, "data.max_train": most, "method.name": "beta-vae"}
    return split_data(configure(dataset, settings))


def splits():
    """The training rows, then the held-out ones."""
    return {
        f"{name}, seed {seed}": [rows.tolist() for rows in _split(dataset, seed, most)]
        for name, dataset in _datasets().items()
        for seed, most in ((0, None), (1, 20))
    }


def table(path):
    """What training is given from a file."""
    plan = make_plan(open_data(path), {"data.held_out": 0})
    rows = pandas.DataFrame(plan.inputs.show(plan.dataset.rows)).astype(object)
    return {
        "fingerprint": plan.fingerprint,
        "labels": plan.dataset.labels.spelled().tolist(),
        "features": rows.where(rows.notna(), None).to_dict("list"),
    }


def _write(path, entries):
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
    with path.open("x") as file:
        file.write("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for observe in (commands, python_names, names, defaults, job_names, fingerprints, splits):
        _write(folder / f"{observe.__name__}.json", observe())
    _write(folder / "tables.json", {p.name: table(p) for p in sorted(folder.glob("tables/*"))})
