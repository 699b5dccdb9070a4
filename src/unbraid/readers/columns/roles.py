"""The columns that are no inputs, such as the label, site, subject, covariates and split."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from unbraid.core.errors import UnbraidError, some_of, warn
from unbraid.data.clips import with_sequences
from unbraid.data.dataset import ONE_MODEL_EACH, Categories, Dataset
from unbraid.data.table import InputSpec, Table
from unbraid.data.targets import with_targets
from unbraid.readers.columns.covariates import places_in, targets_in, values_in
from unbraid.readers.columns.spellings import as_meant
from unbraid.readers.columns.split_columns import find_split, parts_in, with_parts
from unbraid.readers.read_options import JOINED, ReadOptions

LABEL_NAMES = ("label", "class", "y", "target")
_USUAL_NAMES = {"label": LABEL_NAMES, "style": ("style",)}


def named_in(options: ReadOptions) -> list[str]:
    """Lists the columns to which the user gives a role."""
    split = None if options.split == "none" else (options.split or "").partition("=")[0]
    names = [options.label, options.target, options.style, options.subject, options.id, split]
    return single_names(
        [*names, options.sequence, options.order, *options.sites, *options.covariates]
    )


def remembered_by(expected: InputSpec | None) -> list[str]:
    """Lists the columns to which the run gave a role that new data needs."""
    roles = expected.columns.items() if expected else ()
    unneeded = "subject", "sequence", "split", "input", "layer"
    return single_names(name for role, name in roles if role not in unneeded)


def single_names(names: Iterable[str | None]) -> list[str]:
    """Lists each column once, where some of `names` are several with `JOINED` between them."""
    return list(dict.fromkeys(part for name in names if name for part in name.split(JOINED)))


def find_roles(table: Table, options: ReadOptions, expected: InputSpec | None) -> dict[str, str]:
    """Finds the column of each role: as the user says, as in training, or by its usual name."""
    trained = expected.columns if expected else {}
    first = "target" if options.target or "target" in trained else "label"
    asked = {
        first: options.target or options.label,
        "style": JOINED.join(options.sites) or options.style,
        "subject": options.subject,
        "sequence": options.sequence,
        "order": options.order,
        "covariates": JOINED.join(options.covariates),
        "id": options.id,
    }
    _refuse_lists(table, [options.label] if options.label and not table.find(options.label) else [])
    roles = {}
    for role, names in asked.items():
        if names:
            roles[role] = JOINED.join(dict.fromkeys(map(table.named, _parts(table, names))))
        elif role in trained:
            found = [table.find(name) or "" for name in _parts(table, trained[role])]
            roles |= {role: JOINED.join(found)} if all(found) else {}
    if table.row_names and not options.id and (options.sample_sheet or "id" not in roles):
        roles["id"] = table.row_names
    for role in (role for role in (first, "style") if role not in roles and role not in trained):
        roles |= _by_usual_name(table, role, roles.get("covariates", "").split(JOINED), expected)
    if "label" not in roles and not (expected or options.target):
        _refuse_lists(table, LABEL_NAMES)
    covariates = (("covariate", name) for name in roles.get("covariates", "").split(JOINED))
    for role, name in [(first, roles.get(first)), *covariates]:
        if options.sites and name in roles["style"].split(JOINED):
            raise UnbraidError(f"The {role} {name!r} cannot be a site too. Name another.")
    if not options.style and roles.get("style") == roles.get("label"):
        roles.pop("style", None)
    roles = {role: roles[role] for role in asked if role in roles}
    taken = [*single_names(roles.values()), *options.inputs]
    split = None if expected else find_split(table, options.split, taken)
    return roles | ({"split": split} if split else {})


def _refuse_lists(table: Table, labels: Iterable[str]) -> None:
    """Refuses a label of lists, whose entries have become columns and would pass for features."""
    for name in labels:
        if not table.is_matrix and table.find(f"{name}.0") and table.find(f"{name}.1"):
            raise UnbraidError(f"The column {name!r} holds lists. {ONE_MODEL_EACH}")


def _parts(table: Table, name: str) -> list[str]:
    """Splits joined names, unless they are one heading with a line break of its own."""
    return [name] if table.find(name) else name.split(JOINED)


def _by_usual_name(
    table: Table, role: str, covariates: list[str], expected: InputSpec | None
) -> dict[str, str]:
    features = {name.casefold() for name in expected.features} if expected else set()
    found = (table.find(name) for name in _USUAL_NAMES.get(role, ()) if name not in features)
    usual = [name for name in found if name in table.described and name and name not in covariates]
    usual = [name for name in usual if name.casefold() != "y" or not _has_coordinates(table)]
    if len(usual) > 1 and not expected:
        warn(
            f"Any of {some_of(usual)} may be the {role}, and {usual[0]!r} is taken. Choose with "
            f"--{role}."
        )
    return {role: usual[0]} if usual else {}


def _has_coordinates(table: Table) -> bool:
    names = [table.find(axis) for axis in "xy"]
    return all(n and (table.numbers.read(n, table.columns[n]) % 1 > 0).any() for n in names)


def told(roles: dict[str, str], options: ReadOptions) -> str:
    """Puts the roles in words, such as "the label in 'diagnosis', the site in 'clinic'"."""
    called = {role: "site" if role == "style" and options.sites else role for role in roles}
    return ", ".join(
        f"the {called[r]} in {some_of(name.split(JOINED))}" for r, name in roles.items()
    )


def _by(places: np.ndarray) -> np.ndarray:
    if count := np.isnan(places).sum():
        raise UnbraidError(f"{count:,} samples lack their place in the sequence. Fill those in.")
    if not np.ptp(places):
        raise UnbraidError("The order is the same in every row. Name another column, or none.")
    return np.argsort(places, kind="stable")


def with_roles(
    dataset: Dataset,
    table: Table,
    roles: dict[str, str],
    options: ReadOptions,
    expected: InputSpec | None,
    order: np.ndarray | None = None,
) -> Dataset:
    """Adds to the data set what the column of each role holds. Sequences run in this `order`."""

    def column(role: str, otherwise: Categories | None) -> Categories | None:
        if role not in roles:
            return otherwise
        names = _parts(table, roles[role])
        return Categories.combined(
            [
                as_meant(table.words(name), f"the column {name!r}", options, expected)
                for name in names
            ]
        )

    labels, styles = column("label", dataset.labels), column("style", dataset.styles)
    dataset = replace(dataset, labels=labels, styles=styles, subjects=column("subject", None))
    if styles and not expected and (options.sites or options.style):
        styles.require_repeats(f"The column {some_of(roles['style'].split(JOINED))}")
    layer = {"layer": table.layer} if table.layer else {}
    dataset = replace(dataset, columns=roles | layer, has_sites=bool(options.sites))
    if "id" in roles:
        parts = zip(*map(table.words, _parts(table, roles["id"])), strict=True)
        dataset = replace(dataset, ids=list(map(" / ".join, parts)))
    if "split" in roles:
        dataset = with_parts(
            dataset, parts_in(table, roles["split"], options.split), roles["split"]
        )
    places = places_in(table, roles["order"]) if "order" in roles else None
    if options.sequence and (sequences := column("sequence", None)):
        dataset = with_sequences(dataset, sequences, order if places is None else _by(places))
    elif "sequence" not in roles:
        dataset = replace(dataset, order=places)
    if "covariates" in roles:
        trained = expected.columns.get("covariates") if expected else None
        names = (trained or roles["covariates"]).split(JOINED)
        covariates = {name: values_in(table, table.named(name)) for name in names}
        dataset = replace(dataset, covariates=covariates)
    if "target" not in roles:
        return dataset
    targets = targets_in(table, roles["target"], strict=bool(options.target))
    return replace(dataset, targets=targets) if expected else with_targets(dataset, targets)
