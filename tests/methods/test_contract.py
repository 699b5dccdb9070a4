"""What every registered method must do."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from made_up import QUICK, dots

from unbraid.codes.batches import batches_for
from unbraid.codes.building import build_model
from unbraid.core.batch import Step
from unbraid.core.settings import flatten
from unbraid.core.supervision import Needs
from unbraid.methods.built_in import BUILT_IN_METHODS as METHODS
from unbraid.planning.config import config_from
from unbraid.planning.labelling import fit_label_offsets
from unbraid.planning.preparing import make_plan
from unbraid.runs import fitting
from unbraid.runs.folder import RunFolder
from unbraid.runs.resuming import train_into
from unbraid.sources.in_memory import dataset_from
from unbraid.training import loop
from unbraid.training.state import TrainingState
from unbraid.training.updates import update

WITH_CRITIC = ["clear:total-correlation", "clear:mutual-information"]
pytestmark = pytest.mark.parametrize("name", [*METHODS, *WITH_CRITIC])


def method_of(name):
    return METHODS[name.partition(":")[0]]


def quick(name):
    name, _, term = name.partition(":")
    return QUICK | {"method.name": name} | ({"method.style_term": term} if term else {})


def data_for(name):
    x, factors = dots()
    if method_of(name).needs is Needs.LABELS:
        return dataset_from(x, factors[:, 1], factors[:, 0])
    return dataset_from(x, factors=factors)


def set_up(name, dataset=None, **settings):
    plan = make_plan(dataset or data_for(name), quick(name) | settings)
    model = build_model(plan.config, plan.format, len(plan.classes)).model
    return plan.config, model, batches_for(plan, fit_label_offsets(plan))(0)


@pytest.mark.parametrize("preset", ["fast", "paper"])
def test_its_config_survives_json_and_its_presets_run(name, preset):
    config, model, batch = set_up(name, preset=preset, **{"training.batch_size": 2})
    assert config_from(flatten(json.loads(json.dumps(config.tree())))) == config
    assert all(term.value.isfinite() for term in config.method.loss(model, Step(batch)).values())


def test_its_batches_hold_only_what_it_declares(name):
    x, factors = dots()
    _, _, batch = set_up(name, dataset_from(x, factors[:, 1], factors[:, 0], factors))
    held = {
        key
        for key in ("labels", "offsets", "groups", "changes", "shared")
        if getattr(batch, key) is not None
    }
    assert (
        held
        == {
            Needs.NOTHING: set(),
            Needs.LABELS: {"labels", "offsets", "groups"},
            Needs.PAIRS: {"changes"},
            Needs.NAMED_PAIRS: {"changes", "shared"},
        }[method_of(name).needs]
    )


@pytest.mark.parametrize("fault", ["blank", "identical", "one class", "no partner"])
def test_degenerate_batches_give_finite_gradients(name, fault):
    config, model, batch = set_up(name, **{"training.batch_size": 4})
    changes = {
        "blank": {"x": torch.zeros_like(batch.x)},
        "identical": {"x": batch.x[:1].expand_as(batch.x)},
        "one class": {"labels": torch.zeros(4, dtype=torch.long)},
        "no partner": {"labels": torch.arange(4)},
    }
    step = Step(replace(batch, **changes[fault]))
    for phase in config.method.phases():
        total = sum(value * weight for value, weight in phase.loss(model, step).values())
        total.backward()
        assert total.isfinite()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


def test_an_all_zero_code_in_bfloat16_is_finite_and_near_float32(name):
    cold = {"method.temperature": 0.01} if "temperature" in method_of(name).model_fields else {}
    config, model, batch = set_up(name, **{"training.batch_size": 4} | cold)
    # Taking the values off leaves the gradient's way into the encoder open.
    model["encoder"].register_forward_hook(lambda _, __, output: output - output.detach())
    values = []
    for model.in_bfloat16 in (False, True):
        torch.manual_seed(0)
        step, terms = Step(batch), {}
        for phase in config.method.phases():
            terms |= phase.loss(model, step)
        sum(value * weight for value, weight in terms.values()).backward()
        values.append({key: term.value.item() for key, term in terms.items()})
    assert values[1] == pytest.approx(values[0], rel=0.02, abs=0.01)
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


def test_each_phase_updates_only_its_own_networks(name):
    config, model, batch = set_up(name)
    phases = config.method.phases()
    state, moved = TrainingState(model, phases, config.training, False), []
    before = {key: value.clone() for key, value in model.named_parameters()}

    def note(*_):
        changed = {
            key: value.clone()
            for key, value in model.named_parameters()
            if not value.equal(before[key])
        }
        moved.append({key.split(".")[0] for key in changed})
        before.update(changed)

    for optimiser in state.optimisers:
        optimiser.register_step_post_hook(note)
    update(state, Step(batch))
    phases = [phase for phase in phases for _ in range(phase.repeats)]
    once = dict(zip(phases, moved, strict=True)).values()
    assert sorted(network for networks in once for network in networks) == sorted(
        key for key, network in model.items() if list(network.parameters())
    )
    assert all(
        networks == set(phase.networks)
        for networks, phase in zip(moved, phases, strict=True)
        if phase.networks
    )


def test_a_resumed_run_ends_as_an_unbroken_one_and_loads(name, tmp_path, monkeypatch):
    dataset, settings = data_for(name), quick(name)
    whole = fitting.fit(make_plan(dataset, settings))
    folder, done = RunFolder(tmp_path / "run"), []

    def stop_once(state, step):
        values = update(state, step)
        done.append(step.number)
        if done == [0, 1]:
            raise KeyboardInterrupt
        return values

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(loop, "update", stop_once)
    with pytest.raises(KeyboardInterrupt):
        train_into(folder, dataset, settings)
    train_into(folder, dataset, settings, resume=True)
    loaded = folder.load()
    assert done[:4] == [0, 1, 1, 2]
    torch.testing.assert_close(
        loaded.codes.model.state_dict(), whole.codes.model.state_dict(), rtol=0, atol=0
    )
    assert loaded.codes.history == whole.codes.history
    np.testing.assert_array_equal(loaded.encoded(dataset), whole.encoded(dataset))
