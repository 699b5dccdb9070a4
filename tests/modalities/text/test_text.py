import logging
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas
import pytest
import safetensors.torch
import torch
import transformers
from made_up import QUICK, flags, reviews
from torch.distributions import Normal, kl_divergence

from unbraid import Disentangler, UnbraidError, UnbraidWarning, load
from unbraid.codes.building import build_model
from unbraid.data.texts import gist
from unbraid.modalities.text.bart import Bart, bart_named
from unbraid.planning.preparing import make_plan
from unbraid.readers.read_options import ReadOptions
from unbraid.sources.in_memory import dataset_from
from unbraid.sources.opening import open_data

TEXTS, Y, STYLE = reviews()
SMALL = QUICK | {"network.token_size": 16}


def plan_of(bart, texts=TEXTS, y=Y, **settings):
    return make_plan(dataset_from(texts, y), SMALL | {"data.backbone": bart} | settings)


def test_inputs_are_barts_states_and_are_computed_once(tiny_bart, monkeypatch):
    plan_of(tiny_bart)
    monkeypatch.setattr(Bart, "states", None)
    plan = plan_of(tiny_bart, seed=5)
    states, tokens = plan.format.unscaled(torch.from_numpy(plan.inputs.take(np.arange(3))))
    ids = transformers.AutoTokenizer.from_pretrained(tiny_bart)(
        TEXTS[0], return_tensors="pt"
    ).input_ids
    expected = transformers.BartModel.from_pretrained(tiny_bart).encoder(ids)[0][0]
    assert tokens[0].tolist() == ids[0].tolist() + [-1] * (tokens.shape[1] - ids.shape[1])
    torch.testing.assert_close(states[0, : ids.shape[1]], expected, atol=3e-3, rtol=3e-3)


def test_many_texts_are_encoded_in_bfloat16(tiny_bart, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"amx_bf16": True})
    full = plan_of(tiny_bart)
    monkeypatch.setattr("unbraid.modalities.base._MIN_FOR_BFLOAT16", len(TEXTS))
    half, rows = plan_of(tiny_bart), np.arange(9)
    assert (full.format.precision, half.format.precision) == ("float32", "bfloat16")
    assert (
        0
        < (torch.from_numpy(half.inputs.take(rows)) - torch.from_numpy(full.inputs.take(rows)))
        .abs()
        .max()
        < 0.05
    )


def test_empty_long_and_repeated_texts(tiny_bart, caplog):
    texts = [*TEXTS, *(f" {text.upper()}" for text in TEXTS), "", None, "so </s> " * 500]
    with (
        caplog.at_level(logging.INFO, "unbraid"),
        pytest.warns(UnbraidWarning, match="2 of the texts"),
    ):
        plan = plan_of(tiny_bart, texts, [*Y, *Y, "bad", "bad", "bad"])
    assert "60 texts repeat" in caplog.text and "1 texts are cut to 40" in caplog.text
    train, held = ({gist(texts[row]) for row in rows} for rows in plan.split)
    assert len(held) == 12 and not train & held
    tokens = plan.format.unscaled(torch.from_numpy(plan.inputs.take(np.array([122]))))[1][
        0
    ].tolist()
    assert (len(tokens), tokens.index(2)) == (40, 39)


def test_a_split_that_came_with_the_data_keeps_repeats_apart(tiny_bart):
    data = replace(dataset_from(TEXTS + TEXTS[:5], [*Y, *Y[:5]]), parts=np.repeat([0, 2], [50, 15]))
    assert make_plan(data, {"data.backbone": tiny_bart}).split.held_out.tolist() == list(
        range(50, 60)
    )


