"""InfoE: how well a linear model reads a factor from the code."""

import numpy as np
from scipy.optimize import minimize

# Those of scikit-learn's LogisticRegression. On a separable factor the limits decide the loss.
_LBFGS = {"maxiter": 100, "maxls": 50, "gtol": 1e-4, "ftol": 64 * np.finfo(float).eps}
_LEAST_PROBABILITY = np.finfo(float).eps


def explicitness(code: np.ndarray, factor: np.ndarray) -> float:
    """Gives 1 less an unpenalised, class-balanced logistic regression's log loss over a guess's.

    It takes scikit-learn's steps, with a softmax that is several times faster.
    """
    _, classes, sizes = np.unique(factor, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        return 0.0
    inputs = np.vstack([code.T, np.ones(len(code))])  # feature, point
    weighted = inputs / (len(sizes) * sizes[classes])
    own = classes, np.arange(len(code))
    fixed = int(len(sizes) == 2)  # with two classes the first has no weights

    def fitted(flat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Gives each point's loss, and its (classes, points) probabilities."""
        logits = np.pad(flat.reshape(-1, len(inputs)), ((fixed, 0), (0, 0))) @ inputs
        logits -= logits.max(0)
        right = logits[own]
        total = np.exp(logits, out=logits).sum(0)
        return np.log(total) - right, np.multiply(logits, 1 / total, out=logits)

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        losses, errors = fitted(flat)
        errors[own] -= 1
        return losses @ weighted[-1], (errors[fixed:] @ weighted.T).ravel()

    start = np.zeros((len(sizes) - fixed) * len(inputs))
    losses = fitted(minimize(objective, start, method="L-BFGS-B", jac=True, options=_LBFGS).x)[0]
    # Given only zeros, a class-balanced model predicts every class alike.
    return float(1 - np.minimum(losses, -np.log(_LEAST_PROBABILITY)).mean() / np.log(len(sizes)))
