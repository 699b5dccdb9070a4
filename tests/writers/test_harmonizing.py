import csv
from dataclasses import replace

import numpy as np
import pandas
import pytest
import torch
from made_up import QUICK, bars, flags, reviews, saved, scans, write_pictures
from PIL import Image

from unbraid import Disentangler, Harmonizer
from unbraid.cli import main
from unbraid.modalities.renderer import Renderer
from unbraid.runs.folder import RunFolder

TABLE = scans(150)
REGIONS = list(TABLE.filter(like="region"))
ROLES = ["--site", "site", "--covariate", "age", "--covariate", "sex"]


@pytest.fixture(autouse=True)
def quick_map(monkeypatch):
    monkeypatch.setattr("unbraid.scoring.harmonized_result._MAPPED", 15)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Without a label, and on every row."""
    folder = tmp_path_factory.mktemp("harmonizing")
    TABLE.to_csv(folder / "all.csv", index=False)
    with pytest.raises(SystemExit, match="0"):
        settings = [*flags(), "--set", "data.held_out=0"]
        main(["train", str(folder / "all.csv"), *ROLES, "--out", str(folder / "run"), *settings])
    return folder / "run"


def expected(table, method="default", to=None):
    model = Harmonizer(method, to=to, covariate_columns=["age", "sex"]).fit(
        TABLE, sites=TABLE["site"]
    )
    return model.transform(table, sites=table["site"])[REGIONS]


@pytest.mark.parametrize(("method", "to"), [("default", None), ("default", "Ås"), ("combat", None)])
def test_other_rows_get_what_the_transformer_gives(run, cli, tmp_path, method, to):
    (new := scans(75, 1)).to_csv(tmp_path / "new.csv", index=False)
    more = ["--method", method, *(["--to", to] if to else [])]
    said = cli("harmonize", run, tmp_path / "new.csv", "--out", tmp_path / "out.csv", *more).out
    out = pandas.read_csv(tmp_path / "out.csv")
    np.testing.assert_allclose(out[REGIONS], expected(new, method, to), atol=1e-9)
    pandas.testing.assert_frame_equal(out.drop(columns=REGIONS), new.drop(columns=REGIONS))
    assert "75 samples that the run was not fitted to" in said and "R² for age" in said
    page = (tmp_path / "out.html").read_text(encoding="utf-8")
    assert "moved most" in page and "region " in page and "image/svg+xml" in page


def test_every_other_cell_keeps_its_spelling(run, cli, tmp_path):
    new = scans(9, 1).assign(code="007", note="a; b", loss=-1.5, phone="+44 (0) 20", who="@bo")
    new.loc[2, "region 3"] = np.nan
    new = new[[*new.columns[::-1]]]
    new.to_csv(source := tmp_path / "new.csv", sep=";", decimal=",", na_rep="n/a")
    cli("harmonize", run, source, "--out", tmp_path / "out.csv")
    before, after = (
        np.array(list(csv.reader(file.read_text("utf-8").splitlines(), delimiter=";")))
        for file in (source, tmp_path / "out.csv")
    )
    stays = ~np.isin(before[0], REGIONS) | (before == "n/a") | (np.arange(10) == 0)[:, None]
    np.testing.assert_array_equal(before == after, stays)
    out = pandas.read_csv(tmp_path / "out.csv", sep=";", decimal=",")
    np.testing.assert_allclose(out[REGIONS], expected(new[TABLE.columns]), atol=1e-9)


def test_parquet_keeps_its_types(run, cli, tmp_path):
    new = scans(9, 1).assign(day=pandas.Timestamp("2020-01-02"), big=2**60 + np.arange(9))
    new["region 0"] = new["region 0"].round().astype("Int64")
    new.set_index("subject").to_parquet(tmp_path / "new.parquet")
    cli("harmonize", run, tmp_path / "new.parquet", "--out", tmp_path / "out.parquet")
    new, out = (
        pandas.read_parquet(tmp_path / f"{n}.parquet").reset_index() for n in ("new", "out")
    )
    pandas.testing.assert_frame_equal(out.drop(columns=REGIONS), new.drop(columns=REGIONS))
    np.testing.assert_allclose(out[REGIONS], expected(new[TABLE.columns]), atol=1e-9)


def test_signs_stay_formulas_stay_text_and_numbers_become_numbers(run, cli, tmp_path):
    new = scans(9, 1).assign(code="007", note="=1+1")
    new.assign(**{"region 0": new["region 0"].astype(str) + "%"}).to_csv(
        source := tmp_path / "n.csv", index=False
    )
    for name in ("out.csv", "out.parquet"):
        cli("harmonize", run, source, "--out", tmp_path / name)
    text, typed = (
        pandas.read_csv(tmp_path / "out.csv"),
        pandas.read_parquet(tmp_path / "out.parquet"),
    )
    assert text["region 0"].tolist() == [f"{value}%" for value in typed["region 0"]]
    assert text["note"][0] == "'=1+1" and typed[["age", "code", "note"]].equals(
        new[["age", "code", "note"]]
    )


def test_a_site_without_a_name_does_not_claim_other_tables(run, cli, tmp_path):
    for name, table in (("new", scans(60, 1, ("west",))), ("old", TABLE)):
        table.drop(columns="site").to_csv(tmp_path / f"{name}.csv", index=False)
    cli("adapt", run, tmp_path / "new.csv", "--out", adapted := tmp_path / "run2")
    assert (
        "taken to be from"
        in cli("harmonize", adapted, tmp_path / "new.csv", "--out", tmp_path / "a.csv").err
    )
    assert (
        "unlike the one"
        in cli(
            "harmonize", adapted, tmp_path / "old.csv", "--out", tmp_path / "b.csv", status=2
        ).err
    )


def test_a_new_site_goes_through_adapt(run, cli, tmp_path):
    (new := scans(60, 1, ("west",))).to_csv(source := tmp_path / "new.csv", index=False)
    assert (
        "unbraid adapt" in cli("harmonize", run, source, "--out", tmp_path / "o.csv", status=2).err
    )
    assert "can harmonise 'west'" in cli("adapt", run, source, "--out", tmp_path / "run2").out
    cli("harmonize", tmp_path / "run2", source, "--out", tmp_path / "o.csv")
    np.testing.assert_allclose(
        pandas.read_csv(tmp_path / "o.csv")[REGIONS], expected(new), atol=0.03
    )


def test_mistakes_lose_nothing(run, cli, tmp_path):
    def refused(source, *more, out=tmp_path / "out.csv"):
        return cli("harmonize", run, source, "--out", out, *more, status=2).err

    TABLE.to_csv(source := tmp_path / "in.csv", index=False)
    TABLE.drop(columns="site").to_csv(tmp_path / "bare.csv", index=False)
    assert "never written over" in refused(source, "--overwrite", out=source)
    assert "needs each row's site" in refused(tmp_path / "bare.csv")
    assert "Did you mean 'north'" in refused(source, "--to", "nort")
    assert "must end in" in refused(source, out=tmp_path / "out.npz")
    (tmp_path / "out.html").write_text("<footer>Written by unbraid")
    assert "--overwrite" in refused(source) and not (tmp_path / "out.csv").exists()
    assert (
        "a fit to the other half" in cli("harmonize", run, source, "--out", tmp_path / "b.csv").out
    )


def test_runs_that_cannot_harmonise_say_why(cli, tmp_path, tiny_bart):
    texts, y, style = reviews(20)
    Disentangler("plain", settings=QUICK).fit(TABLE[REGIONS], TABLE["sex"]).save(tmp_path / "a")
    Disentangler("plain", settings=QUICK, backbone=tiny_bart).fit(texts, y, sites=style).save(
        tmp_path / "b"
    )
    for name, said in (("a", "again with --site"), ("b", "Only pictures and numbers")):
        assert said in cli("harmonize", tmp_path / name, "x.csv", "--out", "y.csv", status=2).err


@pytest.fixture
def grounds(monkeypatch):
    """Stands in for a trained decoder: a picture's style is its ground, and only that is drawn."""
    monkeypatch.setattr(Renderer, "styles", lambda _, trained, code, x: x[:, 0, 0].mean(1, True))
    monkeypatch.setattr(Renderer, "redraw", lambda _, t, code, x, s: s[..., None, None] + 0 * x)


