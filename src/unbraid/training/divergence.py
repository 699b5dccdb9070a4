"""Telling a loss that blew up for good from one that only stumbled. Both may stay finite."""

from statistics import fmean

from unbraid.core.errors import UnbraidError, warn

# Reported beside the terms of the first phase: their weighted sum, and that of their sizes.
TOTAL, SIZE = "(total)", "(size)"
_BLOWN_UP = 5
_TERM_BLOWN_UP = 500  # in an autoencoder, whose KL grows a hundredfold when all is well
_PAST_RECOVERY = 1e6  # the loss may fall again, but only to that of a collapsed code
_SHORT_RUN, _BLOWN_UP_IN_SHORT_RUN = 50, 1000  # a few steps leave no time to warm up or recover
_MIN_GAIN = 0.1
_EMPTY_CODE = 0.01  # nats


class Diverged(UnbraidError):
    """The error of a training that has left no usable model."""

    def __init__(
        self, cause: str, too_high: str = "training.learning_rate or the weights of the loss terms"
    ) -> None:
        super().__init__(cause, too_high)
        self.cause, self._too_high = cause, too_high

    def __str__(self) -> str:
        return f"Training diverged: {self.cause}. Lower {self._too_high}, and train again."


def check_losses(losses: list[dict[str, float]]) -> None:
    """Raises if the loss blew up and the model did not recover, and warns if it did.

    `losses` holds the first step, which no update has touched, then each window of steps.
    """
    start, last = losses[0], losses[-max(1, len(losses) // 20) :]
    peak = max(losses, key=lambda row: row[SIZE])
    growth = peak[SIZE] / start[SIZE] if start[SIZE] else 0
    if growth < (_BLOWN_UP if losses[-1]["step"] >= _SHORT_RUN else _BLOWN_UP_IN_SHORT_RUN):
        return
    # A schedule, such as AnnealedVAE's capacity, raises the loss too, but leaves each term modest.
    terms = start.keys() - {"step", TOTAL, SIZE}
    limit = _TERM_BLOWN_UP if "reconstruction" in terms else _BLOWN_UP
    if all(abs(peak[name]) < limit * max(1, abs(start[name])) for name in terms):
        return
    end = {name: fmean(row[name] for row in last) for name in start}
    rose = f"the loss went from {start[TOTAL]:.3g} to {peak[TOTAL]:.3g} by step {peak['step']:,}"
    if growth > _PAST_RECOVERY:
        raise Diverged(rose)
    if start[TOTAL] - end[TOTAL] < _MIN_GAIN * start[SIZE]:
        raise Diverged(f"{rose}, and ended at {end[TOTAL]:.3g}")
    if end.get("kl", 1) < _EMPTY_CODE:  # drawing the mean sample is a gain too
        raise Diverged(f"{rose}, and the code ended empty")
    # A classifier may recover beside a decoder that stays saturated.
    if end.get("reconstruction", 0) > start.get("reconstruction", 0):
        raise Diverged(f"{rose}, and the decoder ended worse than untrained")
    warn(f"Training was unstable: {rose}, and came back. A lower learning rate may do better.")
