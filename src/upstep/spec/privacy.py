"""What a model, a draft or a report may say of the rows that it came from."""

import math
from dataclasses import dataclass

FEWEST_ROWS = 10  # a value or a category that fewer rows share could point to a person
OTHER = "(other)"  # the category that stands for all rare ones
_GRID = 0.25  # in standard deviations, so that a bound does not depend on the units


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
        steps = max(math.floor(abs(extreme - self.mean) / self.deviation / _GRID - 0.5), 0)
        end = self.mean + way * steps * _GRID * self.deviation
        return float(way * math.floor(way * end)) if self.whole else end
