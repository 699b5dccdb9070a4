"""The scikit-learn face of a run."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas
import torch
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, check_random_state
from torch import nn

from unbraid.core.errors import UnbraidError, warn
from unbraid.core.settings import flatten
from unbraid.data.dataset import Dataset, typed
from unbraid.data.inputs import Rendered
from unbraid.data.texts import Texts
from unbraid.evaluation import editing
from unbraid.evaluation.scoring import evaluate
from unbraid.methods.base import Method
from unbraid.pipeline.fitting import fit
from unbraid.pipeline.in_memory import dataset_from
from unbraid.pipeline.plan import make_plan
from unbraid.report.run_page import write_report
from unbraid.runs.claiming import claimed
from unbraid.runs.folder import RunFolder
from unbraid.runs.run import Run
from unbraid.runs.schema import to_saved

_AT_ONCE = 64


@dataclass(frozen=True)
class Codes:
    """Posterior means, (N, D). `content` and `style` are None where the code is not split.

    The codes of texts keep those `texts`, since decoding needs their tokens' codes too.
    """

    code: np.ndarray
    content_size: int | None = None
    texts: tuple[str, ...] | None = field(default=None, repr=False)

    @property
    def content(self) -> np.ndarray | None:
        return None if self.content_size is None else self.code[:, : self.content_size]

    @property
    def style(self) -> np.ndarray | None:
        return None if self.content_size is None else self.code[:, self.content_size :]


class Disentangler(ClassifierMixin, TransformerMixin, BaseEstimator):
    """Learns a code of the samples and, where there are labels, a classifier on its content.

    Samples are an array of pictures or vectors, a DataFrame, a list of texts or of picture files, a
    torch Dataset, or anything the command line reads.

    Args:
        method: a name, or settings such as `unbraid.methods.Clear(beta=0.1)`. Settings left out
            come from the preset. By default it is chosen by the supervision that `fit` is given.
        preset: "fast" or "paper".
        steps: training steps, by default the preset's.
        device: "auto" (CUDA or else the CPU), "cpu", "cuda" or "mps".
        settings: any others, such as `{"data.held_out": 0}` to train on every sample.
        backbone: a frozen pretrained model, by name or folder.
        encoder: your own module, from a batch of samples to (B, 2 * code size): means, then
            log-variances. It is copied, and the copy trained.
        decoder: your own module, from (B, code size) to samples, for pictures as logits.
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
        backbone: str | None = None,
        encoder: nn.Module | None = None,
        decoder: nn.Module | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.method = method
        self.preset = preset
        self.steps = steps
        self.device = device
        self.settings = settings
        self.backbone = backbone
        self.encoder = encoder
        self.decoder = decoder
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        groups: Any = None,
        factors: Any = None,
        pairs: Any = None,
        subjects: Any = None,
    ) -> Self:
        """Trains on all but the held-out share.

        Args:
            groups: each sample's style. It serves the scores, and reaches training only with the
                setting `method.groups="given"`.
            factors: (N, K), from which pairs are drawn.
            pairs: a partner for each sample, or (P, 2) row numbers; or a tuple of either and k,
                the number of factors in which each pair differs.
        """
        dataset = dataset_from(X, y, groups, factors, pairs, subjects=subjects)
        self.run_ = fit(make_plan(dataset, self._dotted()), own=_own(self.encoder, self.decoder))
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
            dotted |= flatten({"method": {"name": type(self.method), **chosen}})
        elif self.method is not None:
            dotted["method.name"] = self.method
        if self.backbone is not None:
            dotted["data.backbone"] = os.fspath(self.backbone)
        if own := list(_own(self.encoder, self.decoder)):
            dotted["network.own"] = "both" if len(own) == 2 else own[0]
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

    @property
    def n_features_in_(self) -> int:
        return len(self._table().offered)

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not self._table().named:
            raise AttributeError("The model was fitted on an array, whose columns have no names.")
        return np.array(self._table().offered, object)

    def _table(self) -> Any:
        if not (format_ := self._run.data.format).features:
            raise AttributeError("Only a model of tables or vectors counts its features.")
        return format_

    def _new(self, X: Any) -> Dataset:
        return dataset_from(X, need_labels=False, expected=self._run.input_spec)

    def _encoded(self, dataset: Dataset) -> editing.EncodedSamples:
        return editing.EncodedSamples.of(self._run, self._run.inputs(dataset), dataset.rows)

    def predict_proba(self, X: Any, prior: str = "balanced") -> np.ndarray:
        """(N, classes). The prior "training" suits data that is like the training data."""
        data = self._run.data
        shares = self._run.predict_proba(self._new(X), prior)
        # scikit-learn's scorers expect text labels in alphabetical order, "10" before "2".
        return shares[:, typed(data.classes, data.label_type).argsort()]

    def predict(self, X: Any, prior: str = "balanced") -> np.ndarray:
        best = self.predict_proba(X, prior).argmax(1)
        return self.classes_[best]

    def encode(self, X: Any) -> Codes:
        dataset = self._new(X)
        texts = dataset.samples.texts if isinstance(dataset.samples, Texts) else None
        code = self._run.codes(dataset)
        self._run.warn_of_training_samples(dataset)
        return Codes(code, self._run.config.method.content, texts)

    def transform(self, X: Any) -> np.ndarray:
        """The content code, or the whole code where there is no split."""
        codes = self.encode(X)
        return codes.code[:, : codes.content_size]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        method = self._run.config.method
        stem = "content" if method.content else "code"
        return np.array([f"{stem}_{n}" for n in range(method.content or method.code_size)], object)

    def decode(self, codes: Codes | Any) -> Any:
        """Samples like those in training: pictures of their size and scale, rows, or texts.

        With a backbone they are the nearest training pictures, as small RGB bytes.
        """
        code = np.array(codes.code if isinstance(codes, Codes) else codes, np.float32)
        size = self._run.config.method.code_size
        if code.ndim != 2 or code.shape[1] != size:
            raise UnbraidError(f"decode takes whole codes, of shape (N, {size}), not {code.shape}.")
        texts, drawn = getattr(codes, "texts", None), []
        if self._run.modality.holds == "text" and len(texts or ()) != len(code):
            raise UnbraidError(
                "A text's wording is not in its code. Pass what encode gave, or an edit of it such "
                "as dataclasses.replace(codes, code=new)."
            )
        for start in range(0, len(code), _AT_ONCE):
            rows = slice(start, start + _AT_ONCE)
            source = self._encoded(Dataset(Texts(texts[rows]))).posterior if texts else None
            drawn += self._run.draw(torch.from_numpy(code[rows]), source)
        return self._restored(drawn)

    def _restored(self, drawn: list[Rendered]) -> Any:
        if (renderer := self._run.renderer).note:
            warn(f"{renderer.note}. {renderer.explanation}")
        return self._run.data.format.restore(drawn)

    def swap(self, content: Any, style: Any) -> Any:
        """A grid (len(content), len(style), ...): each content drawn in each style.

        For named columns it is a DataFrame, indexed by the content's row and the style's.
        """
        sides = [self._new(side) for side in (content, style)]
        cells = editing.swaps(self._run, *map(self._encoded, sides)).cells
        editing.warn_of_training_rows(self._run, sides)
        restored, shape = (
            self._restored([cell for row in cells for cell in row]),
            (len(cells), len(cells[0])),
        )
        if isinstance(restored, np.ndarray):
            return restored.reshape(*shape, *restored.shape[1:])
        index = pandas.MultiIndex.from_product(map(range, shape), names=["content", "style"])
        return restored.set_axis(index)

    def evaluate(
        self, X: Any = None, y: Any = None, *, groups: Any = None, factors: Any = None
    ) -> dict[str, float]:
        """The scores that `unbraid evaluate` prints, on the held-out part unless data is given."""
        return evaluate(
            self._run,
            None
            if X is None
            else dataset_from(X, y, groups, factors, expected=self._run.input_spec),
        ).scores

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Writes the folder that `unbraid train` writes, with its scores and report."""
        run, folder = self._run, RunFolder(Path(path))
        run.require_whole()
        remedy = "Pass overwrite=True, or choose another path."
        with claimed(folder, overwrite=overwrite, remedy=remedy) as target:
            target.begin(run.config, run.data)
            target.finish(run)
            write_report(run, target)


def _own(encoder: nn.Module | None, decoder: nn.Module | None) -> dict[str, nn.Module]:
    return {
        name: module
        for name, module in (("encoder", encoder), ("decoder", decoder))
        if module is not None
    }


def load(
    path: str | os.PathLike[str],
    *,
    encoder: nn.Module | None = None,
    decoder: nn.Module | None = None,
) -> Disentangler:
    """Opens a run folder. It needs no training data, and unpickles nothing.

    A run with networks of your own needs them again, untrained or not.
    """
    run = RunFolder(Path(path)).load(_own(encoder, decoder))
    config = run.config
    rest = {
        key: value
        for key, value in config.dotted().items()
        if "." in key and not key.startswith("method.")
    }
    for key in ("steps", "epochs", "device", "threads", "precision", "cuda_graph", "tensorboard"):
        del rest[f"training.{key}"]
    del rest["network.own"]
    model = Disentangler(
        config.method,
        preset=config.preset,
        steps=config.training.steps,
        backbone=rest.pop("data.backbone"),
        settings=to_saved("settings", rest),
        encoder=encoder,
        decoder=decoder,
        random_state=config.seed,
    )
    model.run_ = run
    return model