def test_pictures_keep_their_names_sizes_and_detail(cli, tmp_path, grounds):
    x, y, style = bars(60)
    names = [f"s{s}/c{label}/{n:02}.png" for n, (s, label) in enumerate(zip(style, y, strict=True))]
    write_pictures(source := tmp_path / "in", names, x)
    cli("train", source, "--site", "style", "--out", tmp_path / "run", *flags())
    dark = x[style == 0][0]
    large = Image.fromarray(dark).resize((36, 24), Image.Resampling.NEAREST)
    large.convert("RGBA").save(source / "s0/c0/large.png")
    large.save(source / "s0/c0/lossy.jpg")
    Image.fromarray(dark.astype(np.uint16) * 257).save(source / "s0/c0/deep.tif")
    cli("harmonize", tmp_path / "run", source, "--out", out := tmp_path / "out", "--to", "s1")
    files = [file.relative_to(source) for file in source.rglob("*.*")]
    assert sorted(files) == sorted(file.relative_to(out) for file in out.rglob("*.*"))
    for name in files:
        with Image.open(source / name) as old, Image.open(out / name) as new:
            assert (new.size, new.mode, new.format) == (old.size, old.mode, old.format)
            a, b = (np.atleast_3d(p)[..., 0] / (257 if p.mode == "I;16" else 1) for p in (old, new))
        assert (b - a).mean() == pytest.approx(60 * (1 - int(name.parts[0][1])), abs=6)
        assert (b - a).std() < 3
    for place, said in (
        (source, "never written"),
        (source / "s0", "never written"),
        (out, "exists"),
    ):
        assert said in cli("harmonize", tmp_path / "run", source, "--out", place, status=2).err


