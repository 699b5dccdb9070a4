"""Choosing SW-VAE's added term by what changes in the user's own pairs."""

import numpy as np

from unbraid.core.errors import UnbraidError, log
from unbraid.core.seeds import at_most
from unbraid.methods.base import Needs, Recipe, is_built_in
from unbraid.modalities.base import Dotted
from unbraid.planning.plan import Plan

_MAX_PAIRS, _COMPONENTS = 1000, 32  # caps on time
_PAIRS_A_COMPONENT = 10  # with fewer, some direction would be steady by chance
_INVARIANCE = 0.2
_OPERATOR_PAIRS, _MAX_OPERATORS, _MAX_CHANNELS = 128, 4, 8  # caps on time
_WORTH = 0.1  # of the pairs' difference. A further operator gains less by mending a large move


def refuse_copies(plan: Plan) -> None:
    """Stops if every pair that is looked at holds one sample twice."""
    if not (pairs := plan.dataset.pairs) or plan.config.method.needs is not Needs.PAIRS:
        return
    rows = pairs.rows[at_most(np.arange(len(pairs.rows)), _MAX_PAIRS)]
    few = np.array_split(rows, 1 + len(rows) // _OPERATOR_PAIRS)
    both = (map(plan.inputs.vectors, some.T) for some in few)
    if all(np.array_equal(first, second) for first, second in both):
        raise UnbraidError(
            "The partners in the pairs are identical, so there is no change to learn. Check that "
            "no samples were copied, and that the columns which change are among the inputs."
        )


def pair_term_defaults(plan: Plan, own: Dotted) -> Recipe:
    """Replaces the sparsity term where the pairs are not as it assumes.

    It assumes that each pair redraws one of at most D factors. On average, no function of the
    samples then changes by less than 1 / D of its variance (Efron and Stein, 1981). Where one does,
    the term would give every dimension to what never changes.
    """
    method, pairs = plan.config.method, plan.dataset.pairs
    if plan.config.preset != "fast" or method.name != "sw-vae" or not is_built_in(type(method)):
        return {}
    asked = "method.invariance" in own
    if not asked and ("method.sparsity" in own or not pairs):
        return {}
    recipe: Recipe = {"method.sparsity": 0.0, "method.invariance": _INVARIANCE}
    if not pairs:
        return recipe
    rows = pairs.within(plan.split.train).rows
    rows = rows[at_most(np.arange(len(rows)), _MAX_PAIRS)]
    if not (pairs.from_sequences or asked):
        if len(rows) < _PAIRS_A_COMPONENT:
            return {}
        # Half the bound, since factors do not change equally often.
        if least_rate(plan.inputs.vectors(rows.T.ravel())) > 0.5 / method.code_size:
            return {}
        log.info("Some things hardly change within the pairs, so most dimensions will stay steady")
    if "method.operators" not in own and (plan.config.dotted()["method.invariance"] or not asked):
        recipe["method.operators"] = min(method.code_size - 1, _operators(plan, rows))
    return recipe


def _operators(plan: Plan, pairs: np.ndarray) -> int:
    """Counts the transport operators that are worth a dimension, if they explain most of a change.

    Where they cannot, as for a car that turns, the encoder would use their dimensions for noise.
    """
    shape = plan.format.shape
    if len(shape) != 3 or shape[0] > _MAX_CHANNELS or len(pairs) < _PAIRS_A_COMPONENT:
        return 0
    import torch

    from unbraid.networks.operators import TransportOperators

    x = plan.inputs.take(pairs[at_most(np.arange(len(pairs)), _OPERATOR_PAIRS)].T.ravel())
    each = (TransportOperators(shape[0], n + 1) for n in range(_MAX_OPERATORS))
    # As in Akaike's criterion, or a few small pictures of noise would be explained too.
    shares = [one.fit(torch.from_numpy(x)) - 4 * one.filters.numel() / x.size for one in each]
    count = 1 + int((np.diff(shares) > _WORTH).cumprod().sum())
    if shares[count - 1] < 0.5:
        return 0
    log.info(f"{count} smooth change(s) explain {shares[count - 1]:.0%} of how partners differ")
    return count


def least_rate(x: np.ndarray) -> float:
    """Gives the share of its variance by which the steadiest linear function changes in pairs.

    This is slow feature analysis (Wiskott and Sejnowski, 2002) of the leading principal components
    of the (2P, F) members. Unrelated samples give about 1.
    """
    from sklearn.utils.extmath import randomized_svd

    count = min(_COMPONENTS, len(x) // 2 // _PAIRS_A_COMPONENT)
    scores, sizes, _ = randomized_svd(x - x.mean(0), count, random_state=0)
    first, second = np.split(scores[:, sizes > 1e-3 * sizes[0]].astype(float), 2)
    return float(np.linalg.eigvalsh((first - second).T @ (first - second)).min(initial=1))
