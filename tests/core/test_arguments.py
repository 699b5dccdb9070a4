"""Messages name flags to the command's user, and arguments to a Python caller."""

import ast
import logging
import re
from pathlib import Path

import numpy as np
import pandas
import pytest

import unbraid
from unbraid.core.arguments import for_caller, naming_flags
from unbraid.core.errors import log

# Their messages are about a command.
ONLY_FLAGS = {"resume", "import", "ray", "data", "prediction", "suspect", "per-subject"}


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("Name it with --site.", "Name it with sites=."),
        ("Give a --covariate, or --label.", "Give covariates=, or y=."),
        ("Write --site folder for those", "Write DataFile(site='folder') for those"),
        (
            "Pass --skip-rows 0, or --no-header.",
            "Pass DataFile(skip_rows=0), or DataFile(no_header=True).",
        ),
        ("Use --ignore 'a b'. Then", "Use DataFile(ignore='a b'). Then"),
        ("Give --backbone a name", "Give backbone= a name"),
        ("Use --backbone org/net-2. It", "Use backbone='org/net-2'. It"),
        ("Use --backbone none", "Use backbone='none'"),
        ("with --set drawing.steps=30.", "with settings={'drawing.steps': 30}."),
        (
            "The column '--site' and `predict --site x`",
            "The column '--site' and `predict --site x`",
        ),
    ],
)
def test_flags_become_arguments(written, read):
    assert for_caller(written) == read == for_caller(read)
    with naming_flags():
        assert for_caller(written) == written


def test_every_flag_in_the_source_has_its_argument():
    source, left = Path(unbraid.__file__).parent, set()
    for file in set(source.rglob("*.py")) - set(source.glob("cli/*")):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                prose = re.sub("`.*?`", "", for_caller(node.value))
                left.update(re.findall(r"(?<!\S)--([a-z][a-z-]+)", prose))
    assert left <= ONLY_FLAGS


def test_errors_warnings_and_notes_follow_the_caller(tmp_path, cli, caplog):
    table = pandas.DataFrame({"x": np.arange(40.0) % 7, "label": np.arange(40) % 2})
    table.assign(site=np.arange(40)).to_csv(path := tmp_path / "t.csv", index=False)
    with pytest.raises(ValueError, match=r"An id goes with subjects=\.$"):
        unbraid.audit(table[["x"]], table.label, sites=np.arange(40))
    refused = cli("audit", path, "--site", "site", "--out", tmp_path / "a", status=2)
    assert "An id goes with --id or --subject." in refused.err
    with pytest.warns(unbraid.UnbraidWarning, match="use DisentanglerRegressor"):
        unbraid.Disentangler().fit(np.arange(200.0)[:, None] % 9, np.arange(200) // 4 / 3)
    with caplog.at_level(logging.INFO, "unbraid"):
        log.info("Give --site")
    assert caplog.messages[-1] == "Give sites="
