"""The columns of a table that are no inputs: the label or target, site, subject and covariates."""

from dataclasses import replace

from unbraid.core.errors import UnbraidError, some_of, warn
from unbraid.data.dataset import Categories, Dataset
from unbraid.data.table import InputSpec, Table
from unbraid.data.targets import with_targets
from unbraid.readers.covariates import targets_in, values_in
from unbraid.readers.read_options import ReadOptions

JOINED = "\n"  # between the names of several columns that share a role
_USUAL_NAMES = {"label": ("label", "class", "y", "target"), "style": ("style",)}


def find_roles(table: Table, options: ReadOptions, expected: InputSpec | None) -> dict[str, str]:
    """The column of each role: as the user says, as in training, or by its usual name."""
    roles: dict[str, str] = {}
    features = {name.casefold() for name in expected.features} if expected else set()
    first = ("label", options.label)
    if options.target or (expected and "target" in expected.columns):
        first = ("target", options.target)
    covariates = [table.named(name) for name in options.covariates]
    covariates = covariates or [table.find(name) or "" for name in _trained_covariates(expected)]
    for role, asked in (first, ("style", options.style)):
        usual = [name for name in _USUAL_NAMES.get(role, ()) if name not in features]
        usual = [name for name in usual if table.find(name) not in (None, *covariates)]
        if expected and role in expected.columns:
            usual = [expected.columns[role]]
        elif "y" in usual and _has_coordinates(table):
            usual.remove("y")
        if name := table.named(asked) if asked else table.find(*usual):
            roles[role] = name
        if len(usual) > 1 and not asked and not expected:
            warn(
                f"Any of {some_of(usual)} may be the {role}, and {name!r} is taken. Choose with "
                f"--{role}."
            )
    remembered = expected.columns.get("style", "").split(JOINED) if expected else []
    if options.sites:
        roles["style"] = JOINED.join(map(table.named, options.sites))
    elif len(remembered) > 1 and not options.style and all(map(table.find, remembered)):
        roles["style"] = JOINED.join(map(table.named, remembered))
    if options.subject:
        roles["subject"] = table.named(options.subject)
    if covariates and all(covariates):
        roles["covariates"] = JOINED.join(dict.fromkeys(covariates))
    for role, name in [(first[0], roles.get(first[0])), *(("covariate", n) for n in covariates)]:
        if options.sites and name in roles["style"].split(JOINED):
            raise UnbraidError(f"The {role} {name!r} cannot be a site too. Name another.")
    if not options.style and roles.get("style") == roles.get("label"):
        roles.pop("style", None)
    return roles


def _has_coordinates(table: Table) -> bool:
    names = [table.find(axis) for axis in "xy"]
    return all(n and (table.numbers.read(n, table.columns[n]) % 1 > 0).any() for n in names)


def with_roles(
    dataset: Dataset,
    table: Table,
    roles: dict[str, str],
    options: ReadOptions,
    expected: InputSpec | None,
) -> Dataset:
    """With what those columns hold."""
    labels, styles, subjects = (_column(table, roles.get(r)) for r in ("label", "style", "subject"))
    dataset = replace(dataset, labels=labels, styles=styles, subjects=subjects)
    if "covariates" in roles:
        names = _trained_covariates(expected) or roles["covariates"].split(JOINED)
        covariates = {name: values_in(table, table.named(name)) for name in names}
        dataset = replace(dataset, covariates=covariates)
    if "target" not in roles:
        return dataset
    targets = targets_in(table, roles["target"], strict=bool(options.target))
    return replace(dataset, targets=targets) if expected else with_targets(dataset, targets)


def _trained_covariates(expected: InputSpec | None) -> list[str]:
    names = expected.columns.get("covariates") if expected else None
    return names.split(JOINED) if names else []


def _column(table: Table, name: str | None) -> Categories | None:
    """`name` may join those of several columns."""
    if name is None:
        return None
    names = [name] if name in table.columns else name.split(JOINED)
    return Categories.combined([table.words(part) for part in names])
