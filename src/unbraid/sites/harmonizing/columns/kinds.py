"""What each column's values can be, and the scale on which they are corrected."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from scipy.special import expit, logit

from unbraid.sites.harmonizing.columns.compositions import closed
from unbraid.sites.harmonizing.columns.missing_codes import (
    LEAST_IN_COUNTS,
    are_logarithms,
    lie_apart,
)

Kind = Literal["real", "positive", "fraction", "percentage", "counts", "composition", "unchanged"]
KINDS: tuple[str, ...] = get_args(Kind)
_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread most evenly between whole numbers
# Chosen by judgement.
_ZERO_AT = 3  # standard deviations below the mean, where zeros count as values


@dataclass(frozen=True)
class Kinds:
    """The kind of each of F columns, and the limits that its values keep.

    Attributes:
        names: (F,) each one of `KINDS`.
        bounds: (2, F) which values neither reach nor leave: 0, -1 or -inf, and 1, 100 or inf.
        piles: (F,) a value that very many rows share, such as an imputed floor, or NaN. It stays.
        whole: (F,) whether it holds whole numbers.
        summed: (F,) the number from 1 of the columns whose sum each row keeps, or else 0.
        ranges: (2, F) of the measurements that were seen.
        codes: the numbers that stand for a missing value, where they lie apart from that range.
        named_codes: those that the user has named. No measurement may become one.
        usual_depth: the usual sum of a row's counts, or 0 if depth is not allowed for.
    """

    names: np.ndarray
    bounds: np.ndarray
    piles: np.ndarray
    whole: np.ndarray
    summed: np.ndarray
    ranges: np.ndarray
    codes: np.ndarray
    named_codes: np.ndarray
    usual_depth: float

    @classmethod
    def real(cls, width: int) -> "Kinds":
        """Makes the kinds of columns that may hold any number, such as those of a code."""
        anywhere, none = np.tile([[-np.inf], [np.inf]], width), np.zeros(width, bool)
        names, piles = np.full(width, "real"), np.full(width, np.nan)
        return cls(names, anywhere, piles, none, 0 * none, anywhere, np.zeros(0), np.zeros(0), 0.0)

    @property
    def counts(self) -> np.ndarray:
        """Marks the (F,) columns that are corrected by a factor."""
        return self.names == "counts"

    def without_codes(self, x: np.ndarray) -> np.ndarray:
        """Gives (N, F) rows with NaN for the codes of missing values, even a code that is new."""
        # A quick first look, since most values lie between the codes.
        below = self.codes[self.codes <= 0].max(initial=-np.inf)
        above = self.codes[self.codes > 0].min(initial=np.inf)
        far = np.flatnonzero((x <= below) | (x >= above))
        rows, columns = np.unravel_index(far[np.isin(x.flat[far], self.codes)], x.shape)
        values, x = x[rows, columns], x.copy()
        low, high = self.ranges
        by_sign = self.whole[columns] | (not are_logarithms(low, high))
        are = lie_apart(values, low[columns], high[columns], by_sign)
        are &= ~self.counts[columns] | (values < 0) | (values >= LEAST_IN_COUNTS)
        x[rows[are], columns[are]] = np.nan
        return x

    def depths(self, x: np.ndarray) -> np.ndarray:
        """Gives each row's sum of counts over the usual one, as (N, 1)."""
        if not self.usual_depth:
            return np.ones((len(x), 1))
        return np.nansum(x[:, self.counts], 1, keepdims=True).clip(1) / self.usual_depth

    def scaled(self, x: np.ndarray) -> np.ndarray:
        """Puts the rows on their scales, with NaN where a value must stay. Counts are as given."""
        scaled, (low, high) = self.without_codes(x), self.bounds
        inside = (scaled > low) & (scaled < high)
        free = np.where(self.names == "real", (scaled != low) & (scaled != high), inside)
        free |= self.counts & (scaled >= 0)
        scaled[~free | (x == self.piles) | (self.names == "unchanged")] = np.nan
        logs, logits = self._logs, self._logits
        scaled[:, logs] = np.log(scaled[:, logs])
        scaled[:, logits] = logit(scaled[:, logits] / high[logits])
        return scaled

    def values(self, scaled: np.ndarray, change: np.ndarray | None = None) -> np.ndarray:
        """Gives scaled rows, after any change, with counts as logarithms at the usual depth."""
        change = np.zeros(scaled.shape[1]) if change is None else change
        values, counts = scaled + change, self.counts
        rates = scaled[:, counts] * np.exp(change[..., counts]) / self.depths(scaled)
        values[:, counts] = np.log1p(rates)
        return values

    def features(self, x: np.ndarray, zeros: np.ndarray | None = None) -> np.ndarray:
        """Gives the rows as a model of their classes takes them: scaled, with zeros as low values.

        Counts are logarithms at the usual depth. `zeros` are those of `zeros_of`.
        """
        scaled = self.values(self.scaled(x))
        if (lacking := (x == 0) & np.isnan(scaled)).any():
            return np.where(lacking, self.zeros_of(scaled) if zeros is None else zeros, scaled)
        return scaled

    def zeros_of(self, scaled: np.ndarray) -> np.ndarray:
        """Gives the (F,) values that stand for a zero among these scaled rows."""
        known = np.ma.masked_invalid(scaled)
        return (known.mean(0) - _ZERO_AT * known.std(0)).filled(np.nan)

    def moved(self, x: np.ndarray, scaled: np.ndarray, change: np.ndarray) -> np.ndarray:
        """Moves the rows by a change on their scales. For counts it is a factor's logarithm."""
        (low, high), logits = self.bounds, self._logits
        moves = ~np.isnan(scaled) & (change != 0)
        result, factors = x + change, self._logs | self.counts
        result[:, factors] = x[:, factors] * np.exp(change[:, factors])
        result[:, logits] = high[logits] * expit(scaled[:, logits] + change[:, logits])
        real = np.flatnonzero((self.names == "real") & np.isfinite(low))
        result[:, real] = _within(x[:, real], change[:, real], low[real], high[real])
        # A pile at either end is a bound too.
        ends = np.where(self.ranges == self.piles, self.piles, [[-np.inf], [np.inf]])
        at = np.isfinite(ends).any(0)
        result[:, at] = _within(x[:, at], (result - x)[:, at], ends[0, at], ends[1, at])
        # A factor knows no upper bound, and rounding may reach either.
        inside = moves & (x > low) & (x < high)
        result = np.where(inside, result.clip(np.nextafter(low, 1), np.nextafter(high, 0)), result)
        result = np.where(moves, result, x)
        exact = result.copy() if self.summed.any() else result
        if self.whole.any():
            whole = self.whole & (x == np.floor(x)) & moves
            result = np.where(whole, self._rounded(x, result, inside), result)
        for number in range(1, self.summed.max() + 1):
            own = self.summed == number
            parts = (~np.isnan(scaled) & (x > 0))[:, own] & moves[:, own].any(1, keepdims=True)
            before, after = (np.where(parts, values[:, own], 0) for values in (x, exact))
            result[:, own] = np.where(
                parts, closed(before, after, self.whole[own].all()), x[:, own]
            )
        return result

    def _rounded(self, x: np.ndarray, result: np.ndarray, inside: np.ndarray) -> np.ndarray:
        """Rounds to whole numbers that are no bounds and no codes.

        Plain rounding would leave the same fraction of a shift in every row. So the point at which
        a number rounds up depends on the number, which keeps their order. Factors need no help.
        """
        rounded = np.floor(result + np.where(self.counts, 0.5, (x * _GOLDEN + 0.5) % 1))
        rounded = np.where(inside, rounded.clip(self.bounds[0] + 1, self.bounds[1] - 1), rounded)
        for _ in self.named_codes:
            rounded += np.isin(rounded, self.named_codes) * np.sign(x - rounded)
        return rounded

    @property
    def _logs(self) -> np.ndarray:
        return (self.names == "positive") | (self.names == "composition")

    @property
    def _logits(self) -> np.ndarray:
        return (self.names == "fraction") | (self.names == "percentage")


def _within(x: np.ndarray, change: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Adds the change. Past half way to a bound it slows down, smoothly and keeping the order."""
    room, size = np.where(change < 0, x - low, high - x), np.abs(change)
    if not (size > room / 2).any():
        return x + change
    with np.errstate(all="ignore"):
        slowed = np.where(change < 0, low + room**2 / (4 * size), high - room**2 / (4 * size))
    return np.where((room > 0) & (size > room / 2), slowed, x + change)
