"""The scikit-learn face of a run."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, check_random_state

from unbraid.core.errors import UnbraidError
from unbraid.core.settings import flatten
from unbraid.data.dataset import Dataset, typed
from unbraid.data.in_memory import dataset_from
from unbraid.evaluation import editing
from unbraid.evaluation.scoring import evaluate
from unbraid.methods.base import Method
from unbraid.methods.registry import register
from unbraid.report.run_page import write_report
from unbraid.runs.fitting import fit
from unbraid.runs.folder import RunFolder
from unbraid.runs.plan import make_plan
from unbraid.runs.run import Run


@dataclass(frozen=True)
class Codes:
    """Posterior means, (N, D). `content` and `style` are None where the code is not split."""

    code: np.ndarray
    content_size: int | None = None

    @property
    def content(self) -> np.ndarray | None:
        return None if self.content_size is None else self.code[:, : self.content_size]

    @property
    def style(self) -> np.ndarray | None:
        return None if self.content_size is None else self.code[:, self.content_size :]


class Disentangler(ClassifierMixin, TransformerMixin, BaseEstimator):
    """Learns a code of the samples and, where there are labels, a classifier on its content.

    Samples are arrays of pictures, a list of picture files, or anything the command line reads.

    Args:
        method: a name, or settings such as `unbraid.methods.Clear(beta=0.1)`. Settings left out
            come from the preset. By default it is chosen by the supervision that `fit` is given.
        preset: "fast" or "paper".
        steps: training steps, by default the preset's.
        device: "auto", "cpu", "cuda" or "mps".
        settings: any others, such as `{"data.held_out": 0}` to train on every sample.
        random_state: the seed of the split, the weights and the batches.
    """

    def __init__(
        self,
        method: str | Method | None = None,
        *,
        preset: str = "fast",
        steps: int | None = None,
        device: str = "auto",
        settings: Mapping[str, Any] | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.method = method
        self.preset = preset
        self.steps = steps
        self.device = device
        self.settings = settings
        self.random_state = random_state

    def fit(
        self, X: Any, y: Any = None, *, groups: Any = None, factors: Any = None, pairs: Any = None
    ) -> Self:
        """Trains on all but the held-out share.

        Args:
            groups: each sample's style. It serves the scores, and reaches training only with the
                setting `method.groups="given"`.
            factors: (N, K), from which pairs are drawn.
            pairs: a partner for each sample, or (P, 2) row numbers; or a tuple of either and k,
                the number of factors in which each pair differs.
        """
        self.run_ = fit(make_plan(dataset_from(X, y, groups, factors, pairs), self._dotted()))
        return self

    def _dotted(self) -> dict[str, Any]:
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        dotted: dict[str, Any] = {
            "preset": self.preset,
            "seed": int(seed),
            "training.device": self.device,
        }
        if isinstance(self.method, Method):
            chosen = self.method.model_dump(exclude_unset=True)
            dotted |= flatten({"method": {"name": register(type(self.method)).name, **chosen}})
        elif self.method is not None:
            dotted["method.name"] = self.method
        dotted |= flatten(self.settings or {})
        return dotted if self.steps is None else dotted | {"training.steps": self.steps}

    @property
    def _run(self) -> Run:
        check_is_fitted(self, "run_")
        return self.run_

    @property
    def classes_(self) -> np.ndarray:
        """The labels, of the type they were given in, in the order of `predict_proba`'s columns."""
        data = self._run.data
        if not data.classes:
            raise AttributeError("The model was fitted without labels, so it has no classes_.")
        return np.sort(typed(data.classes, data.label_type))

    def predict_proba(self, X: Any, prior: str = "balanced") -> np.ndarray:
        """(N, classes). The prior "training" suits data that is like the training data."""
        data = self._run.data
        shares = self._run.predict_proba(_new(X), prior)
        # scikit-learn's scorers expect text labels in alphabetical order, "10" before "2".
        return shares[:, typed(data.classes, data.label_type).argsort()]

    def predict(self, X: Any, prior: str = "balanced") -> np.ndarray:
        best = self.predict_proba(X, prior).argmax(1)
        return self.classes_[best]

    def encode(self, X: Any) -> Codes:
        return Codes(self._run.codes(_new(X)), self._run.config.method.content)

    def transform(self, X: Any) -> np.ndarray:
        """The content code, or the whole code where there is no split."""
        codes = self.encode(X)
        return codes.code[:, : codes.content_size]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        method = self._run.config.method
        stem = "content" if method.content else "code"
        return np.array([f"{stem}_{n}" for n in range(method.content or method.code_size)], object)

    def decode(self, codes: Codes | Any) -> np.ndarray:
        """Samples with the size, axes and scale of those in training."""
        code = np.array(codes.code if isinstance(codes, Codes) else codes, np.float32)
        size = self._run.config.method.code_size
        if code.ndim != 2 or code.shape[1] != size:
            raise UnbraidError(f"decode takes whole codes, of shape (N, {size}), not {code.shape}.")
        return self._run.data.format.restore(self._run.decode(torch.from_numpy(code)))

    def swap(self, content: Any, style: Any) -> np.ndarray:
        """A grid (len(content), len(style), ...): each content drawn in each style."""
        codes = (torch.from_numpy(self.encode(side).code) for side in (content, style))
        cells = editing.swap_grid(self._run, *codes)
        restored = self._run.data.format.restore(cells.flatten(0, 1))
        return restored.reshape(*cells.shape[:2], *restored.shape[1:])

    def evaluate(
        self, X: Any = None, y: Any = None, *, groups: Any = None, factors: Any = None
    ) -> dict[str, float]:
        """The scores that `unbraid evaluate` prints, on the held-out part unless data is given."""
        return evaluate(
            self._run, None if X is None else dataset_from(X, y, groups, factors)
        ).scores

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Writes the folder that `unbraid train` writes, with its scores and report."""
        run, folder = self._run, RunFolder(Path(path))
        folder.require_writable(overwrite, "Pass overwrite=True, or choose another path.")
        folder.begin(run.config, run.data)
        folder.finish(run)
        write_report(run, folder)


def _new(X: Any) -> Dataset:
    return dataset_from(X, need_labels=False)


def load(path: str | os.PathLike[str]) -> Disentangler:
    """Opens a run folder. It needs no training data and no network, and unpickles nothing."""
    run = RunFolder(Path(path)).load()
    config = run.config
    rest = {
        key: value
        for key, value in config.dotted().items()
        if "." in key and not key.startswith("method.")
    }
    for key in ("training.steps", "training.epochs", "training.device", "training.threads"):
        del rest[key]
    model = Disentangler(
        config.method,
        preset=config.preset,
        steps=config.training.steps,
        settings=rest,
        random_state=config.seed,
    )
    model.run_ = run
    return model
