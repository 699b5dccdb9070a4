"""A user's scikit-learn estimator with a new head."""

import copy
from typing import Any, Self

import numpy as np
import pandas
from scipy import sparse
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from unbraid.core.errors import UnbraidError
from unbraid.data.dataset import Categories
from unbraid.data.predictions import Predictions
from unbraid.sites.leaning.refitting import Head
from unbraid.sites.leaning.shifts import log_odds


class OpenedEstimator:
    """The `features` that enter its last step for each sample, and the `own` scores it gives."""

    def __init__(self, model: Any, x: Any, predictions: Predictions) -> None:
        self.model = copy.deepcopy(getattr(model, "best_estimator_", model))
        if not hasattr(self.model, "classes_" if predictions.classes else "predict"):
            raise UnbraidError(
                f"The model is a {type(model).__name__}, whose features cannot be seen. Audit its "
                "torch module or its scikit-learn estimator, or fit a Disentangler with sites=."
            )
        self.places = np.arange(1)  # of the model's classes among the audit's
        if predictions.classes:
            self.places = Categories.of(self.model.classes_).matched_to(predictions.classes).numbers
            if sorted(self.places) != [*range(len(predictions.classes))]:
                raise UnbraidError("y has a class that the model does not know. Leave that out.")
        self._coding = _coding_of(self._entering(x))
        self.features, self.own = self.seen(x)

    def _entering(self, x: Any) -> Any:
        step, entering = self.model, x
        while isinstance(step, Pipeline):
            step, entering = step[-1], step[:-1].transform(entering) if len(step) > 1 else entering
        if sparse.issparse(entering):
            return entering
        if np.ndim(entering) != 2:
            raise UnbraidError(
                "The estimator's last step takes no table of features, so it has no head to refit. "
                "Audit a Pipeline whose earlier steps make the features."
            )
        return pandas.DataFrame(entering).infer_objects().rename(columns=str)

    def seen(self, x: Any) -> tuple[Any, np.ndarray]:
        """Gives the samples' features, and the model's scores in the order of the audit."""
        features, model = self._coding.transform(self._entering(x)), self.model
        if len(self.places) == 1:
            return features, np.reshape(model.predict(x), (-1, 1))
        if hasattr(model, "predict_proba"):
            own = log_odds(model.predict_proba(x))
        else:
            own = 1.0 * (np.reshape(model.predict(x), (-1, 1)) == model.classes_)
        return features, own[:, self.places.argsort()]

    def with_head(self, head: Head) -> BaseEstimator:
        """Gives an estimator that predicts with the head. It keeps none of the samples."""
        opened = copy.copy(self)
        del opened.features, opened.own
        return (RefittedRegressor if len(self.places) == 1 else RefittedClassifier)(opened, head)


def _coding_of(features: Any) -> Any:
    if sparse.issparse(features):
        return FunctionTransformer().fit(features)
    numbers = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler())
    others = OneHotEncoder(handle_unknown="ignore")
    picked = make_column_selector(dtype_include="number")
    return make_column_transformer((numbers, picked), remainder=others).fit(features)


class _Refitted(BaseEstimator):
    def __init__(self, opened: OpenedEstimator, head: Head) -> None:
        self.opened, self.head = opened, head

    def __repr__(self, *_: Any) -> str:
        return f"{type(self).__name__}({self.opened.model!r})"

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def fit(self, X: Any, y: Any = None) -> Self:
        """Changes nothing, as in scikit-learn's `FrozenEstimator`."""
        return self


class RefittedRegressor(RegressorMixin, _Refitted):
    """A copy of a user's regressor, with a new head."""

    def predict(self, X: Any) -> np.ndarray:
        """Predicts the number for each sample."""
        return self.head(*self.opened.seen(X))[:, 0]


class RefittedClassifier(ClassifierMixin, _Refitted):
    """A copy of a user's classifier, with a new head."""

    @property
    def classes_(self) -> np.ndarray:
        """Gives the classes of the model."""
        return np.asarray(self.opened.model.classes_)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predicts the probability of each of the `classes_`, which it takes as equally common."""
        return np.asarray(softmax(self.head(*self.opened.seen(X)), 1)[:, self.opened.places])

    def predict(self, X: Any) -> np.ndarray:
        """Predicts the likeliest class of each sample."""
        return self.classes_[self.predict_proba(X).argmax(1)]
