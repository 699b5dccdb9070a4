import subprocess
import sys

import numpy as np
import pytest
from made_up import class_folders, patients, reviews


@pytest.fixture
def table(tmp_path):
    table = patients().assign(person=np.arange(120) // 3, note="x")
    table.loc[:4, "label"] = None
    table.to_csv(tmp_path / "a.csv", index=False)
    return tmp_path / "a.csv"


ROLES = ("--site", "site", "--subject", "person", "--ignore", "n*", "--seed", "3")


def test_it_tells_what_training_then_does(table, tmp_path, cli):
    told = cli("train", table, *ROLES, "--out", run := tmp_path / "run", "--dry-run")
    assert not run.exists()
    cli("train", table, *ROLES, "--out", run)
    split, sick = np.load(run / "split.npz"), (patients().label[5:] == "sick").sum()
    lines = dict(line.split("  ", 1) for line in told.out.splitlines())
    assert {title: line.strip() for title, line in lines.items() if title != "Sites"} == {
        "Data": "a.csv: 120 rows, of which 115 are used",
        "Classes": f"2 from 'label': 'sick' ({sick}), 'well' ({115 - sick})",
        "Subjects": "39 from 'person'",
        "Features": "5: 3 numeric ('marker', 'weight', 'cost'); 1 binary ('smoker'); "
        "1 categorical ('blood')",
        "Left out": "'patient_id' as ids; 'unit' as constant; 'note' as asked with --ignore",
        "Split": f"all {len(split['train'])} train",
    }
    assert "5 of the samples have no label" in told.err


def test_it_does_not_wait_for_pytorch_or_scikit_learn(table):
    code = "import sys\nfrom unbraid.cli import main\ntry: main(sys.argv[1:])\n"
    code += "finally: print({'torch', 'sklearn', 'matplotlib'} & set(sys.modules))"
    done = subprocess.run(
        [sys.executable, "-c", code, "train", table, *ROLES, "--dry-run"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert "Split" in done.stdout and done.stdout.endswith("set()\n")


def test_every_command_that_trains_has_it(table, cli):
    assert "--subject person" in cli("train", table, "--dry-run", status=2).err
    patients().to_csv(table, index=False)
    assert "each site in turn" in cli("validate", table, "--site", "site", "--dry-run").out
    assert (
        "in some styles"
        in cli("compare", table, "--style", "site", "--seen-styles", "1", "--dry-run").out
    )
    assert "120 rows" in cli("audit", table, "--dry-run").out
    assert "120 rows" in cli("reproduce", "clear-swaps", "--data", table, "--dry-run").out
    assert "--out" in cli("train", table, status=2).err


def test_settings_are_checked_and_followed(table, cli):
    patients().to_csv(table, index=False)
    assert (
        "Did you mean"
        in cli("train", table, "--set", "data.heldout=0.5", "--dry-run", status=2).err
    )
    told = cli("train", table, "--method", "beta-vae", "--set", "data.held_out=0", "--dry-run").out
    assert "all 120 train" in told


def test_a_cap_on_training_does_not_pass_for_all_the_samples(tmp_path, cli):
    factors = np.indices((4, 4, 4)).reshape(3, -1).T
    np.savez(grid := tmp_path / "grid.npz", x=factors * 1.0, factors=factors)
    asked = ("train", grid, "--dry-run")
    assert "all 64 train, and 64 of them are scored" in cli(*asked).out
    capped = cli(*asked, "--set", "data.max_train=40").out
    assert " 40 train, and 64 are scored, of which 40 train too" in capped


def test_pictures_and_texts(tmp_path, cli):
    told = cli("train", class_folders(tmp_path / "a"), "--dry-run").out
    assert "60 pictures, 12 high and 12 wide, 1 channel(s), 8 bits" in told
    texts, y, style = reviews()
    rows = map("\t".join, zip(texts, y, style, strict=True))
    (tmp_path / "a.tsv").write_text("\n".join(["text\tlabel\tshelf", *rows]))
    told = cli("train", tmp_path / "a.tsv", "--dry-run").out
    assert "60 texts from 'text'" in told and "'shelf' as not the input" in told
