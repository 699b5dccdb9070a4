"""Settings come from the preset, the modality, the method and the user, in that order."""

import warnings

import numpy as np
import pytest
import torch
from made_up import QUICK, bars, dots, patients, reviews

from unbraid import UnbraidError, UnbraidWarning
from unbraid.losses.sparsity import Sparsity
from unbraid.methods import Clear, ClearDebiased, Needs, SplitAutoencoder, SwVae
from unbraid.planning.preparing import make_plan
from unbraid.runs.fitting import fit
from unbraid.sources.in_memory import dataset_from
from unbraid.sources.opening import open_data
from unbraid.studies.fairness import unlike_settings

TABLE = patients()


def resolved(method, x, y=None, factors=None, **settings):
    chosen = {"method.name": method} | settings
    return make_plan(dataset_from(x, y, factors=factors), chosen).config.dotted()


@pytest.mark.parametrize("base", [SplitAutoencoder, Clear])
def test_a_methods_own_value_beats_the_modalitys_and_yields_to_the_users(base, tiny_bart):
    class Inherits(base):
        name = "inherits"
        needs = Needs.LABELS

    class Tuned(Inherits):
        name = "tuned"
        tuned = {"beta": 0.7}

    data, text = reviews()[:2], {"data.backbone": tiny_bart}
    assert resolved(Inherits, *data, **text)["method.beta"] == 0.01
    assert resolved(Tuned, *data, **text)["method.beta"] == 0.7
    assert resolved(Tuned, *bars()[:2])["method.beta"] == 0.7
    assert resolved(Tuned, *data, **text, **{"method.beta": 3})["method.beta"] == 3


def with_recipe(base, settings):
    class Own(base):
        name = "own"

        @classmethod
        def recipe(cls, situation):
            return super().recipe(situation) | settings

    return Own


def test_a_recipe_beats_the_defaults_that_follow_from_the_data():
    asked = {"method.content_size": 9, "training.learning_rate": 0.5, "network.depth": 3}
    found = resolved(with_recipe(ClearDebiased, asked), TABLE, TABLE["label"])
    assert asked.items() <= found.items()
    x, factors = dots()
    assert resolved(SwVae, x, factors=factors)["network.kind"] == "windowed"
    own = with_recipe(SwVae, {"network.kind": "convolutional"})
    assert resolved(own, x, factors=factors)["network.kind"] == "convolutional"


def test_a_recipe_for_pixels_still_runs_on_a_table():
    own = with_recipe(ClearDebiased, {"network.kind": "convolutional", "method.augment": 1.0})
    found = resolved(own, TABLE, TABLE["label"])
    assert (found["network.kind"], found["method.augment"]) == ("mlp", 0)


def test_a_recipe_may_name_a_backbone(tiny_backbone):
    class OnFeatures(Clear):
        name = "on-features"

        @classmethod
        def recipe(cls, situation):
            return super().recipe(situation) | {"data.backbone": tiny_backbone}

    plan = make_plan(dataset_from(*bars(20)[:2]), {"method.name": OnFeatures})
    assert plan.format.kind == "features" and plan.config.network.kind == "mlp"


def test_partners_given_as_samples_do_not_lose_the_subjects():
    x = bars(20)[0]
    with pytest.raises(ValueError, match="row numbers"):
        dataset_from(x, pairs=x[::-1], subjects=range(20))


@pytest.mark.parametrize("x", [bars()[0], patients(120)], ids=["pictures", "table"])
def test_a_similarity_brings_its_own_temperature_and_weight(x):
    def scales(**settings):
        found = resolved("clear", x, bars()[1], **{"method.similarity": "jeffrey"} | settings)
        return found["method.temperature"], found["method.alpha"]

    assert scales(preset="paper") == (10, 10)  # the authors'
    assert scales(**{"method.temperature": 2}) == (2, 40)


def test_without_its_sparsity_term_sw_vae_has_the_network_of_its_baselines():
    x, factors = dots()
    ours, published, baseline = (
        {k: v for k, v in resolved(name, x, factors=factors, **own).items() if "network." in k}
        for name, own in (("sw-vae", {}), ("sw-vae", {"method.sparsity": "0.0"}), ("ada-gvae", {}))
    )
    assert published == baseline == ours | {"network.frequencies": 0} != ours


