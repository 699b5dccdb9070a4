"""Telling a loss that blew up for good from one that only stumbled. Both may stay finite."""

from statistics import fmean

from unbraid.core.errors import UnbraidError

# Reported beside the terms of the first phase: their weighted sum, and that of their sizes.
TOTAL, SIZE = "(total)", "(size)"
_BLOWN_UP = 10
_SHORT_RUN, _BLOWN_UP_IN_SHORT_RUN = 50, 1000  # a few steps leave no time to warm up or recover
_LEAST_GAIN = 0.1


class Diverged(UnbraidError):
    """Training that has left no usable model."""

    def __init__(
        self, cause: str, too_high: str = "training.learning_rate or the method's weights"
    ) -> None:
        super().__init__(cause, too_high)
        self.cause, self._too_high = cause, too_high

    def __str__(self) -> str:
        return f"Training diverged: {self.cause}. Lower {self._too_high}, and train again."


def lasting_blow_up(losses: list[dict[str, float]]) -> str | None:
    """What went wrong, if the loss blew up and the model ended little better than it began.

    `losses` holds the first step, which no update has touched, then each window of steps.
    """
    start, last = losses[0], losses[-max(1, len(losses) // 20) :]
    limit = _BLOWN_UP if losses[-1]["step"] >= _SHORT_RUN else _BLOWN_UP_IN_SHORT_RUN
    peak = max(losses, key=lambda row: row[SIZE])
    if not start[SIZE] or peak[SIZE] < limit * start[SIZE]:
        return None
    end = {name: fmean(row[name] for row in last) for name in start}
    gained = start[TOTAL] - end[TOTAL] > _LEAST_GAIN * start[SIZE]
    # A classifier may recover beside a decoder that stays saturated.
    if gained and end.get("reconstruction", 0) <= start.get("reconstruction", 0):
        return None
    name, called = ("reconstruction", "reconstruction error") if gained else (TOTAL, "loss")
    return (
        f"the loss reached {peak[TOTAL]:.3g} by step {peak['step']:,}, and the {called} ended at "
        f"{end[name]:.3g}, where the untrained model had {start[name]:.3g}"
    )
