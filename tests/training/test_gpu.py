"""The GPU paths. What makes a step fit for a graph is tested on any machine."""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from made_up import QUICK, bars, dots, patients
from torch.fx.experimental.proxy_tensor import make_fx

from unbraid import UnbraidError, UnbraidWarning
from unbraid.codes.batches import batches_for, resident
from unbraid.codes.building import build_model
from unbraid.codes.model import encoding_on
from unbraid.core.batch import Step
from unbraid.core.supervision import Needs
from unbraid.methods.built_in import BUILT_IN_METHODS as METHODS
from unbraid.planning.labelling import fit_label_offsets
from unbraid.planning.preparing import make_plan
from unbraid.runs.fitting import fit
from unbraid.sources.in_memory import dataset_from
from unbraid.training.devices import OnCard, pick_device, training_on
from unbraid.training.state import TrainingState
from unbraid.training.updates import Replayed, update

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
SCHEDULED = {"sw-vae": {"method.knows": "maximum", "method.isf": True, "pairs.k": 2}}


def plan_of(name, table=False, **training):
    x, factors = dots()
    known = {"y": factors[:, 1]} if METHODS[name].needs is Needs.LABELS else {"factors": factors}
    settings = QUICK | SCHEDULED.get(name, {}) | {"method.name": name, "training.steps": 12}
    settings |= {f"training.{key}": value for key, value in ({"device": "cpu"} | training).items()}
    return make_plan(dataset_from(patients(len(x)) if table else x, **known), settings)


def parts_of(plan):
    return build_model(plan.config, plan.format, len(plan.classes)).model, batches_for(
        plan, fit_label_offsets(plan)
    )


@pytest.mark.parametrize(("name", "table"), [*((name, False) for name in METHODS), ("clear", True)])
def test_no_step_reads_a_value_back(name, table):
    """Tensors on the meta device have no values, so whatever would make a GPU wait fails."""
    plan, meta = plan_of(name, table), torch.device("meta")
    model, batches = parts_of(plan)
    model.to(meta)
    number = torch.tensor(3, device=meta)
    step = Step(replace(batches(0).to(meta), most_changes=number), number, 12)
    for phase in plan.config.method.phases():
        sum(value * weight for value, weight in phase.loss(model, step).values()).backward()
    assert all(parameter.grad is not None for parameter in model.parameters())


@pytest.mark.parametrize("name", ["sw-vae", "annealed-vae", "clear-debiased"])
def test_a_recorded_step_follows_its_batch_and_its_schedules(name):
    """A trace stands in for the graph: it too keeps every Python number as it was when recorded."""
    plan = plan_of(name)
    model, batches = parts_of(plan)

    def work(step):
        return {key: term.value for key, term in plan.config.method.loss(model, step).items()}

    def record(work, step):
        with torch.random.fork_rng():
            before = {key: value.clone() for key, value in model.state_dict().items()}
            traced = make_fx(lambda: work(step))()
            model.load_state_dict(before)  # a real capture does not do the work
            return traced

    replayed = Replayed(work, record, lambda work, step: work(step))
    for number in range(8):
        values, before = [], {key: value.clone() for key, value in model.state_dict().items()}
        for way in (work, replayed):
            model.load_state_dict(before)  # a loss may keep running means
            torch.manual_seed(number)
            values.append(way(Step(batches(number), number, 12)))
        torch.testing.assert_close(*values)


def test_bfloat16_is_near_float32_and_a_graph_needs_cuda():
    full, half = (
        fit(plan_of("clear", precision=p)).codes.history[0] for p in ("float32", "bfloat16")
    )
    assert half != full and half == pytest.approx(full, rel=0.05)
    with pytest.raises(UnbraidError, match="needs one process on a CUDA device"):
        plan_of("clear", cuda_graph=True)


def test_resident_samples_equal_those_converted_on_demand():
    inputs, rows = plan_of("clear").inputs, np.arange(3, 40, 2)
    kept = resident(inputs, rows, torch.device("cpu"), 2**20)
    assert (kept(rows[::-3]).numpy() == inputs.take(rows[::-3])).all()
    assert resident(inputs, rows, torch.device("cpu"), 100) is None


@needs_cuda
@pytest.mark.parametrize("name", METHODS)
def test_a_graph_trains_as_single_steps_do(name):
    on_card = partial(plan_of, name, device="cuda", precision="float32")
    single, graph = (fit(on_card(cuda_graph=replay)).codes.history for replay in (False, True))
    for ours, expected in zip(graph, single, strict=True):
        assert ours == pytest.approx(expected, rel=0.05, abs=0.02)


