import numpy as np
import pandas
import pytest
from made_up import flags, patients
from sklearn.metrics import balanced_accuracy_score

import unbraid


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_each_site_is_scored_by_a_run_that_never_saw_it(cli, tmp_path):
    table = patients(150)
    table["site"] = np.array(["=north", "<south>", "west"])[np.arange(150) // 2 % 3]
    table["marker"] += 6 * (table["site"] == "west")  # only ComBat can know of this
    table["patient_id"] = np.arange(150) // 2
    table.loc[0, "patient_id"] = 2  # one patient is at two sites
    table.to_csv("a.csv", index=False)
    command = ["validate", "a.csv", "--site", "site", "--subject", "patient_id", "--out", "v"]
    assert "At a site that it has not seen" in cli(*command, *flags(), "--jobs", 2).out
    found = pandas.read_csv("v/validation.csv", index_col="site")
    assert found["samples"].to_dict() == {"<south>": 50, "'=north": 49, "west": 48}
    assert found.loc["west", "combat"] > 0.8 > found.loc["west", "logistic"]
    for folder in (tmp_path / "v" / "runs").iterdir():
        model = unbraid.load(folder)
        train, test = (table.iloc[rows] for rows in model.run_.split)
        (site,) = set(test["site"])
        assert site not in set(train["site"])
        assert not set(train["patient_id"]) & set(test["patient_id"])
        score = balanced_accuracy_score(test["label"], model.predict(test))
        assert found["unbraid"].rename(lambda name: name.lstrip("'"))[site] == pytest.approx(score)
    assert "&lt;south&gt;" in (tmp_path / "v" / "validation.html").read_text(encoding="utf-8")
    assert "3 already done" in cli(*command, *flags()).err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "Name its column with --site"),
        (["--site", "unit"], "there are 1"),
        (["--site", "copy"], "none can be left out"),
    ],
)
def test_data_that_cannot_be_validated_is_refused(cli, options, message):
    patients().assign(copy=lambda table: table["label"]).to_csv("a.csv")
    assert message in cli("validate", "a.csv", *options, "--out", "v", status=2).err
