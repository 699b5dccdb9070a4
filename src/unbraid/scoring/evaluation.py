"""Every score that applies to a run and some data."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from unbraid.core.arguments import either
from unbraid.core.errors import UnbraidError, log, near_match, some_of, warn
from unbraid.core.seeds import stream
from unbraid.data.dataset import MISSING, Dataset, plain_name
from unbraid.data.targets import as_numbers, ranges
from unbraid.metrics.classification import (
    calibration_error,
    macro_aupr,
    macro_auroc,
    recalls,
    worst_group_accuracy,
)
from unbraid.metrics.regression import Errors
from unbraid.metrics.suite import score_factors
from unbraid.runs.held_out import Packed, arrays_of
from unbraid.runs.run import Run
from unbraid.runs.training_samples import trained_on_any
from unbraid.scoring.scores import Evaluation
from unbraid.scoring.subjects import subject_scores
from unbraid.splits.splitters import FACTOR_DRAWS


def evaluate(run: Run, dataset: Dataset | None = None, prior: str = "balanced") -> Evaluation:
    """Scores the run on its held-out or cross-validated rows, unless other data is given."""
    if run.config.method.caveat:
        warn(run.config.method.caveat)
    if dataset is None and run.out_of_fold:
        return _cross_validated(run, run.out_of_fold, prior)
    if dataset is None and not len(run.split.held_out) and (run.networks or run.data.classes):
        warn("Nothing was held out, so these scores are on training samples and too good.")
    dataset = _scorable(run, dataset or run.held_out)
    found = Evaluation(dataset, inputs := run.inputs(dataset))
    if not isinstance(dataset.samples, Packed) and trained_on_any(run, dataset):
        warn("Some of these samples trained the model, so the scores are too good. Use others.")
    if dataset.labels is not None and run.data.classes:
        run.check_prior(prior)
        _predict(run, found, prior)
    if run.networks:
        from unbraid.scoring.code_scores import score_codes  # and with it PyTorch

        score_codes(run, found, inputs)
    elif run.linear and not (found.scores and dataset.factors is None):
        found.code = np.concatenate([run.encode(x) for x in inputs.chunks(dataset.rows)])
        copies = found.code @ run.linear.decoder(found.code.shape[1]) + run.linear.centre
        errors = np.square(inputs.vectors(dataset.rows) - copies).sum(1)
        found.scores["reconstruction"] = float(errors.mean())
        if dataset.samples is run.held_out.samples and not len(run.split.held_out):
            log.info(
                "The reconstruction error is that of training rows. New rows have a larger one"
            )
    if dataset.factors is not None:
        with found.attempt():
            values = dataset.factors.values[dataset.rows]
            factor = score_factors(found.code, values, run.config.seed)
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


def _cross_validated(run: Run, tested: Dataset, prior: str) -> Evaluation:
    run.check_prior(prior)
    if run.sites.adaptation and run.sites.adaptation.fits:
        log.info("The scores are from cross-validation in training, and so from before adapting")
    found, arrays = Evaluation(_scorable(run, tested), None), arrays_of(tested)
    outputs, groups = (arrays[name][found.dataset.rows] for name in ("outputs", "group"))
    if tested.targets is not None:
        _regress(found, outputs[:, 0], tested.targets[found.dataset.rows])
    else:
        assert run.sites.offsets is not None
        logits = np.stack([outputs, outputs + run.sites.offsets[groups]], 1)
        _classify(found, logits, prior)
    return found


def _predict(run: Run, found: Evaluation, prior: str) -> None:
    dataset, model, predictor, parts = found.dataset, run.sites, run.predictor, []
    for rows, x in run.chunks(dataset, found.inputs):
        seen, sites = predictor(x), dataset.styles and dataset.styles[rows]
        if run.data.cuts:
            parts.append(model.numbers(seen, sites))
        else:
            logits = run.logits(x, seen, sites)
            parts.append(np.stack([logits, logits + model.training_prior(x, sites)], 1))
    if dataset.targets is not None and run.data.cuts:
        _regress(found, np.concatenate(parts), dataset.targets[dataset.rows])
    else:
        _classify(found, np.concatenate(parts), prior)


def _spelling_hint(unknown: Sequence[str], known: Sequence[str]) -> str:
    alike = {plain_name(name): name for name in known}
    for name in unknown:
        if plain_name(name) in alike:
            return (
                f" {name!r} differs from its class {alike[plain_name(name)]!r} only in case, "
                "spacing or a full stop. If they mean the same, "
                + either("pass --merge-spellings.", "spell them alike.")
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
    """Gives the data with its targets' ranges. Arrays and folders bring their targets as labels."""
    targets = dataset.targets
    if targets is None and dataset.labels is not None:
        targets = as_numbers(dataset.labels, "The target")
    if targets is None or np.isnan(targets[dataset.rows]).all():
        raise UnbraidError(
            f"Nothing can be scored: {dataset.source} has no targets. "
            f"{either('Name their column with --target', 'Pass them as y')}, or use predict."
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
    found.scores |= subject_scores(found)


def _classify(found: Evaluation, logits: np.ndarray, prior: str) -> None:
    """Scores (N, priors, classes) logits. Calibration is always that of the balanced prior."""
    assert (labels := found.labels) is not None
    balanced, training = softmax(logits, 2).swapaxes(0, 1)
    found.probabilities = probabilities = training if prior == "training" else balanced
    found.training_guesses = training.argmax(1)
    found.guesses = guesses = probabilities.argmax(1)
    found.scores["accuracy"] = float((guesses == labels).mean())
    found.scores["balanced_accuracy"] = float(recalls(guesses, labels).mean())
    found.scores["macro_aupr"] = macro_aupr(probabilities, labels)
    if len(set(labels)) > 1:
        found.scores["roc_auc"] = macro_auroc(probabilities, labels)
    styles = found.styles
    if styles is not None and (lacking := int((styles == MISSING).sum())):
        warn(f"{lacking:,} of the samples have no site, and the worst group leaves them out.")
    if styles is not None and (known := styles != MISSING).any():
        worst = worst_group_accuracy(guesses[known], labels[known], styles[known])
        found.scores["worst_group_accuracy"] = worst
    found.scores["calibration_error"] = calibration_error(balanced, labels)
    found.scores |= subject_scores(found)