def test_a_subclass_of_sw_vae_with_its_own_networks_still_trains():
    class Own(SwVae):
        name = "own"

        def extra_networks(self, shape, classes):
            return {}

    x, factors = dots()
    run = fit(make_plan(dataset_from(x, factors=factors), QUICK | {"method.name": Own}))
    assert run.codes.history[-1].keys() == {"step", "reconstruction", "kl", "swap"}
    with pytest.raises(UnbraidError, match="Own.extra_networks leaves out"):
        chosen = QUICK | {"method.name": Own, "method.sparsity": 1}
        fit(make_plan(dataset_from(x, factors=factors), chosen))


def test_a_subclass_keeps_its_own_alpha_and_temperature():
    class Own(Clear):
        name = "own"
        alpha: float = 5.0
        temperature: float = 2.0

    for chosen in ({}, {"method.similarity": "jeffrey"}):
        found = resolved(Own, *bars()[:2], **chosen)
        assert (found["method.alpha"], found["method.temperature"]) == (5, 2)


def test_a_subclass_that_tunes_a_variant_gets_the_variants_defaults():
    class Own(Clear):
        name = "own"
        tuned = {"style_term": "total-correlation", "similarity": "jeffrey", "alpha": 7}

    found = resolved(Own, *bars()[:2])
    assert found["method.critic_weight"] == 5
    assert (found["method.alpha"], found["method.temperature"]) == (7, 30)


def test_a_subclass_may_use_the_names_sparsity_and_warm_up_for_its_own_ends():
    class Own(SwVae):
        name = "own"
        sparsity: float = 0.01
        warm_up: int = 100

    (x, factors), settings = dots(), QUICK | {"method.isf": True}
    plain = {"method.name": "sw-vae", "method.sparsity": 0, "method.curriculum": 0.5}
    own, usual = (
        fit(make_plan(dataset_from(x, factors=factors), settings | chosen))
        for chosen in ({"method.name": Own}, plain)
    )
    assert (own.config.method.sparsity, own.config.method.warm_up) == (0.01, 100)
    assert own.codes.history == usual.codes.history


def test_no_default_is_one_that_the_network_would_ignore():
    x, factors = dots()
    x = 1 - x  # no object on black, so no window
    assert resolved("sw-vae", x, factors=factors)["network.frequencies"] == 4
    found = resolved("sw-vae", x, factors=factors, **{"network.dropout": 0.2})
    assert (found["network.kind"], found["network.frequencies"]) == ("mlp", 0)


def test_several_processes_take_adam(monkeypatch):
    monkeypatch.setattr("unbraid.planning.preparing.processes", lambda: 2)
    x, factors = dots()
    assert resolved("sw-vae", x, factors=factors)["training.optimizer"] == "adam"


@pytest.mark.parametrize(("isf", "unlike"), [(False, []), (True, ["method.warm_up"])])
def test_a_saved_run_is_out_of_date_by_its_warm_up_only_if_it_has_one(isf, unlike):
    x, factors = dots()
    settings = {"method.name": "sw-vae", "method.isf": isf}
    config = make_plan(dataset_from(x, factors=factors), settings).config
    assert unlike_settings(config.updated({"method.warm_up": None}), config) == unlike


def test_the_sparsity_terms_price_follows_the_variance_and_not_the_token_numbers(
    tiny_bart, monkeypatch
):
    variances, forward = [], Sparsity.forward

    def spy(self, pairs, count, progress, variance):
        variances.append(variance.item())
        return forward(self, pairs, count, progress, variance)

    monkeypatch.setattr(Sparsity, "forward", spy)
    texts, labels = reviews()[:2]
    factors = np.stack([np.unique(labels, return_inverse=True)[1], np.arange(len(texts)) % 3], 1)
    settings = {"method.name": "sw-vae", "method.sparsity": 1, "data.backbone": tiny_bart}
    plan = make_plan(dataset_from(texts, factors=factors), QUICK | settings | {"training.steps": 1})
    fit(plan)
    states = torch.from_numpy(plan.inputs.take(plan.split.train))[..., :-1]
    assert 0 < variances[0] < 2 * states.square().sum((1, 2)).mean()