@pytest.mark.parametrize("preset", ["fast", "paper"])
def test_padding_changes_no_code_and_no_loss(tiny_bart, preset):
    plan = plan_of(tiny_bart, preset=preset)
    model, kind = (
        build_model(plan.config, plan.format, 2).model.eval(),
        plan.config.method.reconstruction,
    )

    def measures(rows):
        posterior = model.encode(x := torch.from_numpy(plan.inputs.take(np.array(rows))))
        error = model.likelihood.error(model.decode(posterior.mean, posterior, False), x, kind)
        return posterior.mean, posterior.kl(), error[None] * len(rows)

    codes, kls, errors = map(torch.cat, zip(*(measures([row]) for row in range(3)), strict=True))
    torch.testing.assert_close(
        measures([0, 1, 2]), (codes, kls, errors.sum()[None]), rtol=1e-4, atol=1e-4
    )


def test_the_paper_preset_pools_at_the_end_token_and_trains_through_the_decoder(tiny_bart):
    plan = plan_of(tiny_bart, preset="paper", **{"method.name": "clear"})
    model, x = (
        build_model(plan.config, plan.format, 2).model,
        torch.from_numpy(plan.inputs.take(np.array([2]))),
    )
    mean, log_var = model["encoder"].of_token(x[0, :, :-1]).chunk(2, 1)
    posterior = model.encode(x)
    torch.testing.assert_close(posterior.mean[0], mean[-1])
    over_all_tokens = kl_divergence(Normal(mean, (log_var / 2).exp()), Normal(0, 1)).sum()
    assert posterior.kl().item() == pytest.approx(over_all_tokens.item(), rel=1e-4)
    ids = plan.format.unscaled(x)[1]
    theirs = transformers.BartForConditionalGeneration.from_pretrained(tiny_bart)(
        ids, labels=ids
    ).loss
    ours = model.likelihood.error(x, x, plan.config.method.reconstruction)
    assert ours.item() == pytest.approx(theirs.item() * ids.shape[1], rel=1e-3)


def test_the_commands(tiny_bart, tmp_path, cli):
    data, run = tmp_path / "reviews.csv", tmp_path / "run"
    pandas.DataFrame({"body": TEXTS, "stars": Y, "kind": STYLE}).to_csv(data, index=False)
    reading = [data, "--label", "stars", "--style", "kind", "--backbone", tiny_bart]
    assert "the input in 'body'" in cli("train", *reading, "--out", run, *flags(SMALL)).err
    assert "No confounding" in cli("audit", *reading, "--out", tmp_path / "audit").out
    (tmp_path / "new.txt").write_text(f"{TEXTS[0]}\n\nWell, {TEXTS[1]}\n")
    cli("predict", run, tmp_path / "new.txt", "--out", tmp_path / "p.csv")
    expected = load(run).predict_proba([TEXTS[0], "", f"Well, {TEXTS[1]}"])
    np.testing.assert_allclose(
        pandas.read_csv(tmp_path / "p.csv")[["p_bad", "p_good"]], expected, atol=1e-5
    )
    assert load(run).swap(content="A lovely saw.", style=TEXTS[:2]).shape == (1, 2)
    cli("encode", run, data, "--out", tmp_path / "c.parquet")
    assert pandas.read_parquet(tmp_path / "c.parquet")["y"].tolist() == Y.tolist()
    cli("swap", run, "A lovely saw.", tmp_path / "new.txt", "--out", tmp_path / "s.txt")
    lines = (tmp_path / "s.txt").read_text().splitlines()
    assert (
        lines[0] == "Content:  A lovely saw."
        and sum(line.startswith("  swap:") for line in lines) == 3
    )
    for along in ("content", "style"):
        cli(
            "interpolate",
            run,
            *TEXTS[:2],
            "--along",
            along,
            "--frames",
            3,
            "--out",
            tmp_path / "i.csv",
        )
        assert pandas.read_csv(tmp_path / "i.csv")["frame"].tolist() == [0, 1, 2]
    assert "no file" in cli("swap", run, "nwe.txt", "a", "--out", tmp_path / "s.txt", status=2).err
    assert "can be exported" in cli("export", run, "--out", tmp_path / "m.onnx", status=2).err


