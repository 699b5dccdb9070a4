"""What saved runs and studies call things. These names outlast any renaming in the code.

To rename a field, add a line to `_SAVED_NAMES`. To change what a file of a run means, append to
`MIGRATIONS`, which raises the format version, and add a run of the new version to the fixtures.
"""

from collections.abc import Callable, Mapping
from dataclasses import astuple
from typing import Any, cast

import numpy as np

from unbraid.groups.clustering import Mixture
from unbraid.groups.groups import Groups, StyleFeatures
from unbraid.groups.style_axes import StyleAxes
from unbraid.runs.migrations import to_version_2
from unbraid.runs.site_files import Arrays
from unbraid.splits.splits import Split

# Entry n takes a file's name and its content in version n + 1, and gives it in version n + 2.
# It must leave newer content alone: a resumed run's files are rewritten before its manifest.
MIGRATIONS: list[Callable[[str, Any], Any]] = [to_version_2]
STUDY_VERSION = 1

# The code's name, then the saved one.
_SETTINGS = {"data.max_train": "data.most_train", "data.max_tokens": "data.most_tokens"}
_SAVED_NAMES: dict[str, dict[str, str]] = {
    "settings": _SETTINGS,
    "data": {"format.style_start": "format.looks_from", "format.max_tokens": "format.most_tokens"},
    "job": {f"settings.{new}": f"settings.{old}" for new, old in _SETTINGS.items()}
    | {"max_per_class": "most_a_class", "read_options": "reading"},
}
_MIXTURE = ("centre", "axes", "log_weights", "means", "whiteners", "groups")


def run_version() -> int:
    """Gives the format version in which runs are written."""
    return 1 + len(MIGRATIONS)


def migrated(file: str, content: Any, version: int) -> Any:
    """Gives the content of a run's file, brought from its format version to today's."""
    for migrate in MIGRATIONS[version - 1 :]:
        content = migrate(file, content)
    return content


def to_saved(record: str, tree: Mapping[str, Any]) -> dict[str, Any]:
    """Renames a record of `_SAVED_NAMES`, nested or with dotted keys, to the saved names."""
    return _renamed(tree, _SAVED_NAMES[record])


def from_saved(record: str, tree: Mapping[str, Any]) -> dict[str, Any]:
    """Renames a saved record to the code's names. A name that is already the code's stays."""
    return _renamed(tree, {old: new for new, old in _SAVED_NAMES[record].items()})


def _renamed(tree: Mapping[str, Any], names: Mapping[str, str], at: str = "") -> dict[str, Any]:
    return {
        names.get(at + key, at + key).removeprefix(at): (
            _renamed(value, names, f"{at}{key}.") if isinstance(value, Mapping) else value
        )
        for key, value in tree.items()
    }


def pack_split(split: Split) -> Arrays:
    """Gives the members of split.npz."""
    return {"train": split.train, "held_out": split.held_out}


def unpack_split(saved: Arrays) -> Split:
    """Builds the split from the members of split.npz."""
    return Split(saved["train"], saved["held_out"])


def pack_groups(groups: Groups) -> Arrays:
    """Gives the members of groups.npz, but for the offsets."""
    saved = {"names": np.array(groups.names), "given": np.array(groups.from_styles)}
    saved |= {"counts": groups.counts} | cast(Any, groups.style_features)._asdict()
    return saved | dict(zip(_MIXTURE, astuple(groups.mixture), strict=True))


def unpack_groups(saved: Arrays) -> Groups:
    """Builds the groups from the members of groups.npz."""
    if "projection" in saved:
        features: StyleFeatures = StyleAxes(saved["projection"])
    else:
        from unbraid.groups.style_filters import StyleFilters  # and with it PyTorch

        features = StyleFilters(saved["weight"], saved["bias"])
    names, mixture = tuple(saved["names"].tolist()), Mixture(*(saved[name] for name in _MIXTURE))
    return Groups(names, bool(saved["given"]), saved["counts"], features, mixture)
