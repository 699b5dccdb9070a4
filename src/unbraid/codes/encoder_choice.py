"""Choosing between a backbone's frozen features and a ResNet that trains on, by a trial of both.

Frozen features know everyday objects, and miss the shape of a nucleus. The trial is within the
training rows, on pictures as they are, and varied in style as those of another site would be.
"""

from dataclasses import replace

import numpy as np
import torch

from unbraid.codes.batches import labelled_batches
from unbraid.codes.building import build_model
from unbraid.codes.model import encoding_on
from unbraid.core.errors import log
from unbraid.core.grouping import log_priors, numbered
from unbraid.core.processes import as_in_first
from unbraid.core.seeds import stream
from unbraid.core.threads import cpu_setup
from unbraid.data.dataset import Dataset
from unbraid.modalities.base import Dotted
from unbraid.planning import photographs
from unbraid.planning.config import config_from
from unbraid.planning.plan import Plan
from unbraid.planning.preparing import make_plan
from unbraid.sites.predicting.candidates import Candidate, Labelled, fit_candidates
from unbraid.splits.sampling import evenly
from unbraid.splits.splits import units_of
from unbraid.splits.splitters import StratifiedHoldOut
from unbraid.training.loop import train

# Caps on time: the ResNet's steps, the pictures that the features' probe learns from, and those
# that both are tested on.
_STEPS, _FITTED, _TESTED = (60, 240), 400, 200
# What the ResNet may yet gain. On X-rays it trailed by 0.03 after 240 steps, and in the end was
# 0.11 ahead on the test set.
_MARGIN = 0.05
_SURE = 3.0  # the standard errors of a lead that spares the longer trial


def plan_with_encoder(dataset: Dataset, settings: Dotted) -> Plan:
    """Makes the plan for settings whose backbone is `AUTO`."""
    first, *others = photographs.encoder_options(dataset, settings)
    plan = make_plan(dataset, first)
    if others and plan.format.picture_channels in (1, 3) and as_in_first(_frozen_is_better(plan)):
        plan = make_plan(dataset, others[0])
    if name := plan.config.data.backbone:
        how = "trains on" if (pixels := plan.modality.on_pixels) else "gives frozen features"
        other = f"--backbone {photographs.BACKBONE}" if pixels else "--set network.kind=resnet"
        log.info(f"{name} {how}. For another encoder, give {other} or --backbone none")
    return plan


def _frozen_is_better(plan: Plan) -> bool:
    """Tells whether the features are clearly ahead, and not clearly behind in another style.

    A tie goes to the ResNet, since its trial is a short one. An unsure lead must hold against a
    longer one.
    """
    (rows, y), seed = plan.labelled(), plan.config.seed
    units = numbered(units_of(plan.dataset, rows))
    fit, test = next(StratifiedHoldOut(0.25, seed + 2).split(rows, y, units))
    test = test[evenly(y[test], _TESTED, seed)]
    if min(len(set(y[fit])), len(set(y[test]))) < 2:
        log.info("Too few subjects show the classes to try frozen features beside the ResNet")
        return False
    log.info("Trying frozen features and a trained ResNet on some of the training pictures")
    changes = ",".join(plan.config.data.varied & {"colour", "sharpness"}) or "none"
    styled = plan.config.data.model_copy(update={"vary": changes})
    x = torch.from_numpy(plan.inputs.take(rows[test]))
    x = torch.cat([x, plan.modality.varied(x, plan.format, styled, stream(seed, "trial"))])
    weights = 1 / np.bincount(y[test])[y[test]] / len(set(y[test]))
    with cpu_setup(plan.config.training.threads):
        few = fit[evenly(y[fit], _FITTED, seed)]
        frozen = weights * (_of_features(plan, rows[few], y[few], x).reshape(2, -1) == y[test])
        for steps in sorted({min(most, plan.config.training.steps) for most in _STEPS}):
            said = _of_resnet(plan, rows[fit], y[fit], x, steps)
            trained = weights * (said.reshape(2, -1) == y[test])
            scores = "frozen {:.0%} and {:.0%}, ResNet {:.0%} and {:.0%}"
            log.info(
                "Balanced accuracy as they are, and in changed styles: "
                f"{scores.format(*frozen.sum(1), *trained.sum(1))} after {steps} steps"
            )
            of_subjects = np.array([np.bincount(units[test], one) for one in frozen - trained])
            leads, errors = of_subjects.sum(1), np.linalg.norm(of_subjects, axis=1)
            if leads[0] <= max(errors[0], _MARGIN) or leads[1] < -2 * errors[1]:
                return False
            if leads[0] > _SURE * errors[0]:
                break
    return True


def _of_features(plan: Plan, rows: np.ndarray, y: np.ndarray, new: torch.Tensor) -> np.ndarray:
    pictures = torch.cat([torch.from_numpy(plan.inputs.take(rows)), new])
    x = plan.modality.frozen_features(pictures, photographs.BACKBONE, plan.config.training.device)
    x = (x - x[: len(y)].mean(0)) / (x[: len(y)].std(0) + 1e-4)
    data = Labelled(x[: len(y)], y, 0 * y, rows, len(plan.classes))
    return fit_candidates([Candidate("logistic", 0.2, 0)], data)[0](x[len(y) :]).argmax(1)


def _of_resnet(
    plan: Plan, rows: np.ndarray, y: np.ndarray, new: torch.Tensor, steps: int
) -> np.ndarray:
    kept = {k: v for k, v in plan.config.dotted().items() if not k.startswith("method.")}
    short = {"training.steps": steps, "training.tensorboard": None}
    config = config_from(kept | short | {"method.name": "plain", "method.augment": 0})
    model = build_model(config, plan.format, len(plan.classes)).model
    plan.modality.pretrain(model["encoder"], config.data)
    offsets = log_priors(np.bincount(y, minlength=len(plan.classes))[None])
    batches = labelled_batches(replace(plan, config=config), rows, y, 0 * y, offsets)
    train(model, config.method.phases(), batches, config.training, config.seed, None, "Trying")
    model = encoding_on(config.training.device, model)
    with torch.no_grad():
        logits = torch.cat([model["classifier"](model.encode(x).mean) for x in new.split(32)])
    return logits.argmax(1).numpy()
