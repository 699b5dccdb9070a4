"""The scikit-learn estimators."""

from unbraid.estimator.base import Codes
from unbraid.estimator.classifier import Disentangler
from unbraid.estimator.harmonizer import Harmonizer
from unbraid.estimator.loading import load
from unbraid.estimator.regressor import DisentanglerRegressor

__all__ = ["Codes", "Disentangler", "DisentanglerRegressor", "Harmonizer", "load"]
