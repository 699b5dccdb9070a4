"""How a result shows in a notebook."""

from html import escape

import pandas


def as_html(summary: str, table: pandas.DataFrame) -> str:
    """Gives a paragraph for each line of the summary, and then the table."""
    lines = "".join(f"<p>{escape(line)}</p>" for line in summary.splitlines())
    return lines + str(table.to_html(float_format="{:.3f}".format, max_rows=60, max_cols=30))