def test_the_windowed_network_takes_more_steps_whoever_chose_it():
    def steps(**settings):
        sprites = open_data("sprites", None)
        return make_plan(sprites, {"method.name": "ada-gvae"} | settings).config.training.steps

    assert steps() == steps(**{"network.kind": "windowed"}) == 10_000
    assert steps(**{"network.kind": "mlp"}) == 6000
    assert steps(**{"training.steps": 7}) == 7


@pytest.mark.parametrize("preset", ["fast", "paper"])
def test_isf_is_a_short_warm_up_unless_the_user_sets_the_curriculum(preset):
    x, factors = dots()
    for chosen, share in (({}, 0.05), ({"method.curriculum": 0.3}, None)):
        found = resolved("sw-vae", x, factors=factors, preset=preset, **chosen)
        assert found["method.warm_up"] == share


def test_a_cuda_graph_keeps_the_optimiser(monkeypatch):
    monkeypatch.setattr("unbraid.training.devices.pick_device", lambda _: torch.device("cuda"))
    monkeypatch.setattr("unbraid.training.devices.has_bfloat16", lambda _: False)
    (x, factors), graph = dots(), {"training.cuda_graph": "true"}
    assert resolved("sw-vae", x, factors=factors, **graph)["training.optimizer"] == "soap"


def test_beta_vae_trains_as_clear_does_on_small_labelled_pictures():
    ours, baseline = (resolved(name, *bars()[:2]) for name in ("clear", "beta-vae"))
    training = [key for key in ours if key.startswith("training.")]
    assert [baseline[key] for key in training] == [ours[key] for key in training]
    assert baseline["training.optimizer"] == "soap"


def test_few_pictures_with_factors_get_the_steps_that_the_sparsity_term_needs():
    x, factors = dots()
    for method in ("sw-vae", "ada-gvae", "beta-tcvae"):
        assert resolved(method, x, factors=factors)["training.steps"] == 3000
    assert resolved("sw-vae", x.reshape(len(x), -1), factors=factors)["training.steps"] == 400
    assert resolved("clear", *bars()[:2])["training.steps"] == 400


@pytest.mark.parametrize(
    ("method", "setting", "cause", "remedy"),
    [
        ("sw-vae", {"method.knows": "maximum"}, "pairs.k is 1", {"pairs.k": 2}),
        ("sw-vae", {"method.igf": False}, "pairs.k is 1", {"pairs.k": 2}),
        ("sw-vae", {"method.warm_up": 0.9}, "isf is off", {"method.isf": True}),
        ("sw-vae", {"method.curriculum": 0.9}, "do not grow", {"pairs.k": 2}),
        ("sw-vae-gan", {"method.curriculum": 0.9}, "isf is off", {"method.isf": True}),
        ("clear", {"method.critic_rate": 1}, "critic", {"method.style_term": "total-correlation"}),
    ],
)
def test_a_setting_without_effect_is_pointed_out(method, setting, cause, remedy):
    x = np.random.default_rng(0).random((64, 8, 8))
    factors = np.indices((4, 4, 4)).reshape(3, -1).T
    with pytest.warns(UnbraidWarning, match=f"{next(iter(setting))} has no effect.*{cause}"):
        resolved(method, x, factors[:, 0], factors, **setting)
    for settings in ({}, setting | remedy):
        with warnings.catch_warnings():
            warnings.filterwarnings("error", ".*has no effect")
            resolved(method, x, factors[:, 0], factors, **settings)


@pytest.mark.parametrize("preset", ["fast", "paper"])
@pytest.mark.parametrize("method", ["sw-vae", "sw-vae-gan", "clear"])
def test_a_runs_own_settings_draw_no_warning_when_it_resumes(method, preset):
    x, factors = dots()
    saved = resolved(method, x, factors[:, 0], factors, preset=preset)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*has no effect")
        assert resolved(method, x, factors[:, 0], factors, **saved) == saved


def test_another_methods_setting_names_the_methods_that_have_it():
    with pytest.raises(UnbraidError, match="Choose a method that has it: sw-vae, sw-vae-gan"):
        resolved("clear", *bars()[:2], **{"method.sparsity": 1})
    with pytest.raises(UnbraidError, match="Did you mean 'method.beta'"):
        resolved("clear", *bars()[:2], **{"method.bata": 1})
