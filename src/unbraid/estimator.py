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
from unbraid.methods.base import Method, Recipe
from unbraid.methods.clear_debiased import ClearDebiased
from unbraid.methods.importing import resolved
from unbraid.methods.registry import method_named, registered
from unbraid.pipeline.fitting import fit
from unbraid.pipeline.in_memory import dataset_from
from unbraid.pipeline.plan import make_plan
from unbraid.report.run_page import write_report
from unbraid.runs.claiming import claimed
from unbraid.runs.folder import RunFolder
from unbraid.runs.run import Run
from unbraid.runs.schema import to_saved
from unbraid.training.settings import HARDWARE

_AT_ONCE = 64


@dataclass(frozen=True)
class Codes:
    """What `Disentangler.encode` gives: the code of each of N samples, as its posterior's mean.

    `content` and `style` are None for a method that does not split its code.

    Attributes:
        code: (N, D), the whole code.
        content_size: how many of its leading columns are content.
        texts: the texts that were encoded, since decoding one needs its wording too.
    """

    code: np.ndarray
    content_size: int | None = None
    texts: tuple[str, ...] | None = field(default=None, repr=False)

    @property
    def content(self) -> np.ndarray | None:
        """(N, content size), the leading columns of `code`."""
        return None if self.content_size is None else self.code[:, : self.content_size]

    @property
    def style(self) -> np.ndarray | None:
        """(N, D - content size), the other columns."""
        return None if self.content_size is None else self.code[:, self.content_size :]


