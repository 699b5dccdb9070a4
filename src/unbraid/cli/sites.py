"""The commands that fit a run to new sites, and take the site out of data."""

import os
from itertools import chain
from pathlib import Path
from typing import Any

from typer import Context

from unbraid.cli import options
from unbraid.cli.options import argument, flag
from unbraid.cli.outputs import check_output, protect_inputs, run_files
from unbraid.cli.shared_flags import NEW, takes
from unbraid.cli.using import blocks_for
from unbraid.core.errors import UnbraidError, some_of, warn
from unbraid.core.files import remove_partial
from unbraid.readers.read_options import ReadOptions

_TO_FIT = ("label", "target", "subject", "covariates")
_OUR_PAGE = b"before and after harmonising</title>"


@takes("inputs", "sites", "subject", "order", *NEW)
def adapt(
    run: options.RunPath,
    data: options.Data,
    out: Path = flag("RUN2", "The folder of the new run."),
    skip_unreadable: options.Skip = False,
    overwrite: bool = flag(None, "Replace the run there.", False, "--overwrite"),
    *,
    read_options: ReadOptions,
) -> None:
    """Fit a run to new sites from their unlabelled samples, and write it as a new run."""
    from unbraid.report.adapting_words import adaptation_lines
    from unbraid.report.run_page import write_run
    from unbraid.runs import adapting
    from unbraid.runs.folder import RunFolder

    folder, remedy = RunFolder(out), "Pass --overwrite to replace it, or choose another --out."
    if folder.path.resolve() == RunFolder(run).path.resolve():
        raise UnbraidError(
            "adapt leaves the run as it is, and writes a new one. Choose another --out."
        )
    for file in folder.own_files:
        protect_inputs(file, *read_options.files(data))
    folder.require_writable(overwrite, remedy)
    trained = RunFolder(run).load()
    dataset = next(blocks_for(trained, data, read_options, skip_unreadable, whole=True))
    adapted = adapting.adapt(trained, dataset)
    write_run(adapted, folder, overwrite, remedy)
    print(*adaptation_lines(adapted, trained), f"Run: {folder.path}", sep="\n")


@takes("inputs", "sites", *_TO_FIT, "order", *NEW, "stack", "assignments")
def harmonize(
    context: Context,
    first: str = argument("[RUN]", "The folder that train wrote. It may be left out."),
    second: str | None = argument("DATA", "A table, a folder, a zip or an .npz.", None),
    out: Path = flag("FILE|FOLDER", "A .csv, .tsv, .parquet, .h5ad or .npz, or a folder."),
    to: str | None = flag("SITE", "By default the average, or for pictures the largest.", None),
    method: str = flag("default|combat", "ComBat agrees with neuroCombat.", "default", "--method"),
    skip_unreadable: options.Skip = False,
    overwrite: bool = flag(None, "Replace what is there.", False, "--overwrite"),
    *,
    settings: dict[str, Any],
    read_options: ReadOptions,
) -> None:
    """Write a table or pictures back with the site taken out, and a page that checks it."""
    from unbraid.core.threads import cpu_setup
    from unbraid.readers.pictures.decoding import without_unreadable
    from unbraid.readers.pictures.picture_files import PictureFiles
    from unbraid.readers.tables import has_fixed_columns, is_table
    from unbraid.report.harmonizing_page import write_harmonizing_page
    from unbraid.runs.fitting import fit_harmonizer, with_label_to_keep
    from unbraid.runs.folder import RunFolder
    from unbraid.runs.harmonizing import Harmonized, harmonization_of
    from unbraid.sites.harmonizing.harmonization import check_method
    from unbraid.sources.opening import open_data
    from unbraid.writers import harmonized_samples, harmonized_tables
    from unbraid.writers.harmonized_parts import Parts

    data, run = (first, None) if second is None else (second, Path(first))
    source, kept = Path(os.path.expanduser(data)), run_files(run) if run else []
    if run is None and RunFolder(source).holds_run:
        raise UnbraidError(f"{data} is a run. After it, name the data to harmonise.")
    if run and (settings or any(getattr(read_options, name) for name in _TO_FIT)):
        raise UnbraidError(
            "The run has been fitted, so it takes no --label, --target, --subject, --covariate, "
            "--stack or --set. Leave those out, or leave out the run."
        )
    if other := settings.keys() - {"data.kinds", "data.stack"}:
        raise UnbraidError(
            f"harmonize takes only the setting data.kinds. Leave out {some_of(other)}."
        )
    check_method(method)
    trained = RunFolder(run).load() if run else None
    known = trained and harmonization_of(trained, method, to)
    if not source.exists():
        raise UnbraidError(f"There is no file or folder {data!r}. Give the path of your own data.")
    if trained and known:
        streams = known.knows_kinds and trained.data.format.measured and has_fixed_columns(source)
        blocks = blocks_for(trained, data, read_options, skip_unreadable, whole=not streams)
    else:
        whole = with_label_to_keep(open_data(source, read_options, need_labels=False))
        blocks = iter([without_unreadable(whole) if skip_unreadable else whole])
    dataset = next(blocks)
    if isinstance(files := dataset.samples, PictureFiles):
        paths = harmonized_samples.targets_in(out, files, dataset.rows)
        _check_folder(out, files.root, source, paths, overwrite)
        page = Path(f"{out}.html") if out.name not in ("", "..") else out / "harmonizing.html"
    else:
        suffixes = harmonized_tables.SUFFIXES if is_table(source) else [".npz"]
        check_output(out, suffixes, overwrite, *read_options.files(data), *kept)
        page, paths = out.with_suffix(".html"), []
    protect_inputs(page, *kept)
    if page.is_dir() or (page.exists() and _OUR_PAGE not in page.read_bytes()):
        raise UnbraidError(
            f"{page} is in the way of the page, and is not unbraid's, so --overwrite does not "
            "replace it. Move it, or choose another --out."
        )
    remove_partial([page, *paths])
    trained = trained or fit_harmonizer(dataset, settings)
    command, embedding = options.command_of(context), None
    with cpu_setup(None):
        if not paths and is_table(source):
            parts = Parts(trained, chain([dataset], blocks), method, to)
            embedding = harmonized_tables.write_table(
                parts, source, read_options.decimal, out, command
            )
            found = parts.sample()
        elif isinstance(files, PictureFiles):
            found = Harmonized.of(trained, dataset, method, to)
            harmonized_samples.write_pictures(found, files, out)
        else:
            found = Harmonized.of(trained, dataset, method, to)
            harmonized_samples.write_npz(found, source, out)
        lines, warnings = write_harmonizing_page(found, embedding, command, page)
    for warning in warnings:
        warn(warning)
    print(*lines, f"Data: {out}", f"Page: {page}", sep="\n")


def _check_folder(out: Path, root: Path, source: Path, paths: list[Path], overwrite: bool) -> None:
    if out.is_file() or out.suffix.lower() in (".csv", ".tsv", ".parquet", ".h5ad", ".npz"):
        raise UnbraidError(f"{out} is a file, and pictures go into a folder. Choose another --out.")
    originals = {(root / path.relative_to(out)).resolve() for path in paths}
    inside = source.is_dir() and out.resolve().is_relative_to(source.resolve())
    if inside or any(path.resolve() in originals for path in paths):
        raise UnbraidError(
            f"{out} lies among the pictures that are read, and an input is never written over. "
            "Choose another --out."
        )
    if not overwrite and (there := next(filter(Path.exists, paths), None)):
        raise UnbraidError(f"{there} exists. Choose another --out, or pass --overwrite.")
