"""The scores of a run's codes: the ELBO and its parts, gMIG and the leakage."""

import numpy as np
import torch

from unbraid.core.posterior import Posterior
from unbraid.core.seeds import stream
from unbraid.core.sequences import is_sequence
from unbraid.core.torch_seeds import torch_stream
from unbraid.data.inputs import Inputs
from unbraid.methods.autoencoding import Autoencoder
from unbraid.metrics import gmig
from unbraid.metrics.classification import leakage
from unbraid.runs.run import Run
from unbraid.scoring.pair_check import check_pairs
from unbraid.scoring.scores import Evaluation


def score_codes(run: Run, found: Evaluation, inputs: Inputs) -> None:
    """Encodes the scored samples, and adds every score that applies to their codes."""
    dataset, labels, method, seed = found.dataset, found.labels, run.config.method, run.config.seed
    each = (run.codes.encode(x) for _, x in run.chunks(dataset, inputs))
    parts = [(one.mean.numpy(), one.log_var.numpy()) for one in each]
    found.code, log_var = map(np.concatenate, zip(*parts, strict=True))
    if dataset.pairs and method.content is None:
        with found.attempt():
            found.pairs = pairs = check_pairs(run, found, inputs)
            found.scores["pair_dimensions"] = pairs.dimensions
            found.scores |= {} if pairs.explained is None else {"pair_explained": pairs.explained}
    if isinstance(method, Autoencoder):
        sampled = _autoencode(found, inputs, log_var, run, method)
        if labels is not None and (size := method.content):
            with found.attempt():
                found.scores["gmig"] = gmig(sampled[:, :size], sampled[:, size:], labels, seed=seed)
            with found.attempt():
                found.scores["style_leakage"] = leakage(found.code[:, size:], labels, seed)


@torch.no_grad()
def _autoencode(
    found: Evaluation, inputs: Inputs, log_var: np.ndarray, run: Run, method: Autoencoder
) -> np.ndarray:
    """Adds the ELBO and its parts, and gives the sampled codes that were decoded."""
    dataset, model = found.dataset, run.codes.model
    rows, labels = dataset.rows, found.labels
    sampled, error, kl = np.empty_like(found.code), 0.0, 0.0
    # Shuffled batches of the training size, since test-time evidence pools over a batch.
    order = stream(run.config.seed, "scoring").permutation(len(rows))
    with torch_stream(run.config.seed, "scoring"):
        for batch in np.array_split(order, max(1, len(rows) // run.config.training.batch_size)):
            x = torch.from_numpy(inputs.take(rows[batch]))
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
