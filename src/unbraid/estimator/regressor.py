"""The scikit-learn regressor."""

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from unbraid.core.errors import UnbraidError
from unbraid.data.targets import as_numbers, with_targets
from unbraid.estimator.base import Estimator
from unbraid.sources.in_memory import dataset_from


class DisentanglerRegressor(RegressorMixin, Estimator):
    """A regressor that predicts a number, such as age, from the content of each sample's code.

    It takes the parameters of `Disentangler`, and has its methods but for `predict_proba`.

    Examples:
        >>> import unbraid
        >>> from sklearn.datasets import load_diabetes
        >>> from sklearn.model_selection import train_test_split
        >>> X, X_new, y, y_new = train_test_split(*load_diabetes(return_X_y=True), random_state=1)
        >>> model = unbraid.DisentanglerRegressor().fit(X, y)
        >>> model.score(X_new, y_new) > 0.35
        True
    """

    # With metadata routing, sites and the like arrive unasked, and groups go to the splitter.
    __metadata_request__fit = {"sites": True, "subjects": True, "covariates": True, "groups": False}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        groups: Any = None,
        sites: Any = None,
        subjects: Any = None,
        covariates: Any = None,
    ) -> Self:
        """Learns from all rows of a table. A network holds a fifth out, for `evaluate`.

        Args:
            X: N samples, as in `Disentangler.fit`.
            y: (N,) the numbers to predict. None or NaN marks a sample without one.
            groups: (N,) each sample's style, only to score by.
            sites: (N,) each sample's site. The regressor is chosen by leaving sites out.
            subjects: (N,) the patient or unit of each sample.
            covariates: (N,) or (N, C) real variation, which `unbraid harmonize` is to keep.

        Returns:
            The fitted model itself.
        """
        dataset = dataset_from(X, y, groups, subjects=subjects, sites=sites, covariates=covariates)
        if dataset.labels is None:  # in scikit-learn's words, which its users know
            raise UnbraidError(
                "DisentanglerRegressor requires y to be passed, but the target y is None."
            )
        return self._fit(with_targets(dataset, as_numbers(dataset.labels, "y")), groups is not None)

    def predict(self, X: Any) -> np.ndarray:
        """Predicts the number for each sample.

        Args:
            X: N samples of the kind that trained the model.

        Returns:
            (N,) float64, in the units of `y`.
        """
        return np.concatenate([part for _, part in self._run.predictions(self._new(X))])
