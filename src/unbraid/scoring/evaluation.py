"""Every score that applies to a run and some data."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import get_args

import numpy as np
import torch

from unbraid.core.errors import UnbraidError, near_match, some_of, warn
from unbraid.core.posterior import Posterior
from unbraid.core.seeds import stream
from unbraid.core.sequences import is_sequence
from unbraid.core.torch_seeds import torch_stream
from unbraid.data.dataset import MISSING, Dataset, plain_name
from unbraid.data.inputs import Inputs
from unbraid.data.targets import as_numbers, ranges
from unbraid.methods import Autoencoder
from unbraid.metrics import Details, gmig
from unbraid.metrics.classification import (
    calibration_error,
    leakage,
    macro_aupr,
    macro_auroc,
    recalls,
    worst_group_accuracy,
)
from unbraid.metrics.regression import Errors
from unbraid.metrics.suite import score_factors
from unbraid.runs.held_out import Packed
from unbraid.runs.run import Prior, Run
from unbraid.runs.training_samples import trained_on_any
from unbraid.splits.splitters import FACTOR_DRAWS


@dataclass
class Evaluation:
    """`dataset` holds the rows that were scored, and the arrays follow its `rows`.

    `missing` says why a score that might be expected is absent.
    """

    dataset: Dataset
    inputs: Inputs
    code: np.ndarray
    scores: dict[str, float] = field(default_factory=dict)
    probabilities: np.ndarray | None = None
    guesses: np.ndarray | None = None
    training_guesses: np.ndarray | None = None
    numbers: np.ndarray | None = None
    by_site: dict[str, Errors] = field(default_factory=dict)
    factor_details: dict[str, Details] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)

    @property
    def labels(self) -> np.ndarray | None:
        """The class number of each scored row."""
        return self.dataset.labels.numbers[self.dataset.rows] if self.dataset.labels else None

    @property
    def styles(self) -> np.ndarray | None:
        """The style number of each scored row."""
        return self.dataset.styles.numbers[self.dataset.rows] if self.dataset.styles else None

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Notes why a score failed, so that the others are still computed."""
        try:
            yield
        except UnbraidError as error:
            self.missing.append(str(error))


def evaluate(run: Run, dataset: Dataset | None = None, prior: str = "balanced") -> Evaluation:
    """On the run's held-out part, unless other data is given."""
    if run.config.method.caveat:
        warn(run.config.method.caveat)
    if dataset is None and not len(run.split.held_out):
        warn("Nothing was held out, so these scores are on training samples and too good.")
    dataset = _scorable(run, dataset or run.held_out)
    method, seed = run.config.method, run.config.seed
    inputs, classified = run.inputs(dataset), dataset.labels is not None and bool(run.data.classes)
    if classified:
        run.check_prior(prior)
    classified &= not run.data.cuts
    if not isinstance(dataset.samples, Packed) and trained_on_any(run, dataset):
        warn("Some of these samples trained the model, so the scores are too good. Use others.")
    parts = defaultdict(list)
    for rows, x in run.chunks(dataset, inputs):
        posterior = run.encode(x)
        parts["mean"].append(posterior.mean.numpy())
        parts["log_var"].append(posterior.log_var.numpy())
        for name in get_args(Prior) if classified else ():
            parts[name].append(run.classify(posterior.mean, x, dataset, rows, name))
        if run.data.cuts:
            parts["number"].append(run.regress(posterior.mean, x, dataset, rows))
    whole = {name: np.concatenate(arrays) for name, arrays in parts.items()}
    found = Evaluation(dataset, inputs, whole["mean"])
    labels = found.labels
    if run.data.cuts and dataset.targets is not None:
        _regress(found, whole["number"], dataset.targets[dataset.rows])
    if labels is not None and classified:
        _classify(found, labels, whole[prior])
        found.scores["calibration_error"] = calibration_error(whole["balanced"], labels)
        found.probabilities = whole[prior]
        found.training_guesses = whole["training"].argmax(1)
    if isinstance(method, Autoencoder):
        sampled = _autoencode(found, whole["log_var"], run, method)
        if labels is not None and (size := method.content):
            with found.attempt():
                found.scores["gmig"] = gmig(sampled[:, :size], sampled[:, size:], labels, seed=seed)
            with found.attempt():
                found.scores["style_leakage"] = leakage(found.code[:, size:], labels, seed)
    if dataset.factors is not None:
        with found.attempt():
            factor = score_factors(found.code, dataset.factors.values[dataset.rows], seed)
            found.scores |= factor.scores
            found.factor_details = factor.details
            found.missing += factor.missing
    if not found.scores:
        raise UnbraidError(
            f"Nothing can be scored: {dataset.source} has no labels. Use predict instead."
        )
    if not np.isfinite(list(found.scores.values())).all():
        raise UnbraidError(
            "The model gives values that are not finite. Train again with a lower learning rate."
        )
    return found


def _spelling_hint(unknown: Sequence[str], known: Sequence[str]) -> str:
    alike = {plain_name(name): name for name in known}
    for name in unknown:
        if plain_name(name) in alike:
            return (
                f" {name!r} differs from its class {alike[plain_name(name)]!r} only in case, "
                "spacing or a full stop. If they mean the same, pass --merge-spellings."
            )
    hints = ((name, near_match(name, known)) for name in unknown[:5])
    return next((f" For {name!r}: {hint}" for name, hint in hints if hint), "")


