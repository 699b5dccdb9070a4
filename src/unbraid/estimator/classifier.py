"""The scikit-learn classifier."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from unbraid.data.dataset import typed
from unbraid.estimator.base import Estimator
from unbraid.sources.in_memory import dataset_from


class Disentangler(ClassifierMixin, Estimator):
    """A model of a short code for each sample and, from labels, a classifier on its content.

    It is a scikit-learn classifier and transformer, so it works in pipelines and searches.

    Args:
        method: a name such as "clear", "file.py:Class", or an object with its settings, such as
            `unbraid.methods.Clear(beta=0.1)`. By default a table gets "linear", which trains no
            network. Other data gets "clear-debiased" for labels, "sw-vae" for pairs or factors,
            and "beta-tcvae" for samples alone, and so does a table with a setting for a network.
        preset: where the settings that you leave out come from: "fast", our best recipe for the
            data, or "paper", the published one.
        steps: updates of a network's weights; by default the preset's number.
        device: "auto" (CUDA or else the CPU), "cpu", "cuda" or "mps".
        settings: any other settings by their dotted names, such as `{"data.held_out": 0.3}`.
            The command `unbraid list settings` shows them all.
        backbone: a frozen pretrained model, by its name on the Hugging Face hub or its folder.
            "auto" chooses between frozen features and a trained ResNet, as `unbraid train` does.
            Pictures are then learned from its features, in place of their pixels. With "none",
            labelled photographs get networks that can draw them from their codes. A torch module
            of your own serves too. It gets (B, C, H, W) floats as they are, and bytes from 0 to 1.
        encoder: your own module, from a batch of B samples to (B, 2 * code size): means, then
            log-variances. It is copied, and the copy is trained.
        decoder: your own module, from (B, code size) to samples. For pictures it gives logits.
        random_state: the seed of the split, the weights and the batches.

    Examples:
        >>> import unbraid
        >>> from sklearn.datasets import load_wine
        >>> from sklearn.model_selection import train_test_split
        >>> X, X_new, y, y_new = train_test_split(*load_wine(return_X_y=True), random_state=0)
        >>> model = unbraid.Disentangler().fit(X, y)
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
        >>> model = unbraid.Disentangler(settings={"classifier.select": "lda"})
        >>> known = {"groups": site, "params": {"sites": site}}
        >>> cross_val_score(model, X, y, cv=GroupKFold(2), **known).shape
        (2,)
    """

    # With metadata routing, sites and the like arrive unasked, and groups go to the splitter.
    __metadata_request__fit = {"sites": True, "subjects": True, "covariates": True, "groups": False}
    __metadata_request__predict = __metadata_request__predict_proba = {"sites": True}

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        groups: Any = None,
        factors: Any = None,
        pairs: Any = None,
        sequences: Any = None,
        sites: Any = None,
        subjects: Any = None,
        covariates: Any = None,
    ) -> Self:
        """Learns from all rows of a table. A network holds a fifth out, for `evaluate`.

        Args:
            X: N samples. Rows are a DataFrame, an AnnData or an array (N, F). Pictures are an array
                (N, H, W), (N, H, W, C) or (N, C, H, W), or a list of files or Pillow images. Texts
                are a list of strings. A Dataset, a DataLoader, a path and a built-in name work too.
            y: (N,) class labels of any type. None or NaN marks a sample without one, which trains
                only the autoencoder.
            groups: (N,) each sample's style, only to score by. To train with it, use `sites`.
            factors: (N, K) true factors. Pairs are drawn from them, and the code scored by them.
            pairs: (N, ...) a partner for each sample, or (P, 2) row numbers; or a tuple of either
                and k, the number of factors in which each pair differs.
            sequences: (N,) the clip or series of each sample, in place of `pairs`. Its samples are
                in the order of their rows, and are all held out or none of them.
            sites: (N,) each sample's site or scanner, for training to guard against; or (N, S)
                columns that together make the site. Predicting never needs them.
            subjects: (N,) the patient or unit of each sample. A subject's samples are all held
                out, or none of them.
            covariates: (N,) or (N, C) real variation, such as age, which `unbraid harmonize` is to
                keep. A column of X with the same name is no feature.

        Returns:
            The fitted model itself.
        """
        known = {"subjects": subjects, "sites": sites, "covariates": covariates}
        known |= {"pairs": pairs, "sequences": sequences}
        return self._fit(dataset_from(X, y, groups, factors, **known), groups is not None)

    @property
    def classes_(self) -> np.ndarray:
        """Gives the labels, in their given type and in the order of `predict_proba`'s columns."""
        data = self._run.data
        if not data.classes:
            raise AttributeError("The model was fitted without labels, so it has no classes_.")
        return np.sort(typed(data.classes, data.label_type))

    def predict_proba(self, X: Any, prior: str = "balanced", *, sites: Any = None) -> np.ndarray:
        """Predicts the probability of each class for each sample.

        Args:
            X: N samples of the kind that trained the model.
            prior: "balanced" takes every class as equally likely in every style. "training" puts
                back the shares seen in training, and suits data that is like the training data.
            sites: (N,) each sample's site. Only a model from `adapt` uses them, and without them
                it goes by the site that a sample is most like.

        Returns:
            (N, classes), with the columns in the order of `classes_`.
        """
        data = self._run.data
        shares = self._run.predict_proba(self._new(X, sites=sites), prior)
        # scikit-learn's scorers expect text labels in alphabetical order, "10" before "2".
        return shares[:, typed(data.classes, data.label_type).argsort()]

    def predict(self, X: Any, prior: str = "balanced", *, sites: Any = None) -> np.ndarray:
        """Predicts the likeliest class of each sample.

        Args:
            X: N samples of the kind that trained the model.
            prior: "balanced" or "training", as in `predict_proba`.
            sites: as in `predict_proba`.

        Returns:
            (N,) labels, of the type that `fit` was given.
        """
        best = self.predict_proba(X, prior, sites=sites).argmax(1)
        return self.classes_[best]
