"""What the classifier and the regressor share: settings, codes, swaps, adapting and saving."""

import copy
import os
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted, check_random_state

from unbraid.core.errors import UnbraidError, log, warn
from unbraid.core.settings import flatten
from unbraid.data.dataset import Dataset, typed
from unbraid.estimator.drawings import DrawingMixin
from unbraid.methods.base import Method, Recipe
from unbraid.methods.importing import resolved
from unbraid.methods.registry import method_named, registered
from unbraid.planning.photographs import backbone_setting, with_photograph_network
from unbraid.report.adapting_words import adaptation_lines
from unbraid.report.run_page import write_run
from unbraid.runs import adapting
from unbraid.runs.fitting import fit, plan_for
from unbraid.runs.folder import RunFolder
from unbraid.runs.run import Run
from unbraid.runs.training_samples import warn_of_training_samples
from unbraid.scoring.evaluation import evaluate
from unbraid.sources.in_memory import dataset_from

if TYPE_CHECKING:
    from torch import nn


@dataclass(frozen=True)
class Codes:
    """The codes of N samples, as their posteriors' means. `Disentangler.encode` gives them.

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
        """Gives the (N, content size) leading columns of `code`."""
        return None if self.content_size is None else self.code[:, : self.content_size]

    @property
    def style(self) -> np.ndarray | None:
        """Gives the (N, D - content size) columns of `code` that follow the content."""
        return None if self.content_size is None else self.code[:, self.content_size :]


class Estimator(DrawingMixin, TransformerMixin, BaseEstimator):
    """A run with the face of scikit-learn. `Disentangler` explains the parameters."""

    run_: Run

    def __init__(
        self,
        method: str | Method | None = None,
        *,
        preset: str = "fast",
        steps: int | None = None,
        device: str = "auto",
        settings: Mapping[str, Any] | None = None,
        backbone: "str | nn.Module | None" = None,
        encoder: "nn.Module | None" = None,
        decoder: "nn.Module | None" = None,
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

    def set_params(self, **params: Any) -> Self:
        """Sets parameters. In a grid, `settings__classifier.select` and its like name one setting.

        Args:
            **params: the new values by name.
        """
        own = {key[10:]: params.pop(key) for key in list(params) if key.startswith("settings__")}
        super().set_params(**params)
        if own:
            self.settings = flatten(self.settings or {}) | own
        return self

    def _fit(self, dataset: Dataset, has_groups: bool) -> Self:
        with backbone_setting(self.backbone, dataset) as backbone:
            plan = plan_for(dataset, with_photograph_network(dataset, backbone | self._dotted()))
        debiasing = plan.config.method.debiasing
        if has_groups and debiasing and debiasing.groups != "given":
            warn("groups= serves only the scores. For training to use them, pass them as sites=.")
        self.run_ = fit(plan, own=own_networks(self.encoder, self.decoder))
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
        if own := list(own_networks(self.encoder, self.decoder)):
            dotted["network.own"] = "both" if len(own) == 2 else own[0]
        dotted |= flatten(self.settings or {})
        return dotted if self.steps is None else dotted | {"training.steps": self.steps}

    @property
    def _run(self) -> Run:
        check_is_fitted(self, "run_")
        return self.run_

    @property
    def n_features_in_(self) -> int:
        """Gives the number of columns in training. Only a model of tables has it."""
        return len(self._table().offered)

    @property
    def feature_names_in_(self) -> np.ndarray:
        """Gives the names of the columns in training, where they had any."""
        if not self._table().named:
            raise AttributeError("The model was fitted on an array, whose columns have no names.")
        return np.array(self._table().offered, object)

    @property
    def coef_(self) -> pandas.DataFrame:
        """Gives the mean slope of each class's logit, or of the number, along a table's features.

        A numeric column counts in standard deviations, and a category has a column for each value.
        """
        run, names = self._run, self._table().vector_names
        if not (scorer := run.sites.scorer):
            raise AttributeError(
                "Only a selected classifier or regressor has coefficients. If the run is from an "
                "earlier release, train it again."
            )
        slopes = scorer.mean_slopes(run.inputs(run.held_out).vectors(run.held_out.rows))
        target = run.data.columns.get("target", "y")
        index = [target] if run.data.cuts else typed(run.data.classes, run.data.label_type)
        return self._by_column(slopes.T, index, range(len(names))).sort_index()

    @property
    def site_effects_(self) -> pandas.DataFrame:
        """Gives how far each site shifts each feature of a table, in the units of `coef_`."""
        model, format_ = self._run.sites, self._table()
        if not (model.names and model.effects):
            raise AttributeError("site_effects_ needs a model that was fitted with y and sites.")
        return self._by_column(model.effects.shifts, model.names, format_.signal_columns)

    def _by_column(self, values: np.ndarray, index: Any, places: Any) -> pandas.DataFrame:
        """Puts the features in the order of X's columns, with 0 for those that were left out."""
        names, parts = self._table().vector_names, defaultdict(list)
        frame = pandas.DataFrame(values, index, [names[n][1] for n in places])
        for place in self._table().signal_columns:
            parts[names[place][0]].append(names[place][1])
        order = [part for name in self._table().offered for part in parts.get(name, [name])]
        return frame.reindex(columns=order, fill_value=0.0)

    def _table(self) -> Any:
        if not (format_ := self._run.data.format).features:
            raise AttributeError("Only a model of tables or vectors counts its features.")
        return format_

    def _new(self, X: Any, **known: Any) -> Dataset:
        return dataset_from(X, need_labels=False, expected=self._run.input_spec, **known)

    def adapt(
        self, X: Any, sites: Any = None, *, subjects: Any = None, covariates: Any = None
    ) -> Self:
        """Fits a copy to unlabelled samples from new sites, or to more samples from known ones.

        Where the evidence is poor it changes no prediction, and warns. The copy's `adaptation_`
        says what was found and done.

        Args:
            X: N samples of the kind that trained the model.
            sites: (N,) each sample's site. By default they are all from one new site.
            subjects: (N,) each sample's patient or unit, whose samples then count as one.
            covariates: as in `fit`. They help `unbraid harmonize` with a new site.

        Returns:
            Another fitted model. This one stays as it is.
        """
        adapted = copy.copy(self)
        new = self._new(X, sites=sites, subjects=subjects, covariates=covariates)
        adapted.run_ = adapting.adapt(self._run, new)
        lines = adaptation_lines(adapted.run_, self._run)
        found = adapted.run_.sites.adaptation
        if found and found.outcomes and not found.fits:
            warn(" ".join(lines))
        for line in lines:
            log.info(line)
        return adapted

    @property
    def adaptation_(self) -> pandas.DataFrame:
        """Gives a row for each site that `adapt` saw. Only an adapted model has it.

        Its columns are `samples`, the distances `shift` and `scatter`, the `decision`, how
        many predictions `changed`, and by which `method`.
        """
        if (found := self._run.sites.adaptation) is None:
            raise AttributeError("Only the model that adapt returns has adaptation_.")
        rows = [(*o[:2], *o.novelty[:2], o.decision, o.changed, o.method) for o in found.outcomes]
        names = ["site", "samples", "shift", "scatter", "decision", "changed", "method"]
        return pandas.DataFrame(rows, columns=names).set_index("site")

    def encode(self, X: Any) -> Codes:
        """Encodes each sample. It warns of training samples, whose codes give the label away.

        Args:
            X: N samples of the kind that trained the model.

        Returns:
            The (N, D) `code`, with its `content` and `style` where the method splits it.
        """
        dataset = self._new(X)
        texts = tuple(dataset.samples[dataset.rows]) if self._run.modality.keeps_wording else None
        code = self._run.encoded(dataset)
        warn_of_training_samples(self._run, dataset)
        return Codes(code, self._run.config.method.content, texts)

    def transform(self, X: Any) -> np.ndarray:
        """Gives the content code as features for another model, or all of a code without parts.

        Args:
            X: N samples of the kind that trained the model.

        Returns:
            (N, content size) float32.
        """
        codes = self.encode(X)
        return codes.code[:, : codes.content_size]

    def fit_transform(self, X: Any, y: Any = None, **known: Any) -> np.ndarray:
        """Fits, and gives the same samples' codes for the next step of a Pipeline.

        They have learned from the labels, so they part the classes better than new samples' will.

        Args:
            X: N samples, as in `fit`.
            y: as in `fit`.
            **known: the other arguments of `fit`.
        """
        run = self.fit(X, y, **known)._run
        return run.encoded(self._new(X))[:, : run.config.method.content]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Gives names for the columns of `transform`, such as "content_0".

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
            units, or texts. With frozen features, the nearest training pictures as RGB bytes.
        """
        from unbraid.scoring.editing import decoded  # and with it PyTorch

        code = np.array(codes.code if isinstance(codes, Codes) else codes, np.float32)
        size = self._run.config.method.code_size
        if code.ndim != 2 or code.shape[1] != size:
            raise UnbraidError(f"decode takes whole codes, of shape (N, {size}), not {code.shape}.")
        if len(bad := np.flatnonzero(~np.isfinite(code).all(1))):
            raise UnbraidError(
                f"The code in row {bad[0]} holds NaN or an infinite value. Give finite numbers."
            )
        texts = getattr(codes, "texts", None)
        if self._run.modality.keeps_wording and len(texts or ()) != len(code):
            raise UnbraidError(
                "A text's wording is not in its code. Pass what encode gave, or an edit of it such "
                "as dataclasses.replace(codes, code=new)."
            )
        return self._restored(decoded(self._run, code, texts), self._run.codes.renderer.note)

    @property
    def history_(self) -> pandas.DataFrame:
        """Gives each term of the loss over the steps of training. Only a network has it."""
        if not (networks := self._run.networks):
            raise AttributeError("The model trained no network, so it has no history_.")
        return pandas.DataFrame(networks.history).astype({"step": int}).set_index("step")

    def evaluate(
        self, X: Any = None, y: Any = None, *, groups: Any = None, factors: Any = None
    ) -> dict[str, float]:
        """Gives every score that applies, as `unbraid evaluate` prints them.

        Args:
            X: N samples to score. By default, those that `fit` held out or cross-validated on.
            y: (N,) their labels or targets, for accuracy, gMIG and the like.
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
        remedy = "Pass overwrite=True, or choose another path."
        write_run(self._run, RunFolder(Path(path)), overwrite, remedy)

    def export(self, path: str | os.PathLike[str], overwrite: bool = False) -> dict[str, Any]:
        """Writes the encoder and the classifier as ONNX, as `unbraid export` does.

        Args:
            path: the .onnx file.
            overwrite: replace a file that is there.

        Returns:
            A description of its inputs and outputs.
        """
        from unbraid.writers.onnx_export import export  # and with it PyTorch

        if (path := Path(path).expanduser()).exists() and not overwrite:
            raise UnbraidError(f"{path} exists. Pass overwrite=True, or choose another path.")
        return export(self._run, path)


def own_networks(encoder: "nn.Module | None", decoder: "nn.Module | None") -> dict[str, Any]:
    """Gives the networks that the user supplied, by name."""
    modules = {"encoder": encoder, "decoder": decoder}
    return {name: module for name, module in modules.items() if module is not None}
