import json

import numpy as np
import pandas
import pytest
from made_up import QUICK, bars, flags, saved

import unbraid
from unbraid.methods import Clear
from unbraid.methods.registry import METHODS

X, Y, STYLE = bars(90)


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    monkeypatch.setattr("unbraid.studies.tables.write_plots", lambda *_: None)


def test_audit_finds_what_the_command_finds(tmp_path, cli):
    x, y, style = bars(300, confounded=True)
    found = unbraid.audit(x, y, groups=style, out=tmp_path / "python")
    said = cli("audit", saved(tmp_path / "a.npz", x=x, y=y, style=style), "--out", tmp_path).out
    assert found.verdict == "strong" and said.startswith(str(found))
    assert found.counts.to_numpy().tolist() == pandas.crosstab(style, y).values.tolist()
    assert (tmp_path / "python/audit.json").read_text() == (tmp_path / "audit.json").read_text()
    assert json.loads((tmp_path / "audit.json").read_text())["groups"]["chance"] == found.chance
    with pytest.raises(unbraid.UnbraidError, match="overwrite=True"):
        unbraid.audit(x, y, out=tmp_path)


@pytest.mark.parametrize("role", ["label", "target"])
def test_validate_gives_the_scores_of_the_command(role, tmp_path, cli):
    rng, sites = np.random.default_rng(0), np.repeat(["<a>", "b"], 40)
    truth = rng.normal(size=80).round(2) if role == "target" else np.arange(80) % 2
    table = pandas.DataFrame((rng.normal(size=(80, 3)) + truth[:, None]).round(2), columns=[*"uvw"])
    found = unbraid.validate(table, truth, sites=sites)
    table.assign(truth=truth, site=sites).to_csv(file := tmp_path / "a.csv", index=False)
    said = cli("validate", file, f"--{role}", "truth", "--site", "site", "--out", tmp_path / "out")
    written = pandas.read_csv(tmp_path / "out" / "validation.csv", index_col="site")
    pandas.testing.assert_frame_equal(found.scores, written, atol=1e-4)
    assert str(found) in said.out and "<a>" not in found._repr_html_()


def test_validate_takes_codes_in_text_for_classes():
    rng, y = np.random.default_rng(0), np.arange(264) % 22
    x = 3 * rng.normal(size=(22, 4))[y] + rng.normal(size=(264, 4))
    codes, quick = (7 * y + 100).astype(str), {"classifier.select": "lda"}
    found = unbraid.validate(x, codes, sites=np.arange(264) // 132, settings=quick)
    assert found.scores["classes"].tolist() == [22, 22]


@pytest.mark.real_workers
def test_compare_on_arrays_gives_the_scores_of_the_command(tmp_path, cli):
    options = {"methods": ["plain"], "seen_styles": 2, "splits": 1, "settings": QUICK}
    runs = unbraid.compare(X, Y, groups=STYLE, **options).drop(columns=["cpu_seconds", "run"])
    data = saved(tmp_path / "a.npz", x=X, y=Y, style=STYLE)
    words = ["--methods", "plain", "--seen-styles", 2, "--splits", 1, *flags()]
    cli("compare", data, *words, "--out", tmp_path / "study")
    written = pandas.read_csv(tmp_path / "study" / "runs.csv")[runs.columns]
    pandas.testing.assert_frame_equal(runs.iloc[:, :-1], written.iloc[:, :-1])


def test_compare_takes_classes_and_objects_and_reuses_its_folder(tmp_path):
    class Rival(Clear):
        name = "rival"
        layers: tuple[int, ...] = (1,)

    options = {"methods": [Rival, Rival(layers=(2, 3))], "seeds": 1, "settings": QUICK}
    runs = unbraid.compare(X, Y, out=tmp_path, **options)
    assert runs["method"].tolist() == ["rival", "rival:layers=[2, 3]"] and "rival" not in METHODS
    assert unbraid.load(tmp_path / "runs" / runs["run"][1]).method.layers == (2, 3)
    assert unbraid.compare(X, Y, out=tmp_path, **options).equals(runs)  # cpu_seconds too


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"methods": "clearr"}, "Did you mean 'clear'"),
        ({"methods": []}, "is empty"),
        ({"methods": [3]}, "subclass of unbraid.methods.Method"),
        ({"methods": "plain", "seeds": 0}, "at least 1"),
        ({"methods": "plain", "seen_styles": 1}, "needs a site or style"),
    ],
)
def test_a_mistake_in_compare_is_named(options, words):
    with pytest.raises(unbraid.UnbraidError, match=words):
        unbraid.compare(X, Y, **options)
