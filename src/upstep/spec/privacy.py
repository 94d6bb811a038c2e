"""What a model, a draft or a report may say of the rows that it came from."""

import math
from dataclasses import dataclass

import numpy as np

from upstep.spec.decimals import roundest

FEWEST_ROWS = 10  # a value or a category that fewer rows share could point to a person
OTHER = "(other)"  # the category that stands for all rare ones
GRID = 1.03  # a bound stands at a power of this, in standard deviations, so the units do not matter


def blurred(values: np.ndarray, ordered: np.ndarray, people: np.ndarray) -> np.ndarray:
    """Return some of the `ordered` values, with a round number nearby for each that too few people share.

    `people` counts those before each ordered value, and then all.
    """
    before, after = people[ordered.searchsorted(values)], people[ordered.searchsorted(values, "right")]
    result, reach = values.copy(), FEWEST_ROWS / 2 - 1e-6
    lows = ordered.take(people.searchsorted(before - reach) - 1, mode="clip").tolist()
    highs = ordered.take(people.searchsorted(after + reach) - 1, mode="clip").tolist()
    for place in np.flatnonzero(after - before < FEWEST_ROWS - 1e-6).tolist():
        low, high = lows[place], highs[place]
        result[place] = roundest(low, high) if low < high else float(f"{low:.1g}")
    return result


@dataclass(frozen=True)
class ColumnSummary:
    """A column's ordinary values, leaving out missing ones, special codes and outliers."""

    mean: float
    deviation: float
    low: float
    high: float
    rows_at_low: int
    rows_at_high: int
    whole: bool
    has_missing: bool
    farthest: tuple[float, float]  # the range with its outliers, but for a few strays
    tails: tuple[float, float] = (-math.inf, math.inf)  # where each thins out, or just past its extreme

    @property
    def bounds(self) -> tuple[float, float]:
        """The range, drawn in a little at an end that would give away someone's own value."""
        low, high = self._end(self.low, self.rows_at_low, -1), self._end(self.high, self.rows_at_high, 1)
        return min(low, high), max(low, high)

    @property
    def cap(self) -> tuple[float, float]:
        """Where a line should go flat: at each tail, or at an extreme that gives nobody away."""
        (low, high), (least, most) = self.tails, self.bounds
        return max(low, least) if least == self.low else low, min(high, most) if most == self.high else high

    def takes_in(self, values: np.ndarray) -> np.ndarray:
        """Flag the values that are no outliers."""
        return (self.low <= values) & (values <= self.high)

    def _end(self, extreme: float, rows: int, way: int) -> float:
        if rows >= FEWEST_ROWS or extreme == float(f"{extreme:.1g}"):  # one digit says no more than a bound
            return extreme
        if not self.deviation:
            return float(f"{extreme:.1g}")
        distance = max(abs(extreme - self.mean) / self.deviation, 1e-9)
        end = self.mean + way * self.deviation * GRID ** math.floor(math.log(distance, GRID) - 0.5)
        return float(way * math.floor(way * end)) if self.whole else end
