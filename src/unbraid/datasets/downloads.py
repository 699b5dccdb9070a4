"""Fetching an official file that is missing, and refusing what only poses as it."""

import zipfile
from dataclasses import dataclass
from pathlib import Path

import requests

from unbraid.core.cache import data_home
from unbraid.core.errors import UnbraidError, log
from unbraid.core.files import atomic
from unbraid.core.progress import shows_bars

_SIGNATURES = {".gz": b"\x1f\x8b", ".npz": b"PK", ".zip": b"PK", ".h5": b"\x89HDF"}


@dataclass(frozen=True)
class Download:
    """A file to fetch. `checksum` is "algorithm:digits", and `aliases` name a user's own copy."""

    folder: str
    name: str
    addresses: tuple[str, ...]
    checksum: str | None = None
    aliases: tuple[str, ...] = ()


def fetch(wanted: Download) -> Path:
    """Gives the file's path, and downloads it if it is missing. Only a download is checked."""
    folder = data_home() / wanted.folder
    for name in (wanted.name, *wanted.aliases):
        if (folder / name).is_file():
            return folder / name
    failures = []
    for address in wanted.addresses:
        try:
            with atomic(folder / wanted.name) as scratch:
                _download(address, scratch, wanted.checksum)
            return folder / wanted.name
        except _Rejected as reason:
            failures.append(f"{address} ({reason})")
    raise UnbraidError(
        f"Could not download {' or '.join(failures)}. Fetch the file yourself and put it in "
        f"{folder} as {wanted.name}."
    )


class _Rejected(Exception):
    pass


def _download(address: str, path: Path, checksum: str | None) -> None:
    import pooch

    log.info(f"Downloading {address}")
    download = pooch.HTTPDownloader(progressbar=shows_bars(), chunk_size=2**20, timeout=(10, 60))
    try:
        download(address, path, None)
    except requests.HTTPError as error:
        raise _Rejected(str(error).partition(" for url")[0]) from error
    except requests.RequestException as error:
        raise _Rejected("no connection, or it broke off") from error
    with path.open("rb") as file:
        if not file.read(4).startswith(_SIGNATURES.get(path.suffix, b"")):
            raise _Rejected("a web page or another kind of file came in its place")
    if checksum:
        algorithm, digits = checksum.split(":")
        if pooch.file_hash(str(path), algorithm) != digits:
            raise _Rejected("its checksum is wrong")
    elif _SIGNATURES.get(path.suffix) == b"PK" and not zipfile.is_zipfile(path):
        raise _Rejected("it is cut short")
