"""The classifiers that a run chooses among. Each takes every class as equally likely."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Literal, NamedTuple

import numpy as np
from scipy.optimize import minimize

from unbraid.core.grouping import contingency_table, log_priors
from unbraid.core.seeds import stream
from unbraid.sites.effects import SiteEffects

Family = Literal["lda", "logistic", "mlp"]
# The perceptron's hidden units, its batch size and a numerical floor under its gradients; then the
# grids that cross-validation chooses from. Selection was tuned as a whole. "Sensitivity" in
# benchmarks/RESULTS.md tries other values.
HIDDEN, _BATCH, _FLOOR = 128, 64, 1e-12
_SHRINKAGES, PENALTIES = (0.003, 0.03, 0.3, 3.0), (0.02, 0.2, 2.0)
_ABSENT = -1e4  # the logit of a class that has no sample to learn from


@dataclass(frozen=True)
class Labelled:
    """A set of (N, F) features of about unit variance, with each row's class, group and subject.

    Attributes:
        floor: as in `log_priors`.
        max_steps: of a candidate that is trained by gradient descent.
    """

    x: np.ndarray
    y: np.ndarray
    groups: np.ndarray
    subjects: np.ndarray
    classes: int
    floor: float = 3e-4
    seed: int = 0
    max_steps: int = 3000

    def __getitem__(self, rows: np.ndarray) -> "Labelled":
        parts = {key: getattr(self, key)[rows] for key in ("x", "y", "groups", "subjects")}
        return replace(self, **parts)

    @cached_property
    def counts(self) -> np.ndarray:
        """Counts the rows in each cell, as (groups, classes)."""
        return contingency_table(self.groups, self.y, (self.groups.max() + 1, self.classes))

    @cached_property
    def offsets(self) -> np.ndarray:
        """Gives the (N, classes) values of log p(class | the row's group) - log p(class)."""
        overall = log_priors(self.counts.sum(0)[None], self.floor)
        return (log_priors(self.counts, self.floor) - overall)[self.groups]

    @cached_property
    def weights(self) -> np.ndarray:
        """Gives (N,) weights, which add up to 1 and are the same in sum for every class."""
        weights = 1 / self.counts.sum(0)[self.y]
        return (weights / weights.sum()).astype(np.float32)

    @cached_property
    def principal_axes(self) -> tuple[np.ndarray, np.ndarray]:
        """Gives the second moments of `x`, as eigenvalues and eigenvectors."""
        moments, axes = np.linalg.eigh((self.x.T * self.weights) @ self.x)
        return moments.clip(0), axes

    @cached_property
    def rotated(self) -> np.ndarray:
        """Gives `x` along those axes."""
        return self.x @ self.principal_axes[1]


class Candidate(NamedTuple):
    """One way to fit a classifier.

    Attributes:
        penalty: LDA's shrinkage, the MLP's weight decay, or logistic regression's L2 penalty as a
            multiple of features over rows.
        strength: how much of the groups' effect training takes out, from 0 to 1.
    """

    family: Family
    penalty: float
    strength: float


class Scorer(NamedTuple):
    """A predictor: `x @ weight + bias`, plus the output of a hidden layer, which may be empty."""

    weight: np.ndarray
    bias: np.ndarray
    to_hidden: np.ndarray
    hidden_bias: np.ndarray
    from_hidden: np.ndarray

    @classmethod
    def linear(cls, weight: np.ndarray, bias: np.ndarray) -> "Scorer":
        """Makes a scorer with no hidden layer."""
        return cls(weight, bias, weight[:, :0], bias[:0], weight[:0])

    def __call__(self, x: np.ndarray) -> np.ndarray:
        hidden = np.maximum(x @ self.to_hidden + self.hidden_bias, 0)
        return x @ self.weight + self.bias + hidden @ self.from_hidden

    def mean_slopes(self, x: np.ndarray) -> np.ndarray:
        """Gives the (F, outputs) gradients, averaged over these rows. Logits' add up to 0."""
        active = (x @ self.to_hidden + self.hidden_bias > 0).mean(0)
        slopes = self.weight + self.to_hidden * active @ self.from_hidden
        return slopes - (len(self.bias) > 1) * slopes.mean(1, keepdims=True)

    def gradients(self, x: np.ndarray) -> np.ndarray:
        """Gives the (N, F) gradients of each row's number, or of its top logit less the others."""
        count = len(self.bias)
        top = np.eye(count)[self(x).argmax(1)] - (count > 1) / count
        active = x @ self.to_hidden + self.hidden_bias > 0
        return top @ self.weight.T + (top @ self.from_hidden.T * active) @ self.to_hidden.T


def summed(scorers: Sequence[Scorer], factors: Sequence[float]) -> Scorer:
    """Gives one scorer whose logits are the weighted sum of theirs."""
    weight, bias, to_hidden, hidden_bias, from_hidden = zip(*scorers, strict=True)
    return Scorer(
        np.tensordot(factors, weight, 1),
        np.tensordot(factors, bias, 1),
        np.hstack(to_hidden),
        np.hstack(hidden_bias),
        np.vstack([part * factor for part, factor in zip(from_hidden, factors, strict=True)]),
    )


def candidates(data: Labelled) -> list[Candidate]:
    """Lists all that are worth trying on these rows. Without groups there is no effect to undo."""
    strengths = (0.0, 0.5, 1.0) if len(set(data.groups)) > 1 else (0.0,)
    # With few rows for each feature the weakest penalty fits them exactly, and so ignores offsets.
    few = len(data.x) < 4 * data.x.shape[1]
    logistics = [(p, s) for p, s in product(PENALTIES, strengths) if p > 0.1 or not (few and s)]
    return [
        *(Candidate("lda", *both) for both in product(_SHRINKAGES, strengths[::2])),
        *(Candidate("logistic", *both) for both in logistics),
        *(Candidate("mlp", 0.05, strength) for strength in strengths[-2:]),
    ]


def fit_candidates(wanted: Sequence[Candidate], data: Labelled) -> list[Scorer]:
    """Fits each of these candidates to the same rows."""
    strengths = {candidate.strength for candidate in wanted if candidate.family == "lda"}
    gaussians = {strength: class_gaussians(data, bool(strength)) for strength in strengths}
    starts: dict[float, np.ndarray] = {}
    absent, scorers = np.where(data.counts.any(0), 0, _ABSENT), []
    for family, penalty, strength in wanted:
        if family == "lda":
            scorer = discriminant(*gaussians[strength], penalty)
        elif family == "logistic":
            # Fits with one penalty lie close, so each starts from the last.
            scaled = penalty * data.x.shape[1] / len(data.x)
            scorer, starts[penalty] = logistic(data, scaled, strength, starts.get(penalty))
        else:
            scorer = perceptron(data, penalty, strength)
        scorers.append(scorer._replace(bias=scorer.bias + absent))
    return scorers


def class_gaussians(data: Labelled, additive: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Gives the classes' means, and the eigenvalues and eigenvectors of their shared covariance.

    If `additive`, a row is its class's mean plus its group's shift plus noise, with all effects
    random. The means are then those at an average group, and the covariance is that of a row from
    any group.
    """
    group = np.unique(data.groups * additive, return_inverse=True)[1]
    effects = SiteEffects.fit(
        data.x, data.y, group, (group.max() + 1, data.classes), isotropic=True
    )
    means, shifts = effects.class_means, effects.shifts
    noise = (data.x - means[data.y] - shifts[group]).astype(np.float32)
    covariance = noise.T @ noise / len(noise) + shifts.T @ shifts / len(shifts)
    return means, *np.linalg.eigh(covariance)


def discriminant(
    means: np.ndarray, variances: np.ndarray, axes: np.ndarray, shrinkage: float
) -> Scorer:
    """Makes a linear discriminant, with `shrinkage` added to the variance in every direction."""
    weight = axes @ (axes.T @ means.T / (variances + shrinkage)[:, None])
    return Scorer.linear(weight, -0.5 * (means.T * weight).sum(0))


def logistic(
    data: Labelled, penalty: float, strength: float, start: np.ndarray | None = None
) -> tuple[Scorer, np.ndarray]:
    """Minimises the mean cross-entropy of logits plus offsets, plus penalty / 2 * |weight|^2.

    It also gives the optimum in a form that another fit with that penalty can `start` from.
    """
    moments, axes = data.principal_axes
    scale = (0.1 * moments + penalty) ** -0.5  # evens out the curvature, so few iterations do
    z = np.hstack([data.rotated * scale, np.full((len(data.x), 1), 3, np.float32)]).T.copy()
    decay, rows = np.r_[penalty * scale**2, 0], np.arange(len(data.y))
    offsets = np.ascontiguousarray(strength * data.offsets.T)

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weight = flat.reshape(data.classes, -1)
        logits = weight.astype(np.float32) @ z + offsets  # class, row
        logits -= logits.max(0)
        total = (shares := np.exp(logits)).sum(0)
        error = data.weights @ (np.log(total) - logits[data.y, rows])
        shares /= total
        shares[data.y, rows] -= 1
        gradient = (shares * data.weights) @ z.T + decay * weight
        return float(error) + 0.5 * (decay * weight**2).sum(), gradient.ravel()

    start = np.zeros(data.classes * len(z)) if start is None else start
    options = {"maxiter": 40, "ftol": 1e-6}
    found = minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x
    weight = found.reshape(data.classes, -1).T
    return Scorer.linear(axes * scale @ weight[:-1], 3 * weight[-1]), found


def perceptron(data: Labelled, decay: float, strength: float) -> Scorer:
    """Trains one hidden layer briefly: learning the rows by heart would defeat the offsets."""
    prior = log_priors(data.counts.sum(0)[None], data.floor)
    x, offsets, rng = data.x, prior + strength * data.offsets, stream(data.seed, "perceptron")
    steps, width = min(data.max_steps, max(300, len(x) // 5)), x.shape[1]
    # All weights lie in one array, so that Adam makes few calls. A layer's last row is its bias.
    cut = (width + 1) * HIDDEN
    flat, gradient, first, second = np.zeros((4, cut + (HIDDEN + 1) * data.classes), "f")
    inner, of_inner = (one[:cut].reshape(width + 1, -1) for one in (flat, gradient))
    outer, of_outer = (one[cut:].reshape(HIDDEN + 1, -1) for one in (flat, gradient))
    for layer in (inner, outer):
        layer[:] = rng.uniform(-1, 1, layer.shape) / np.sqrt(len(layer) - 1)
    noise = 0.2 * rng.standard_normal((1024, width), np.float32)  # once, or it is most of the cost
    for step, (rows, noisy) in enumerate(rng.integers([[len(x)], [1024]], size=(steps, 2, _BATCH))):
        batch = x[rows] + noise[noisy]
        hidden = np.maximum(batch @ inner[:-1] + inner[-1], 0)
        logits = hidden @ outer[:-1] + outer[-1] + offsets[rows]
        errors = np.exp(logits - logits.max(1, keepdims=True))
        errors /= errors.sum(1, keepdims=True)
        errors[np.arange(_BATCH), data.y[rows]] -= 1
        back = errors @ outer[:-1].T * (hidden > 0)
        of_outer[:-1], of_outer[-1] = hidden.T @ errors, errors.sum(0)
        of_inner[:-1], of_inner[-1] = batch.T @ back, back.sum(0)
        # AdamW (Loshchilov and Hutter, 2019). The floor keeps the moments of dead units normal.
        gradient += _FLOOR
        first += 0.1 * (gradient - first)
        second += 0.001 * (gradient * gradient - second)
        rate = 5e-3 * (1 - step / steps)
        size = rate * (1 - 0.999 ** (step + 1)) ** 0.5 / (1 - 0.9 ** (step + 1))
        flat *= 1 - rate * decay
        flat -= size * first / (np.sqrt(second) + 1e-6)
    return Scorer(np.zeros((width, data.classes)), outer[-1], inner[:-1], inner[-1], outer[:-1])
