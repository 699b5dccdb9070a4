"""The run folder. `docs/runs.md` describes its format, which every later release must open."""

import gzip
import json
import platform
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib.metadata import version
from operator import itemgetter
from pathlib import Path
from typing import Any

from unbraid._version import __version__
from unbraid.core.arrays import read_arrays, write_arrays
from unbraid.core.damage import Damaged
from unbraid.core.errors import UnbraidError, log, some_of, warn
from unbraid.core.files import damaged, remove_partial, write_json
from unbraid.core.settings import flatten
from unbraid.methods.registry import code_digest
from unbraid.planning.config import RunConfig, config_from
from unbraid.runs import schema, site_files
from unbraid.runs.held_out import arrays_of, unpack_held_out
from unbraid.runs.run import DataRecord, Run
from unbraid.sites.auditing.assessment import Assessment
from unbraid.sites.model import SiteModel

_FORMAT_NAME = "unbraid run"
_MAX_LISTED = 1000  # columns in data.json; more would take megabytes
_LIBRARIES = ("torch", "numpy", "scikit-learn")
_READERS: dict[str, Callable[[Path], Any]] = {
    ".json": lambda file: json.loads(file.read_bytes()),
    ".gz": lambda file: json.loads(gzip.decompress(file.read_bytes())),
    ".npz": read_arrays,
}