def _scorable(run: Run, dataset: Dataset) -> Dataset:
    """Matches classes by name, and takes the standard number of draws from a large factor set."""
    if run.data.cuts:
        dataset = _with_ranges(run, dataset)
    if dataset.labels is not None:
        known = run.data.classes or dataset.labels.names
        labels = dataset.labels.matched_to(known)
        if unknown := dataset.labels[dataset.rows[labels.numbers[dataset.rows] == MISSING]].present:
            warn(
                f"The model does not know the class {some_of(unknown)}. Those samples are not "
                f"scored.{_spelling_hint(unknown, known)}"
            )
        if unlabelled := int((dataset.labels.numbers[dataset.rows] == MISSING).sum()):
            warn(f"{unlabelled:,} of the samples have no label and are not scored.")
        dataset = replace(dataset, labels=labels).without(labels.numbers == MISSING)
        if not len(dataset.rows):
            raise UnbraidError(
                f"No sample has one of the model's classes, {some_of(known)}. Name the classes as "
                f"in training, or use predict.{_spelling_hint(unknown, known)}"
            )
    elif dataset.factors is not None and len(dataset.rows) > FACTOR_DRAWS:
        drawn = stream(run.config.seed, "draws").permutation(dataset.rows)[:FACTOR_DRAWS]
        dataset = dataset.only(drawn)
    return dataset


def _with_ranges(run: Run, dataset: Dataset) -> Dataset:
    """Arrays and folders bring their targets as labels."""
    targets = dataset.targets
    if targets is None and dataset.labels is not None:
        targets = as_numbers(dataset.labels, "The target")
    if targets is None or np.isnan(targets[dataset.rows]).all():
        raise UnbraidError(
            f"Nothing can be scored: {dataset.source} has no targets. Name their column with "
            "--target, or use predict."
        )
    return replace(dataset, targets=targets, labels=ranges(targets, run.data.cuts))


def _regress(found: Evaluation, predicted: np.ndarray, true: np.ndarray) -> None:
    found.numbers, errors = predicted, Errors.of(predicted, true)
    found.scores |= {"mae": errors.mae} | ({} if errors.r2 is None else {"r2": errors.r2})
    if sites := found.dataset.styles and found.dataset.styles[found.dataset.rows]:
        at = {name: sites.numbers == sites.names.index(name) for name in sites.present}
        found.by_site = {name: Errors.of(predicted[rows], true[rows]) for name, rows in at.items()}
    if found.by_site:
        found.scores["worst_site_mae"] = max(one.mae for one in found.by_site.values())


def _classify(found: Evaluation, labels: np.ndarray, probabilities: np.ndarray) -> None:
    found.guesses = guesses = probabilities.argmax(1)
    found.scores["accuracy"] = float((guesses == labels).mean())
    found.scores["balanced_accuracy"] = float(recalls(guesses, labels).mean())
    found.scores["macro_aupr"] = macro_aupr(probabilities, labels)
    if len(set(labels)) > 1:
        found.scores["roc_auc"] = macro_auroc(probabilities, labels)
    styles = found.styles
    if styles is not None and (lacking := int((styles == MISSING).sum())):
        warn(f"{lacking:,} of the samples have no style, and the worst group leaves them out.")
    if styles is not None and (known := styles != MISSING).any():
        worst = worst_group_accuracy(guesses[known], labels[known], styles[known])
        found.scores["worst_group_accuracy"] = worst


@torch.no_grad()
def _autoencode(
    found: Evaluation, log_var: np.ndarray, run: Run, method: Autoencoder
) -> np.ndarray:
    """Adds the ELBO and its parts, and gives the sampled codes that were decoded."""
    dataset, model = found.dataset, run.model
    inputs, rows, labels = found.inputs, dataset.rows, found.labels
    sampled, error, kl = np.empty_like(found.code), 0.0, 0.0
    # Shuffled batches of the training size, since test-time evidence pools over a batch.
    order = stream(run.config.seed, "scoring").permutation(len(rows))
    with torch_stream(run.config.seed, "scoring"):
        for batch in np.array_split(order, max(1, len(rows) // run.config.training.batch_size)):
            x = inputs.take(rows[batch])
            known = Posterior(torch.from_numpy(found.code[batch]), torch.from_numpy(log_var[batch]))
            posterior = model.encode(x) if is_sequence(x) else known  # tokens are too many to keep
            if labels is not None:
                posterior = method.as_scored(posterior, torch.from_numpy(labels[batch]))
            code = posterior.sample() if method.stochastic else posterior.mean
            sampled[batch] = code.numpy()
            output = model.decode(code, posterior, method.stochastic)
            error += len(x) * model.likelihood.error(output, x, method.reconstruction).item()
            kl += posterior.kl().sum().item()
    found.scores["reconstruction"] = error / len(rows)
    if method.stochastic:
        found.scores |= {"kl": kl / len(rows), "elbo": -(error + kl) / len(rows)}
    return sampled