def test_a_study_of_texts(tiny_bart, tmp_path, cli):
    pandas.DataFrame({"text": TEXTS, "label": Y, "style": STYLE}).to_csv(tmp_path / "a.csv")
    options = ["--methods", "plain", "--seen-styles", 1, "--splits", 1, "--backbone", tiny_bart]
    cli("compare", tmp_path / "a.csv", *options, "--out", tmp_path / "study", *flags(SMALL))
    assert pandas.read_csv(tmp_path / "study" / "runs.csv")["unseen_accuracy"].between(0, 1).all()


@pytest.mark.parametrize(
    ("columns", "inputs", "first", "pairs"),
    [
        ({"title": TEXTS[::-1], "text": TEXTS}, (), TEXTS[0], False),
        ({"title": Y, "text": TEXTS}, ("text",), TEXTS[0], False),
        (
            {"title": TEXTS[::-1], "body": TEXTS},
            ("title", "body"),
            f"{TEXTS[-1]}\n{TEXTS[0]}",
            False,
        ),
        ({"text1": TEXTS, "text2": TEXTS[::-1]}, (), TEXTS[0], True),
    ],
)
def test_which_columns_are_the_text(tmp_path, columns, inputs, first, pairs):
    pandas.DataFrame(columns).to_csv(tmp_path / "a.csv", index=False)
    data = open_data(tmp_path / "a.csv", ReadOptions(inputs=inputs))
    assert (data.samples.texts[0], bool(data.pairs)) == (first, pairs)


def test_a_stored_runs_swap_moves_only_the_words_that_mark_the_class(monkeypatch):
    monkeypatch.setattr("unbraid.modalities.text.lexicon._ALIKE", -1)  # its embeddings are random
    monkeypatch.chdir(Path(__file__).parents[2] / "fixtures" / "format-1" / "kinds")
    run = load("text").run_
    inputs = run.inputs(dataset_from(["My saw is so great."]))
    x, lexicon = torch.from_numpy(inputs.take(np.arange(1))), run.codes.renderer
    assert lexicon.reworded(x, torch.zeros(1, 2)).equal(x)
    moved = (lexicon.reworded(x, torch.tensor([[0.3, -0.3]])) - x)[0, :, :-1]
    assert moved.any(1)[[0, 1, 3, 5, 6]].tolist() == [False, False, False, True, False]


def test_changed_weights_and_a_wrong_model(tiny_bart, tiny_backbone, tmp_path, monkeypatch):
    copy = shutil.copytree(tiny_bart, tmp_path / "bart")
    model = Disentangler(backbone=copy, settings=SMALL).fit(TEXTS, Y)
    with pytest.raises(UnbraidError, match="wording is not in its code"):
        model.decode(model.encode(TEXTS[:1]).code)
    weights = {
        name: 2 * value
        for name, value in safetensors.torch.load_file(copy / "model.safetensors").items()
    }
    bart_named.cache_clear()
    safetensors.torch.save_file(weights, copy / "model.safetensors", {"format": "pt"})
    with pytest.raises(UnbraidError, match="have changed"):
        model.predict(["Something new."])
    bart_named.cache_clear()
    (copy / "model.safetensors").unlink()
    torch.save(weights, copy / "pytorch_model.bin")
    for folder, message in ((copy, "as safetensors"), (tiny_backbone, "needs a BART")):
        with pytest.raises(UnbraidError, match=message):
            plan_of(str(folder))


@pytest.mark.skipif(not os.environ.get("UNBRAID_FULL_TESTS"), reason="it downloads BART")
def test_the_real_bart_learns_and_gives_texts_back():
    settings = {
        "training.batch_size": 16,
        "network.token_size": 128,
        "training.learning_rate": 4e-3,
    }
    model = Disentangler(steps=250, settings=settings).fit(TEXTS, Y)
    assert model.evaluate()["accuracy"] > 0.9
    rows = model.run_.split.train[:6]
    texts = [TEXTS[row] for row in rows]
    assert (model.decode(model.encode(texts)) == texts).mean() > 0.5