class RunFolder:
    """The paths of a run's files, and reading and writing them. The folder need not exist."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.manifest = self.path / "manifest.json"
        self.config = self.path / "config.json"
        self.data = self.path / "data.json"
        self.columns = self.path / "columns.json.gz"
        self.checkpoint = self.path / "checkpoint.safetensors"
        self.weights = self.path / "weights.safetensors"
        self.history = self.path / "history.json"
        self.split = self.path / "split.npz"
        self.held_out = self.path / "held_out.npz"
        self.groups = self.path / "groups.npz"
        self.drawing = self.path / "drawing.npz"
        self.training_hashes = self.path / "training_hashes.npz"
        self.scorer = self.path / "scorer.npz"
        self.linear = self.path / "linear.npz"
        self.out_of_fold = self.path / "out_of_fold.npz"
        self.effects = self.path / "cells.npz"
        self.rehearsal = self.path / "rehearsal.npz"
        self.predicted = self.path / "predicted.npz"
        self.harmonization = self.path / "harmonization.npz"
        self.adaptation = self.path / "adaptation.npz"
        self.assessment = self.path / "assessment.json"
        self.metrics = self.path / "metrics.json"
        self.report = self.path / "report.html"

    @property
    def own_files(self) -> list[Path]:
        """Lists the paths of the run's files, with the manifest first."""
        return [file for file in vars(self).values() if file != self.path]

    @property
    def replacement(self) -> "RunFolder":
        """Gives the folder in which a run that is to replace this one trains."""
        return RunFolder(self.path / ".replacement")

    @property
    def successor(self) -> "RunFolder":
        """Gives the folder of a complete replacement, until its files are copied into place."""
        return RunFolder(self.path / ".replacement-complete")

    @property
    def holds_run(self) -> bool:
        """Tells whether a run has been started here."""
        try:
            return bool(json.loads(self.manifest.read_bytes())["format"] == _FORMAT_NAME)
        except (OSError, ValueError, KeyError, TypeError):
            return False

    @property
    def method_code(self) -> str | None:
        """Gives the digest of an outside method's code, as it was when the run began."""
        return json.loads(self.manifest.read_bytes()).get("method_code") if self.holds_run else None

    @property
    def stage(self) -> str:
        """Gives the run's stage: "new", "starting", "training" or "finished"."""
        return str(self._read_manifest()["stage"]) if self.holds_run else "new"

    def require_writable(self, overwrite: bool, remedy: str) -> None:
        """Refuses a place where something of the user's could be lost."""
        if self.holds_run and not overwrite:
            raise UnbraidError(f"{self.path} already holds a run. {remedy}")
        in_the_way = [file.name for file in self.own_files if file.exists()]
        if in_the_way and not self.holds_run:
            raise UnbraidError(
                f"{self.path} holds {some_of(in_the_way)} but no readable run, so nothing in it is "
                "replaced. Choose another folder."
            )

    def begin(self, config: RunConfig, data: DataRecord) -> None:
        """Replaces any run that is here with the start of a new one."""
        self.write_manifest("starting")
        for file in self.own_files[1:]:
            file.unlink(missing_ok=True)
        write_json(self.config, schema.to_saved("settings", config.tree()))
        self._write_data(data)
        self.write_manifest("training", code_digest(type(config.method)))

    def finish(self, run: Run) -> None:
        """Writes the trained run, and only then marks the folder as finished."""
        # Again, since a later release may have resumed the run and read its data more exactly.
        drawing = {"drawing": run.config.drawing.model_dump()}  # it may change on resuming
        write_json(self.config, self._content(self.config) | drawing)
        self._write_data(run.data)
        if run.networks:
            from unbraid.runs.network_files import write_networks  # and with it PyTorch

            write_networks(self, run.networks)
        if run.linear:
            write_arrays(self.linear, site_files.pack_linear(run.linear))
        if run.out_of_fold:
            write_arrays(self.out_of_fold, arrays_of(run.out_of_fold))
        write_arrays(self.split, schema.pack_split(run.split))
        write_arrays(self.held_out, arrays_of(run.held_out))
        if (sites := run.sites).groups is not None and sites.offsets is not None:
            write_arrays(self.groups, schema.pack_groups(sites.groups) | {"offsets": sites.offsets})
        if run.training_hashes is not None:
            write_arrays(self.training_hashes, {"hashes": run.training_hashes})
        for name, (pack, _) in site_files.SITE_MODELS.items():
            if part := getattr(sites, name):
                write_arrays(getattr(self, name), pack(part))
        if sites.assessment:
            write_json(self.assessment, sites.assessment.model_dump())
        self.write_manifest("finished", self.method_code)
        self.remove_scratch()

    def _write_data(self, data: DataRecord) -> None:
        saved = schema.to_saved("data", data.model_dump(mode="json"))
        if len(data.format.features) > _MAX_LISTED:
            write_json(self.columns, saved.pop("format"))
        write_json(self.data, saved)

    def remove_scratch(self) -> None:
        """Removes a finished run's checkpoint, and what a kill in a write left behind."""
        self.checkpoint.unlink(missing_ok=True)
        remove_partial(self.own_files)

    def read_start(self) -> tuple[RunConfig, DataRecord]:
        """Reads the settings and the record of the data, which exist once training has begun."""
        with damaged(self.config):
            dotted = schema.from_saved("settings", flatten(self._content(self.config)))
            try:
                config = config_from(dotted)
            except UnbraidError as error:
                raise UnbraidError(f"Cannot use {self.config}. {error}") from error
        with damaged(self.data):
            data = self._content(self.data)
            if "format" not in data:
                with damaged(self.columns):
                    data["format"] = self._content(self.columns)
            data = schema.from_saved("data", data)
            return config, DataRecord.model_validate(data)

    def load(self, own: Mapping[str, Any] | None = None) -> Run:
        """Loads the run. If another takes its place meanwhile it loads that, and never a mix."""
        while True:
            before = self._manifest_stamps()
            try:
                run = (self.successor if self.successor.manifest.exists() else self)._read(own)
            except UnbraidError:
                if self._manifest_stamps() == before:
                    raise
                continue
            if self._manifest_stamps() == before:
                break
        for fault in run.faults:
            warn(f"{fault} Whatever does not need that file still works.")
        if self.replacement.holds_run:
            log.info(
                f"Using the earlier run in {self.path}, since its replacement is not complete. "
                f"Resume that, or delete {self.replacement.path}"
            )
        return run

    def _manifest_stamps(self) -> list[tuple[int, int]]:
        stamps = []
        for manifest in (self.manifest, self.successor.manifest):
            with suppress(OSError):
                stamps.append((manifest.stat().st_ino, manifest.stat().st_mtime_ns))
        return stamps

    def _read(self, own: Mapping[str, Any] | None) -> Run:
        if self._read_manifest()["stage"] != "finished":
            if self.stage == "training" and self.read_start()[1].adapted:
                raise UnbraidError(
                    f"{self.path} was not written whole. Repeat its adapt command with --overwrite."
                )
            raise UnbraidError(
                f"The training of {self.path} has not finished. Repeat its train command with "
                "--resume."
            )
        config, data = self.read_start()
        networks, linear, scored, parts = None, None, None, {}
        if config.method.trains:
            from unbraid.runs.network_files import read_networks  # and with it PyTorch

            networks = read_networks(self, config, data, own)
        else:
            linear = self.part(self.linear, site_files.unpack_linear)
        if self.out_of_fold.exists():
            scored = self.part(self.out_of_fold, unpack_held_out)
        if data.classes:
            parts["groups"] = self.part(self.groups, schema.unpack_groups)
            parts["offsets"] = self.part(self.groups, itemgetter("offsets"))
        needed = ("adaptation", "effects")[: data.adapted * (1 + bool(data.classes))]
        needed += ("scorer",) * bool(data.classes and not networks)
        readers = {name: read for name, (_, read) in site_files.SITE_MODELS.items()}
        for name, read in (readers | {"assessment": Assessment.model_validate}).items():
            if (file := getattr(self, name)).exists() or name in needed:
                parts[name] = self.part(file, read)
        split, hashes = self.part(self.split, schema.unpack_split), None
        if self.training_hashes.exists():
            hashes = self.part(self.training_hashes, itemgetter("hashes"))
        held_out = self.part(self.held_out, unpack_held_out)
        return Run(
            config, data, SiteModel(**parts), networks, split, held_out, hashes, linear, scored
        )

    def write_manifest(self, stage: str, method_code: str | None = None) -> None:
        """Writes the manifest. Readers go by its stage, so it follows the files it vouches for."""
        versions = {"unbraid": __version__, "python": platform.python_version()}
        versions |= {name: version(name) for name in _LIBRARIES}
        manifest = {"format": _FORMAT_NAME, "format_version": schema.run_version(), "stage": stage}
        code = {"method_code": method_code} if method_code else {}
        write_json(self.manifest, manifest | {"versions": versions} | code)

    def _read_manifest(self) -> dict[str, Any]:
        if not self.manifest.exists():
            raise UnbraidError(
                f"{self.path} is not a run: it has no manifest.json. Give the folder that train "
                "wrote."
            )
        with damaged(self.manifest):
            manifest = json.loads(self.manifest.read_bytes())
            if (found := manifest["format_version"]) > schema.run_version():
                raise UnbraidError(
                    f"{self.path} has the format version {found}, and this unbraid reads up to "
                    f"{schema.run_version()}. Upgrade unbraid."
                )
            return {"stage": manifest["stage"], "version": found}

    def _content(self, file: Path) -> Any:
        """Reads one of the run's files, in today's format version."""
        content = _READERS[file.suffix](file)
        return schema.migrated(file.name, content, self._read_manifest()["version"])

    def part(self, file: Path, build: Callable[[Any], Any]) -> Any:
        """Builds a part of the run from a file. If that cannot be read, the part is `Damaged`."""
        try:
            with damaged(file):
                return build(self._content(file))
        except UnbraidError as error:
            return Damaged(str(error))
