"""Opening a saved run as an estimator."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unbraid.estimator.base import own_networks
from unbraid.estimator.classifier import Disentangler
from unbraid.estimator.regressor import DisentanglerRegressor
from unbraid.planning.photographs import backbone_setting
from unbraid.runs.folder import RunFolder
from unbraid.training.settings import HARDWARE

if TYPE_CHECKING:
    from torch import nn


def load(
    path: str | os.PathLike[str],
    *,
    encoder: "nn.Module | None" = None,
    decoder: "nn.Module | None" = None,
    backbone: "nn.Module | None" = None,
) -> Any:
    """Opens a saved run. It needs no training data, and unpickles nothing.

    Args:
        path: a folder that `Disentangler.save` or `unbraid train` wrote, in any release.
        encoder: if the run had an encoder of your own, that module again, trained or not.
        decoder: likewise.
        backbone: if the run had a backbone of your own, that module with the same weights.

    Returns:
        The fitted `Disentangler`, or `DisentanglerRegressor` if the run predicts a number.

    Examples:
        >>> import unbraid
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> unbraid.Disentangler().fit(X, y).save("iris")
        >>> unbraid.load("iris").predict(X[:2]).tolist()
        [0, 0]
    """
    with backbone_setting(backbone):
        run = RunFolder(Path(path)).load(own_networks(encoder, decoder))
    config = run.config
    rest = {k: v for k, v in config.dotted().items() if "." in k and not k.startswith("method.")}
    for key in ("steps", "epochs", *HARDWARE):
        del rest[f"training.{key}"]
    del rest["network.own"]
    # What training chose for this method is chosen again, so that another method can be fitted.
    default = config.method.name in ("clear-debiased", "linear") and config.preset == "fast"
    if default and config.classifier.select == run.modality.classifiers:
        del rest["classifier.select"]
    usual = run.modality.drawing_steps(config.method, len(run.data.classes), config.dotted())
    if 0 < config.drawing.steps == usual:
        del rest["drawing.steps"]
    if not (config.method.trains or config.data.held_out):
        del rest["data.held_out"]
    name = rest.pop("data.backbone")
    model = (DisentanglerRegressor if run.data.cuts else Disentangler)(
        config.method,
        preset=config.preset,
        steps=config.training.steps if config.method.trains else None,
        backbone=name if backbone is None else backbone,
        settings=rest,
        encoder=encoder,
        decoder=decoder,
        random_state=config.seed,
    )
    model.run_ = run
    return model
