"""What the user says about data: how its file is written, and what its columns mean."""

from dataclasses import dataclass

from unbraid.core.errors import UnbraidError

_SEPARATOR_NAMES = {"\\t": "\t", "tab": "\t", "space": " "}
JOINED = "\n"  # between the names of several columns that share a role
FILE_OPTIONS = ("sep", "decimal", "encoding", "skip_rows", "skip_footer", "no_header")


@dataclass(frozen=True)
class ReadOptions:
    """The options that say how to read data. Whatever is None is worked out from the file.

    Attributes:
        skip_rows: the lines above the header. With 0, a row of units is kept too.
        skip_footer: the lines below the last sample.
        sites: columns that together give the style, which training may then see.
        style, subject, sequence, id: one column, or several with `JOINED` between them.
        order: the column of each sample's place in its site's run, or in its sequence.
        ignore: glob patterns of columns to pass over.
        split: a column of parts, COL=VALUE for the rows to hold out, or "none".
        samples_in: "rows" or "columns".
        not_missing: names of classes or sites that look like missing values.
        missing_codes: values that stand for a missing one, or just "none".
        layer: of an AnnData, or "X".
    """

    label: str | None = None
    inputs: tuple[str, ...] = ()
    style: str | None = None
    exclude_classes: tuple[str, ...] = ()
    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    skip_rows: int | None = None
    skip_footer: int | None = None
    sites: tuple[str, ...] = ()
    subject: str | None = None
    target: str | None = None
    covariates: tuple[str, ...] = ()
    id: str | None = None
    ignore: tuple[str, ...] = ()
    split: str | None = None
    sample_sheet: str | None = None
    samples_in: str | None = None
    not_missing: tuple[str, ...] = ()
    merge_spellings: bool = False
    keep_masks: bool = False
    no_header: bool | None = None
    missing_codes: tuple[str, ...] = ()
    layer: str | None = None
    sequence: str | None = None
    order: str | None = None

    def __post_init__(self) -> None:
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise UnbraidError(
                f"--sep cannot be {self.sep!r}. Give one character such as ';', or tab, or space."
            )
        if self.sites and self.style:
            raise UnbraidError("--site is --style that training may see. Give only one of them.")
        if self.target and (self.label or self.exclude_classes):
            raise UnbraidError(
                "--target is a number to predict, in place of classes, so it goes with neither "
                "--label nor --exclude-class. To keep a class apart, name it with --covariate."
            )
        if self.samples_in not in (None, "rows", "columns"):
            raise UnbraidError(f"--samples-in cannot be {self.samples_in!r}. Give rows or columns.")
        if self.decimal not in (None, ".", ","):
            raise UnbraidError(f"--decimal cannot be {self.decimal!r}. Give '.' or ','.")
        try:
            "".encode("utf-8" if self.encoding is None else self.encoding)
        except (LookupError, UnicodeError) as error:
            raise UnbraidError(
                f"There is no encoding {self.encoding!r}. Give --encoding a name such as utf-8, "
                "cp1251 or shift-jis."
            ) from error

    @property
    def separator(self) -> str | None:
        """Gives the character that `sep` stands for."""
        return self.sep and _SEPARATOR_NAMES.get(self.sep, self.sep)

    def files(self, data: str) -> list[str]:
        """Lists all the files that are read along with this data."""
        return [data, self.sample_sheet] if self.sample_sheet else [data]

    def refuse_file_options(self, source: object, but: tuple[str, ...] = ()) -> None:
        """Refuses an option that would have no effect on this source, and pass in silence."""
        if self.layer and "layer" not in but:
            raise UnbraidError(f"--layer is for an .h5ad, and {source} is none. Leave it out.")
        idle = [key for key in FILE_OPTIONS if key not in but and getattr(self, key) is not None]
        if idle:
            flags = " and ".join(f"--{key.replace('_', '-')}" for key in idle)
            raise UnbraidError(
                f"{flags} cannot apply to {source}, which is no CSV or the like. Leave that out."
            )