@needs_cuda
@pytest.mark.parametrize("optimizer", ["adam", "soap", "muon"])
def test_a_graph_keeps_up_with_each_optimiser_and_resumes(optimizer, tmp_path, monkeypatch):
    on_card = partial(plan_of, "beta-vae", device="cuda", precision="float32", steps=240)
    graph, single = (on_card(optimizer=optimizer, cuda_graph=replay) for replay in (True, False))
    follow, checkpoint = TrainingState.follow, tmp_path / "checkpoint"

    def interrupting(state, number):
        follow(state, number)
        if number == 120:
            state.step = number + 1
            state.save(checkpoint)
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(TrainingState, "follow", interrupting)
        fit(graph)
    runs = fit(single), fit(graph), fit(graph, lambda: checkpoint)
    ends = [np.mean([row["reconstruction"] for row in run.codes.history[-10:]]) for run in runs]
    assert ends[1:] == pytest.approx([ends[0]] * 2, rel=0.05)


@needs_cuda
def test_a_resnet_predicts_on_the_card_as_on_the_cpu(tiny_resnet):
    x, y, _ = bars(60, (32, 40))
    settings = QUICK | {"network.kind": "resnet", "data.backbone": tiny_resnet}
    run = fit(make_plan(data := dataset_from(x, y), settings))
    assert isinstance(encoding_on(run.codes.device, run.codes.model)["encoder"], OnCard)
    on_cpu = replace(run, networks=replace(run.codes, device="cpu"))
    np.testing.assert_allclose(run.predict_proba(data), on_cpu.predict_proba(data), atol=1e-5)


@needs_cuda
@pytest.mark.parametrize("name", METHODS)
def test_a_step_on_the_card_never_waits_for_it(name):
    plan, card = plan_of(name, device="cuda", optimizer="adam"), torch.device("cuda")
    model, batches = parts_of(plan)
    model.to(card).in_bfloat16 = True
    state = TrainingState(model, plan.config.method.phases(), plan.config.training, False)
    update(state, Step(batches(0).to(card)))
    torch.cuda.set_sync_debug_mode("error")
    try:
        values = update(state, Step(batches(1).to(card)))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(value.isfinite() for value in values.values())


@pytest.mark.skipif(
    not (torch.cuda.is_available() or torch.backends.mps.is_available()), reason="there is no GPU"
)
def test_training_on_the_gpu_ends_on_the_cpu():
    run = fit(plan_of("clear", device="auto" if torch.cuda.is_available() else "mps", steps=100))
    assert run.codes.history[-1]["reconstruction"] < run.codes.history[0]["reconstruction"]
    assert run.codes.model.device.type == "cpu"


def test_a_mac_trains_on_its_cpu_unless_one_process_asks_otherwise(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert (pick_device("auto").type, pick_device("mps").type) == ("cpu", "mps")
    monkeypatch.setattr("unbraid.training.devices.processes", lambda: 2)
    with pytest.warns(UnbraidWarning, match="use the CPU"):
        assert pick_device("mps").type == "cpu"


@pytest.mark.parametrize("kind", ["convolutional", "clear"])
def test_for_apples_gpu_batch_norm_never_meets_channels_last(kind, monkeypatch):
    """The layers run on the CPU here, set up as they would be there."""
    x, y, _ = bars(20, (28, 28))
    plan = make_plan(dataset_from(x, y), QUICK | {"method.name": "clear", "network.kind": kind})

    def gradients_and_strides(device):
        (model, batches), strides, batch_norm = parts_of(plan), [], torch.batch_norm

        def watched(x, *arguments):
            output = batch_norm(x, *arguments)
            strides.append(x.stride(-1))
            output.grad_fn.register_prehook(lambda back: strides.append(back[0].stride(-1)))
            return output

        with monkeypatch.context() as patch:
            patch.setattr(model, "to", lambda device: model)
            patch.setattr(torch, "batch_norm", watched)
            torch.manual_seed(0)
            with training_on(torch.device(device), model):
                terms = plan.config.method.loss(model, Step(batches(0)))
                sum(term.value for term in terms.values()).backward()
        return torch.cat([weight.grad.flatten() for weight in model.parameters()]), set(strides)

    usual, careful = map(gradients_and_strides, ("cpu", "mps"))
    assert careful[1] == {1} != usual[1]
    assert (careful[0] - usual[0]).norm() < 0.01 * usual[0].norm()


def test_training_selects_its_card_and_makes_cudnn_deterministic(monkeypatch):
    chosen, cudnn, model = [], torch.backends.cudnn, torch.nn.Identity()
    monkeypatch.setattr(torch.cuda, "device", lambda card: nullcontext(chosen.append(card)))
    monkeypatch.setattr(cudnn, "benchmark", True)
    with training_on(torch.device("cuda:1"), model):
        assert (chosen, cudnn.deterministic) == ([torch.device("cuda:1")], True)
        assert not cudnn.benchmark
    assert (cudnn.deterministic, cudnn.benchmark) == (False, True)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="there is no second CUDA device")
def test_a_graph_trains_on_the_second_card():
    run = fit(plan_of("clear", device="cuda:1", cuda_graph=True, steps=100))
    assert run.codes.history[-1]["reconstruction"] < run.codes.history[5]["reconstruction"]