class Disentangler(ClassifierMixin, TransformerMixin, BaseEstimator):
    """Learns a short code for each sample and, from labels, a classifier on the code's content.

    It is a scikit-learn classifier and transformer, so it works in pipelines and searches.

    Args:
        method: a name such as "clear", "file.py:Class", or an object with its settings, such as
            `unbraid.methods.Clear(beta=0.1)`. By default it is "clear-debiased" for labels,
            "sw-vae" for pairs or factors, and "beta-tcvae" for samples alone.
        preset: where the settings that you leave out come from: "fast", our best recipe for the
            data, or "paper", the published one.
        steps: updates of the weights; by default the preset's number. On tables, text and a
            backbone, the default method selects its classifier first, and this does not change it.
        device: "auto" (CUDA or else the CPU), "cpu", "cuda" or "mps".
        settings: any other settings by their dotted names, such as `{"data.held_out": 0}` to train
            on every sample. The command `unbraid list settings` shows them all.
        backbone: a frozen pretrained model, by its name on the Hugging Face hub or its folder.
            Pictures are then learned from its features, in place of their pixels.
        encoder: your own module, from a batch of B samples to (B, 2 * code size): means, then
            log-variances. It is copied, and the copy is trained.
        decoder: your own module, from (B, code size) to samples. For pictures it gives logits.
        random_state: the seed of the split, the weights and the batches.

    Examples:
        >>> import unbraid
        >>> from sklearn.datasets import load_wine
        >>> from sklearn.model_selection import train_test_split
        >>> X, X_new, y, y_new = train_test_split(*load_wine(return_X_y=True), random_state=0)
        >>> model = unbraid.Disentangler(steps=200).fit(X, y)
        >>> model.score(X_new, y_new) > 0.9
        True
        >>> codes = model.encode(X_new)
        >>> codes.content.shape, codes.style.shape
        ((45, 5), (45, 27))
        >>> model.swap(content=X_new[:2], style=X_new[2:5]).shape
        (2, 3, 13)

        In cross-validation `groups` goes to the splitter, and `params` to `fit`.

        >>> from sklearn.model_selection import GroupKFold, cross_val_score
        >>> site = [row % 2 for row in range(len(X))]
        >>> model = unbraid.Disentangler(steps=5, settings={"classifier.select": "lda"})
        >>> known = {"groups": site, "params": {"sites": site}}
        >>> cross_val_score(model, X, y, cv=GroupKFold(2), **known).shape
        (2,)
    """

    # With metadata routing, sites and subjects arrive unasked, and groups go to the splitter.
    __metadata_request__fit = {"sites": True, "subjects": True, "groups": False}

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
        sites: Any = None,
        subjects: Any = None,
    ) -> Self:
        """Trains on four fifths of the samples, and holds the rest out for `evaluate`.

        Args:
            X: N samples. Rows are a DataFrame or an array (N, F). Pictures are an array (N, H, W),
                (N, H, W, C) or (N, C, H, W), or a list of files or Pillow images. Texts are a list
                of strings. A torch Dataset, a path and a built-in name work too.
            y: (N,) class labels of any type. None or NaN marks a sample without one.
            groups: (N,) each sample's style, only to score by. To train with it, use `sites`.
            factors: (N, K) true factors. Pairs are drawn from them, and the code scored by them.
            pairs: (N, ...) a partner for each sample, or (P, 2) row numbers; or a tuple of either
                and k, the number of factors in which each pair differs.
            sites: (N,) each sample's site or scanner, for training to guard against; or (N, S)
                columns that together make the site. Predicting never needs them.
            subjects: (N,) the patient or unit of each sample. A subject's samples are all held
                out, or none of them.

        Returns:
            The fitted model itself.
        """
        dataset = dataset_from(X, y, groups, factors, pairs, subjects=subjects, sites=sites)
        plan = make_plan(dataset, self._dotted())
        debiasing = plan.config.method.debiasing
        if groups is not None and debiasing and debiasing.groups != "given":
            warn("groups= serves only the scores. For training to use them, pass them as sites=.")
        self.run_ = fit(plan, own=_own(self.encoder, self.decoder))
        return self

    def _dotted(self) -> dict[str, Any]:
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        dotted: Recipe = {"preset": self.preset, "seed": int(seed), "training.device": self.device}
        if isinstance(self.method, Method):
            chosen = self.method.model_dump(exclude_unset=True)
            dotted |= flatten({"method": {"name": type(self.method), **chosen}})
        elif self.method is not None:
            dotted["method.name"] = self.method
            if isinstance(self.method, str) and ".py:" in self.method:
                with registered([]):
                    dotted["method.name"] = method_named(resolved(self.method))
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
        """The number of columns in training. Only a model of tables has it."""
        return len(self._table().offered)

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of those columns, where they had any."""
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
        """The probability of each class for each sample.

        Args:
            X: N samples of the kind that trained the model.
            prior: "balanced" takes every class as equally likely in every style. "training" puts
                back the shares seen in training, and suits data that is like the training data.

        Returns:
            (N, classes), with the columns in the order of `classes_`.
        """
        data = self._run.data
        shares = self._run.predict_proba(self._new(X), prior)
        # scikit-learn's scorers expect text labels in alphabetical order, "10" before "2".
        return shares[:, typed(data.classes, data.label_type).argsort()]

    def predict(self, X: Any, prior: str = "balanced") -> np.ndarray:
        """The likeliest class of each sample.

        Args:
            X: N samples of the kind that trained the model.
            prior: "balanced" or "training", as in `predict_proba`.

        Returns:
            (N,) labels, of the type that `fit` was given.
        """
        best = self.predict_proba(X, prior).argmax(1)
        return self.classes_[best]

    def encode(self, X: Any) -> Codes:
        """The code of each sample. It warns of training samples, whose codes give the label away.

        Args:
            X: N samples of the kind that trained the model.

        Returns:
            The (N, D) `code`, with its `content` and `style` where the method splits it.
        """
        dataset = self._new(X)
        texts = tuple(dataset.samples[dataset.rows]) if self._run.modality.keeps_wording else None
        code = self._run.codes(dataset)
        self._run.warn_of_training_samples(dataset)
        return Codes(code, self._run.config.method.content, texts)

    def transform(self, X: Any) -> np.ndarray:
        """The content code as features for another model, or the whole code if it has no parts.

        Args:
            X: N samples of the kind that trained the model.

        Returns:
            (N, content size) float32.
        """
        codes = self.encode(X)
        return codes.code[:, : codes.content_size]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Names for the columns of `transform`, such as "content_0".

        Args:
            input_features: ignored. scikit-learn passes it.
        """
        method = self._run.config.method
        stem = "content" if method.content else "code"
        return np.array([f"{stem}_{n}" for n in range(method.content or method.code_size)], object)

    def decode(self, codes: Codes | Any) -> Any:
        """Draws a sample from each code.

        Args:
            codes: what `encode` gave, or an array (N, D) of whole codes. For texts it must be the
                former, or an edit of it such as `dataclasses.replace(codes, code=edited)`.

        Returns:
            N samples like those in training: pictures of their size and scale, rows in their
            units, or texts. With a backbone, the nearest training pictures as 48x48 RGB bytes.
        """
        code = np.array(codes.code if isinstance(codes, Codes) else codes, np.float32)
        size = self._run.config.method.code_size
        if code.ndim != 2 or code.shape[1] != size:
            raise UnbraidError(f"decode takes whole codes, of shape (N, {size}), not {code.shape}.")
        texts, drawn = getattr(codes, "texts", None), []
        if self._run.modality.keeps_wording and len(texts or ()) != len(code):
            raise UnbraidError(
                "A text's wording is not in its code. Pass what encode gave, or an edit of it such "
                "as dataclasses.replace(codes, code=new)."
            )
        for start in range(0, len(code), _AT_ONCE):
            rows = slice(start, start + _AT_ONCE)
            source = self._encoded(Dataset(Texts(texts[rows]))).posterior if texts else None
            drawn += self._run.draw(torch.from_numpy(code[rows]), source)
        return self._restored(drawn, self._run.renderer.note)

    def _restored(self, drawn: list[Rendered], note: str) -> Any:
        if note:
            warn(f"{note}. {self._run.renderer.explanation}")
        return self._run.data.format.restore(drawn)

    def swap(self, content: Any, style: Any, *, full_size: bool = False) -> Any:
        """Draws each sample's content in each other sample's style.

        Args:
            content: A samples, which give the rows of the grid their content.
            style: B samples, which give the columns their style.
            full_size: with a backbone, keep drawn swaps at 64x64. Otherwise they have the 48x48
                of `decode`.

        Returns:
            An array (A, B, ...) of samples as `decode` gives them. For named columns it is a
            DataFrame of A * B rows, indexed by the content's place and the style's.
        """
        sides = [self._new(side) for side in (content, style)]
        sheet = editing.swaps(self._run, *map(self._encoded, sides))
        editing.warn_of_training_rows(self._run, sides)
        cells = [cell for row in sheet.cells for cell in row]
        cells = cells if full_size else list(self._run.renderer.at_drawn_size(cells))
        restored = self._restored(cells, sheet.note)
        shape = len(sheet.cells), len(sheet.cells[0])
        if isinstance(restored, np.ndarray):
            return restored.reshape(*shape, *restored.shape[1:])
        index = pandas.MultiIndex.from_product(map(range, shape), names=["content", "style"])
        return restored.set_axis(index)

    def evaluate(
        self, X: Any = None, y: Any = None, *, groups: Any = None, factors: Any = None
    ) -> dict[str, float]:
        """Every score that applies, as `unbraid evaluate` prints them.

        Args:
            X: N samples to score. By default, those that `fit` held out.
            y: (N,) their labels, for accuracy, gMIG and the like.
            groups: (N,) their styles, for the accuracy of the worst group.
            factors: (N, K) their true factors, for MIG, DCI and the like.

        Returns:
            Each score by its name, such as "balanced_accuracy".
        """
        spec = self._run.input_spec
        dataset = None if X is None else dataset_from(X, y, groups, factors, expected=spec)
        return evaluate(self._run, dataset).scores

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Writes the folder that `unbraid train` writes, with its scores and report.html.

        The folder holds the held-out samples, so share it as you would your data.

        Args:
            path: the folder, which is made if need be.
            overwrite: replace a run that is there, once this one is written whole.
        """
        run, folder = self._run, RunFolder(Path(path))
        run.require_whole()
        remedy = "Pass overwrite=True, or choose another path."
        with claimed(folder, overwrite=overwrite, remedy=remedy) as target:
            target.begin(run.config, run.data)
            target.finish(run)
            write_report(run, target)


def _own(encoder: nn.Module | None, decoder: nn.Module | None) -> dict[str, nn.Module]:
    modules = {"encoder": encoder, "decoder": decoder}
    return {name: module for name, module in modules.items() if module is not None}


def load(
    path: str | os.PathLike[str],
    *,
    encoder: nn.Module | None = None,
    decoder: nn.Module | None = None,
) -> Disentangler:
    """Opens a saved run. It needs no training data, and unpickles nothing.

    Args:
        path: a folder that `Disentangler.save` or `unbraid train` wrote, in any release.
        encoder: if the run had an encoder of your own, that module again, trained or not.
        decoder: likewise.

    Returns:
        The fitted model.

    Examples:
        >>> import unbraid
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> unbraid.Disentangler(steps=100).fit(X, y).save("iris")
        >>> unbraid.load("iris").predict(X[:2]).tolist()
        [0, 0]
    """
    run = RunFolder(Path(path)).load(_own(encoder, decoder))
    config = run.config
    rest = {k: v for k, v in config.dotted().items() if "." in k and not k.startswith("method.")}
    for key in ("steps", "epochs", *HARDWARE):
        del rest[f"training.{key}"]
    del rest["network.own"]
    # What training chose for this method is chosen again, so that another method can be fitted.
    default = type(config.method) is ClearDebiased and config.preset == "fast"
    if default and config.classifier.select == run.modality.classifiers:
        del rest["classifier.select"]
    usual = run.modality.drawing_steps(config.method, len(run.data.classes), config.dotted())
    if 0 < config.drawing.steps == usual:
        del rest["drawing.steps"], rest["data.rewording"]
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