def test_pictures_without_labels_and_without_sites(cli, tmp_path, grounds):
    x, _, style = bars(45)
    write_pictures(tmp_path / "in", [f"s{s}/{n}.png" for n, s in enumerate(style)], x)
    cli("train", tmp_path / "in", "--site", "folder", "--out", tmp_path / "run", *flags())
    write_pictures(
        new := tmp_path / "new",
        [f"s9/{n}.png" for n in range(15)],
        x[style == 0][:1].repeat(15, 0) + 20,
    )
    assert (
        "site 's9'"
        in cli("harmonize", tmp_path / "run", new, "--out", tmp_path / "o", status=2).err
    )
    assert "harmonise 's9'" in cli("adapt", tmp_path / "run", new, "--out", tmp_path / "run2").out
    source = saved(tmp_path / "in.npz", x=x, other=np.arange(3))
    said = cli("harmonize", tmp_path / "run", source, "--out", tmp_path / "out.npz", "--to", "s0")
    out = np.load(tmp_path / "out.npz")
    assert (
        "most like" in said.err and out["other"].tolist() == [0, 1, 2] and out["x"].dtype == x.dtype
    )
    np.testing.assert_allclose(out["x"][:, 0].mean(1), 10, atol=5)


def test_the_change_is_the_difference_of_two_decodings(tmp_path):
    from unbraid.runs.harmonizing import Harmonized
    from unbraid.sources.in_memory import dataset_from

    x, y, style = bars(45)
    model = Disentangler(steps=8, settings={"network.width": 4}).fit(x, y, sites=style)
    model.save(tmp_path)
    found = Harmonized.of(RunFolder(tmp_path).load(), dataset_from(x, sites=style), "default", "2")
    codes = model.encode(x)
    moved = replace(codes, code=np.c_[codes.content, found.after])
    change = torch.cat([part for *_, part in found.drawn(np.arange(45))])[:, 0].numpy()
    scale = model.run_.data.format.high - model.run_.data.format.low
    np.testing.assert_allclose(change * scale, model.decode(moved) - model.decode(codes), atol=1e-2)
    assert np.abs(change[style == 2]).max() == 0 < np.abs(change).max()


def test_other_spellings_of_columns_and_sites_give_the_same(run, cli, tmp_path):
    new = scans(9, 1)
    odd = new.assign(site=new["site"].str.normalize("NFD")).rename(columns=str.upper)
    odd.loc[8, "SEX"] = "MALE"
    odd.to_csv(tmp_path / "new.csv", index=False)
    said = cli(
        "harmonize", run, tmp_path / "new.csv", "--out", tmp_path / "o.csv", "--method", "combat"
    )
    assert "'MALE' is new to the covariate 'sex'" in said.err
    out = pandas.read_csv(tmp_path / "o.csv").filter(like="REGION")
    np.testing.assert_allclose(out[:8], expected(new, "combat")[:8], atol=1e-9)
