"""Settings come from the preset, the modality, the method and the user, in that order."""

import pytest
import torch
from made_up import QUICK, bars, dots, patients, reviews

from unbraid import UnbraidError
from unbraid.methods import BetaTcvae, Clear, ClearDebiased, Needs, SplitAutoencoder, SwVae
from unbraid.pipeline.fitting import fit
from unbraid.pipeline.in_memory import dataset_from
from unbraid.pipeline.plan import make_plan
from unbraid.pipeline.sources import open_data

TABLE = patients()


def resolved(method, x, y=None, factors=None, **settings):
    chosen = {"method.name": method} | settings
    return make_plan(dataset_from(x, y, factors=factors), chosen).config.dotted()


@pytest.mark.parametrize("base", [SplitAutoencoder, Clear, BetaTcvae])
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
    assert run.history[-1].keys() == {"step", "reconstruction", "kl", "swap"}
    with pytest.raises(UnbraidError, match="Own.extra_networks leaves out"):
        chosen = QUICK | {"method.name": Own, "method.sparsity": 1}
        fit(make_plan(dataset_from(x, factors=factors), chosen))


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


def test_a_cuda_graph_takes_adam(monkeypatch):
    monkeypatch.setattr("unbraid.pipeline.configuring.pick_device", lambda _: torch.device("cuda"))
    (x, factors), graph = dots(), {"training.cuda_graph": "true"}
    assert resolved("sw-vae", x, factors=factors, **graph)["training.optimizer"] == "adam"
    assert resolved("ml-vae", x, factors[:, 0], **graph)["training.optimizer"] == "adam"
    with pytest.raises(UnbraidError, match="needs training.optimizer=adam"):
        resolved("sw-vae", x, factors=factors, **graph | {"training.optimizer": "soap"})


def test_beta_vae_trains_as_clear_does_on_small_labelled_pictures():
    ours, baseline = (resolved(name, *bars()[:2]) for name in ("clear", "beta-vae"))
    training = [key for key in ours if key.startswith("training.")]
    assert [baseline[key] for key in training] == [ours[key] for key in training]
    assert baseline["training.optimizer"] == "soap"


def test_the_mutual_information_term_trains_with_adam():
    x, y = bars()[:2]
    assert resolved("clear", x, y)["training.optimizer"] == "soap"
    chosen = {"method.style_term": "mutual-information"}
    assert resolved("clear", x, y, **chosen)["training.optimizer"] == "adam"
