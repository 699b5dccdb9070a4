"""Writes the tables of results.toml into the README, the manual and RESULTS.md.

python benchmarks/tables.py

A page asks for a table with the lines `<!-- table: NAME -->` and `<!-- end -->`. Whatever stands
between them is replaced. results.toml describes its own format.
"""

import re
import tomllib
from pathlib import Path
from typing import NotRequired, TypedDict

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"<!-- table: (\S+) -->\n.*?<!-- end -->", re.DOTALL)
_REFERENCE = re.compile(r"\{(.+?) > (.+?) > (.+?)\}")


class Table(TypedDict):
    """One table of results.toml."""

    columns: list[str]
    rows: list[list[str]]
    bold_highest: NotRequired[bool]


def load() -> dict[str, Table]:
    """Reads every table, by its name."""
    return tomllib.loads((ROOT / "benchmarks" / "results.toml").read_text(encoding="utf-8"))


def pages() -> list[Path]:
    """Lists the Markdown files that may hold tables."""
    return [ROOT / "README.md", ROOT / "benchmarks" / "RESULTS.md", *sorted(ROOT.glob("docs/*.md"))]


def figure(tables: dict[str, Table], name: str, row: str, column: str) -> str:
    """Gives the figure in one cell, without its spread or what follows it in brackets."""
    table = tables[name]
    found = [cells for cells in table["rows"] if cells[0].strip("*") == row]
    if len(found) != 1:
        raise ValueError(f"The table {name} has {len(found)} rows named {row!r}, and not one.")
    return re.split(r" ±| \(", found[0][table["columns"].index(column)])[0].strip("*")


def _with_highest_in_bold(cells: list[str]) -> list[str]:
    means = [re.match(r"\d+\.\d+", cell) for cell in cells]
    highest = max(float(mean[0]) for mean in means if mean)
    return [
        f"**{mean[0]}**{cell[mean.end() :]}" if mean and float(mean[0]) == highest else cell
        for cell, mean in zip(cells, means, strict=True)
    ]


def markdown(tables: dict[str, Table], name: str) -> str:
    """Gives one table as Markdown, with its references to other tables filled in."""
    table = tables[name]
    lines = [table["columns"], ["---"] * len(table["columns"])]
    for row in table["rows"]:
        if len(row) != len(table["columns"]):
            raise ValueError(f"In the table {name}, the row {row[0]!r} does not fit the columns.")
        cells = [_REFERENCE.sub(lambda at: figure(tables, *at.groups()), cell) for cell in row]
        lines.append(_with_highest_in_bold(cells) if table.get("bold_highest") else cells)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def filled(text: str, tables: dict[str, Table]) -> str:
    """Gives a page's text with each marked block written anew."""
    return BLOCK.sub(
        lambda at: f"<!-- table: {at[1]} -->\n\n{markdown(tables, at[1])}\n\n<!-- end -->", text
    )


def main() -> None:
    """Rewrites the pages whose tables differ from the file."""
    tables = load()
    for page in pages():
        text = page.read_text(encoding="utf-8")
        if (new := filled(text, tables)) != text:
            page.write_text(new, encoding="utf-8")
            print(page.relative_to(ROOT))


if __name__ == "__main__":
    main()
