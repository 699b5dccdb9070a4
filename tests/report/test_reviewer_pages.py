"""What the pages of the audit and of harmonising show a reviewer."""

import html
import json
import re
from pathlib import Path

import anndata
import numpy as np
import pandas
import pytest
from made_up import scans

import unbraid
from unbraid.report.pages import _small_share

ROLES = "--site", "site", "--label", "sex", "--covariate", "age", "--subject", "subject"


@pytest.fixture(autouse=True)
def table(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    table = scans(240).rename(columns={"region 0": "<b>$x$"})
    table.loc[table["site"] == "north", "region 7"] = np.nan
    table.to_csv("in.csv", index=False)
    return table


def sections(path):
    """Gives each section's rows of cells, by its heading."""
    found = {}
    for part in Path(path).read_text("utf-8").split("<h2")[1:]:
        rows = re.findall(r"(?s)<tr.*?</tr>", part)
        cells = [re.findall(r"(?s)<t[hd][^>]*>(.*?)</t[hd]>", row) for row in rows]
        title = re.match(r"[^>]*>(.*?)</h2>", part)[1]
        found[title] = {
            row[0]: [html.unescape(c) for c in row[1:] if "<i" not in c] for row in cells
        }
    return found


def test_the_harmonising_page_counts_all_rows_of_a_long_table(cli, table, monkeypatch, tmp_path):
    monkeypatch.setattr("unbraid.writers.harmonized_parts._PART_VALUES", 1)
    monkeypatch.setattr("unbraid.writers.harmonized_parts._PART_ROWS", 50)
    monkeypatch.setattr("unbraid.writers.harmonized_parts._SAMPLED_ROWS", (200, 200))
    cli("harmonize", tmp_path / "in.csv", *ROLES, "--out", "out.h5ad")
    page = sections("out.html")
    assert next(iter(page)) == "The classes at each site"
    north = pandas.crosstab(table["site"], table["sex"]).loc["north"]
    assert page["The classes at each site"]["north"] == list(map(str, [80, *north]))
    before, after = (float(s[:-1]) for s in page["What explains the variance"]["the site"])
    assert before > 10 > 2 > after and {"sex", "age"} < set(page["What explains the variance"])
    assert page["The covariates and the gaps at each site"]["north"][-1] == "12.5%"
    mixed = {name: float(row[0]) for name, row in page["How neighbours mix"].items() if name}
    assert mixed["Before"] + 0.2 < min(mixed["After"], mixed["The embedding"])
    text = Path("out.html").read_text("utf-8")
    assert "The effect sizes" in page and "<b>$x$" not in text and str(tmp_path) not in text
    record = anndata.read_h5ad("out.h5ad").uns["unbraid_harmonize"]
    assert record["command"] == f"unbraid harmonize in.csv {' '.join(ROLES)} --out out.h5ad"
    assert record["settings"]["covariates"] == "age" and "'sex', 'age'" in record["methods"]
    assert record["versions"]["numpy"] == np.__version__
    assert record["methods"] in html.unescape(text)


def test_the_page_shows_the_agreement_of_replicates(cli):
    rng, sites = np.random.default_rng(0), np.arange(120) % 2
    x = rng.normal(size=(60, 8)).repeat(2, 0) + 2 * sites[:, None] + rng.normal(0, 0.2, (120, 8))
    pandas.DataFrame(x).add_prefix("x").assign(site=sites, who=np.arange(120) // 2).to_csv(
        "r.csv", index=False
    )
    cli("harmonize", "r.csv", "--site", "site", "--subject", "who", "--out", "out.csv")
    icc = sections("out.html")["How well replicates agree"]
    before, after = map(float, icc["Median ICC(1) of the columns"][:2])
    assert before < 0.2 and after == pytest.approx(1 / 1.04, abs=0.02)


def test_the_audit_leads_with_the_counts_and_shows_no_row(cli, table):
    printed = cli("audit", "in.csv", *ROLES, "--out", "audit").out
    assert "The sites differ in 'age'" in printed and "most of all those of 'region 7'" in printed
    assert next(iter(sections("audit/audit.html"))) == "The classes at each site"
    assert "region 1" not in Path("audit/audit.html").read_text("utf-8").split("<h2", 1)[1]


def test_an_audit_needs_no_label(cli, table):
    printed = cli("audit", "in.csv", "--site", "site", "--input", "region*", "--out", "a").out
    found = json.loads(Path("a/audit.json").read_text("utf-8"))
    assert "No label is named" in printed and found["verdict"] == "unknown"
    assert found["styles"]["counts"] == [[80]] * 3 and found["styles"]["balanced_accuracy"] is None
    assert found["site_signal"]["accuracy"] > 0.9 and found["variance"]["the site"] > 0.2
    result = unbraid.audit(table.iloc[:, 4:], sites=table["site"], covariates=table[["age"]])
    assert np.isnan(result.balanced_accuracy) and "'age'" in result.summary
    assert unbraid.audit(table.iloc[:, 4:]).verdict == "unknown"
    pictures = (
        np.random.default_rng(0).random((60, 16, 16)) / (1 + np.arange(60) % 2)[:, None, None]
    )
    assert unbraid.audit(pictures, sites=np.arange(60) % 2).site_accuracy == 1


def test_a_columns_importance_has_two_digits_however_wide_the_table():
    assert list(map(_small_share, (0.254, 0.01, 0.0099, 0.000123))) == [
        "25.4%",
        "1.0%",
        "0.99%",
        "0.012%",
    ]
