"""What the scores mean, and what they say of a run, in plain words."""

from typing import TYPE_CHECKING, Any

import numpy as np

from unbraid.runs.run import Run
from unbraid.scoring.scores import Evaluation, dimensions_in_use

if TYPE_CHECKING:
    from unbraid.scoring.swap_check import SwapCheck

_NOTABLE_PRICE = 0.05
# Each score's name on the page, and what it means.
_SCORES = {
    "accuracy": "Accuracy: The share of samples whose class is predicted right.",
    "balanced_accuracy": "Balanced accuracy: The same, with every class counting equally.",
    "macro_aupr": "Macro AUPR: How well each class is ranked above the rest; 1 is perfect.",
    "roc_auc": "ROC AUC: How often a class's sample outranks another's; 0.5 is guessing.",
    "calibration_error": "Calibration error: The mean gap between confidence and accuracy.",
    "worst_group_accuracy": "Worst-group accuracy: On the hardest combination of class and site.",
    "subject_balanced_accuracy": "Subjects' balanced accuracy: From their mean probabilities.",
    "subject_roc_auc": "Subjects' ROC AUC: From their mean probabilities.",
    "subject_mae": "Subjects' MAE: Of their mean predictions.",
    "mae": "MAE: The mean absolute error, in the target's units.",
    "r2": "R²: The share of the target's variance that is predicted; guessing its mean gives 0.",
    "worst_site_mae": "Worst-site MAE: At the site with the largest error.",
    "gmig": "gMIG: How much more content says of the label than style does, from -1 to 1.",
    "style_leakage": "Style leakage: How well style tells the label; 0 is chance, 1 fully.",
    "elbo": "ELBO: Minus reconstruction and KL; nearer 0 is better. Read it beside gMIG or MIG.",
    "reconstruction": "Reconstruction: The summed error between a sample and its decoded code.",
    "kl": "KL: How much the code says of its sample, in nats.",
    "pair_dimensions": "Dimensions a pair: In how many of them partners differ; 1 is the least.",
    "pair_explained": "Difference explained: How much of a pair's difference its codes redraw.",
    "mig": "MIG: How far the best dimension leads the next in information on a factor; 1 is best.",
    "sap": "SAP, discrete: That lead in a linear classifier's accuracy. Even at best it is low.",
    "sap_continuous": "SAP, continuous: That lead in squared correlation.",
    "irs": "IRS: How still a dimension stays while its factor is held; noise scores about 0.27.",
    "modularity": "Modularity: Whether each dimension tells of one factor; noise scores about 0.5.",
    "factor_vae": "FactorVAE score: How often the steadiest dimension shows which factor was held.",
    "beta_vae": "BetaVAE score: How often a linear classifier tells which factor was held.",
    "dci": "DCI disentanglement: Whether each dimension matters for one factor only; 1 is best.",
    "dci_completeness": "DCI completeness: Whether each factor rests on one dimension only.",
    "dci_informativeness": "DCI informativeness: How well the factors can be read; lost ones show.",
    "info_m": "InfoM: Whether each dimension in use tells of one factor only.",
    "info_e": "InfoE: How well a linear model reads the factors from the code.",
    "info_c": "InfoC: Whether each factor lies in one of the dimensions in use.",
}
MEANINGS = {key: said.split(": ", 1) for key, said in _SCORES.items()}


def verdict(run: Run, found: Evaluation, fault: str | None) -> list[str]:
    """Sums a run up. `fault` is the diagnosis of a classifier that does no better than guessing."""
    scores, count = found.scores, len(found.dataset.rows)
    unseen = not np.isin(run.split.held_out, run.split.train).any() and len(run.split.held_out)
    scored = f"{count:,} {'held-out samples' if unseen else 'samples of its own training data'}"
    if found.inputs is None:
        scored = f"{count:,} samples, each predicted by a fit that left it out"
    lines = [fault] if fault else []
    if "accuracy" in scores:
        lines.append(
            f"The classifier is right on {scores['accuracy']:.1%} of {scored}. With every class "
            f"counting equally that is {scores['balanced_accuracy']:.1%}, where guessing gives "
            f"{1 / len(run.data.classes):.1%}."
        )
        if "subject_roc_auc" in scores:
            lines[-1] += (
                " With each subject's samples pooled it is "
                f"{scores['subject_balanced_accuracy']:.1%}, and the ROC AUC is "
                f"{scores['subject_roc_auc']:.2f}."
            )
    elif "mae" in scores:
        lines.append(f"On {scored}, the prediction is off by {scores['mae']:.3g} on average.")
        if "r2" in scores:
            guessing = " That is no better than guessing the mean." * (scores["r2"] <= 0)
            lines[-1] += f" R² is {scores['r2']:.2f}.{guessing}"
    else:
        lines.append(f"Scored on {scored}.")
    if run.config.method.content is None and run.config.method.decodes and found.code.size:
        used = len(dimensions_in_use(found.code))
        lines.append(f"{used} of {found.code.shape[1]} dimensions are in use.")
    if pairs := found.pairs:
        lines.append(
            f"In {pairs.count:,} pairs, partners differ in {pairs.dimensions:.1f} of them. "
            f"Unrelated samples differ in {pairs.by_chance:.1f}, and with PCA in place of the "
            f"code, partners differ in {pairs.by_pca:.1f}."
        )
        if pairs.explained is not None:
            lines[-1] += f" Their codes redraw {max(0, pairs.explained):.0%} of their difference."
    return lines


def price_of_guarding(run: Run, found: Evaluation) -> str:
    """Gives a warning, where guarding against groups that nobody named costs much accuracy."""
    if not run.sites.debiased or run.sites.names or found.training_guesses is None:
        return ""
    ours, plain = found.scores["accuracy"], (found.training_guesses == found.labels).mean()
    return (
        f"Ignoring the groups of similar style lowers accuracy from {plain:.0%} to {ours:.0%} on "
        "samples like those in training. Look at the groups in the report. If their look is part "
        "of what makes the class, use --method plain."
    ) * bool(plain - ours > _NOTABLE_PRICE)


def leakage(run: Run, found: Evaluation) -> str:
    """Says how much of the label the style code holds, if that was scored."""
    if "style_leakage" not in found.scores:
        return ""
    amount = ("little", "some", "much")[np.digitize(found.scores["style_leakage"], [0.15, 0.5])]
    wording = ", and the words themselves keep it" * run.modality.keeps_wording
    return f"The style code holds {amount} of the label{wording}."


def swaps(check: "SwapCheck | None") -> dict[str, Any]:
    """Tells whether the swaps `fail` or are shown to `work`, with the `lines` that say so."""
    if check is None or check.content is None:
        unknown = (
            "The swaps cannot be judged, since few real samples show the classes in each other's "
            "styles."
        )
        return {"fail": False, "work": False, "lines": [unknown] if check else []}
    parts = [("keep the class", "class", check.content), ("carry the style", "style", check.style)]
    judged = [(does, what, found) for does, what, found in parts if found]
    failed = [does for does, _, found in judged if found.fails]
    lines = [f"These swaps often do not {' or '.join(failed)}."] if failed else []
    for does, what, found in judged:
        lines.append(
            f"{found.swaps:.0%} of the swaps {does}, by a simple judge that is right on "
            f"{found.real:.0%} of real samples."
            if found.is_reliable
            else f"Whether swaps {does} is not known: a simple judge cannot read the {what} of "
            "real samples either."
        )
    if not check.style:
        lines.append("The style was not checked, since the samples name fewer than two.")
    work = not failed and all(found.is_reliable for _, _, found in judged)
    return {"fail": bool(failed), "work": work, "lines": lines}
