"""What a model, a draft or a report may say of the rows that it came from."""

import math
from dataclasses import dataclass

import numpy as np

from upstep.spec.decimals import roundest

FEWEST_ROWS = 10  # a value or a category that fewer rows share could point to a person
OTHER = "(other)"  # the category that stands for all rare ones
_GRID = 1.03  # a bound stands at a power of this, in standard deviations, so the units do not matter


def blurred(value: float, ordered: np.ndarray, people: np.ndarray) -> float:
    """Return one of some sorted values if enough people share it, or else a round number near it.

    `people` counts those before each value, and then all.
    """
    before, after = (people[np.searchsorted(ordered, value, side)] for side in ("left", "right"))
    if after - before >= FEWEST_ROWS - 1e-6:
        return value
    places = np.searchsorted(people, [before - FEWEST_ROWS / 2 + 1e-6, after + FEWEST_ROWS / 2 - 1e-6]) - 1
    low, high = ordered[np.clip(places, 0, len(ordered) - 1)]
    return roundest(low, high) if low < high else float(f"{value:.1g}")


@dataclass(frozen=True)
class ColumnSummary:
    """A column's ordinary values, leaving out missing ones and special codes."""

    mean: float
    deviation: float
    low: float
    high: float
    rows_at_low: int
    rows_at_high: int
    whole: bool
    has_missing: bool

    @property
    def bounds(self) -> tuple[float, float]:
        """The range, drawn in a little at an end that would give away someone's own value."""
        low, high = self._end(self.low, self.rows_at_low, -1), self._end(self.high, self.rows_at_high, 1)
        return min(low, high), max(low, high)

    def _end(self, extreme: float, rows: int, way: int) -> float:
        if rows >= FEWEST_ROWS or extreme == float(f"{extreme:.1g}"):  # one digit says no more than a bound
            return extreme
        if not self.deviation:
            return float(f"{extreme:.1g}")
        distance = max(abs(extreme - self.mean) / self.deviation, 1e-9)
        end = self.mean + way * self.deviation * _GRID ** math.floor(math.log(distance, _GRID) - 0.5)
        return float(way * math.floor(way * end)) if self.whole else end
