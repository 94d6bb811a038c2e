"""Where a column's data ends, whatever its outliers. Nothing here depends on units or on row order.

A *distance* is from the median, and a *spread* is the median distance of those who are not at the median.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from upstep.spec.privacy import FEWEST_ROWS, GRID

SHORT_TAIL = 6  # spreads, or 4 standard deviations of a normal column: nobody nearer is capped
FENCE = 10  # spreads: nobody nearer is an outlier. A second fence, for all beyond it, cost accuracy
GAP = 3  # outliers start at a value that is this many times as far as the one before,
SWAMP = 4  # or where those beyond, even if capped there, would have this many times the variance of the rest
MOST_OUTLIERS = 0.3  # a larger share of people is a second crowd, and no tail
STRAY_GAP, MOST_STRAYS = 12, 0.001  # a stray is this many times as far as all but this share of people
HEAP = 0.1  # the largest share that one value has in a spread: many zeros may lie just beside the median
FEWEST_CAPPED = 50  # people on one side of the median, for its tail to be judged
TIE = 1e-9  # relative: sums of weights, or distances, that differ by less are equal


@dataclass(frozen=True)
class Tally:
    """A column's distinct ordinary values in rising order, and how many people have each."""

    values: np.ndarray
    people: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, people: np.ndarray | None = None) -> Self:
        if people is None:
            return cls(*np.unique(values, return_counts=True))
        distinct, places = np.unique(values, return_inverse=True)
        return cls(distinct, np.bincount(places, people))

    def reaching(self, low: float, high: float) -> "Tally":
        """Add the extremes of the table that these people were drawn from."""
        below, above = [low] * bool(low < self.values[0]), [high] * bool(high > self.values[-1])
        return Tally(np.r_[below, self.values, above], np.pad(self.people, (len(below), len(above))))

    def end(self, way: int) -> float:
        """Return the lowest (-1) or highest (1) value that is no outlier."""
        values, distances, people = self._side(way)
        if not len(values) or distances[-1] <= FENCE * self._spread:
            return float(self.values[-1 if way > 0 else 0])
        spreads, beyond = distances / self._spread, _from_here(people)
        before, variance = np.append(0, spreads[:-1]), np.append(0, np.cumsum(people * spreads**2)[:-1])
        apart = (spreads > GAP * before) | (beyond * spreads**2 > SWAMP * variance)
        outlying = apart & (spreads > FENCE)
        if outlying.any() and beyond[first := outlying.argmax()] > MOST_OUTLIERS * self.people.sum():
            return Tally(values[first:][::way], people[first:][::way]).end(way)
        return self._last_before(values, outlying)

    def farthest(self, way: int) -> float:
        """Return the lowest or highest value that is no stray."""
        values, distances, people = self._side(way)
        few = _from_here(people) <= max(1, MOST_STRAYS * self.people.sum()) * (1 + TIE)
        before = np.maximum(np.append(0, distances[:-1]), self._spread)
        return self._last_before(values, few & (distances > STRAY_GAP * before))

    def tail(self, way: int, end: float) -> float:
        """Return a value just past the mean of the last few people up to an end, or past a short tail's end.

        It lies on a grid, which steadies it and hides their values, and is as finely written as the column.
        """
        values, distances, people = self._side(way)
        people, distance = people * (way * values <= way * end), abs(end - self._median)
        if people.sum() >= FEWEST_CAPPED * (1 - TIE):
            last = np.clip(FEWEST_ROWS - (_from_here(people) - people), 0, people)
            distance = min(distance, max(np.average(distances, weights=last), SHORT_TAIL * self._spread))
        if distance and self._spread < np.inf:
            distance = self._spread * GRID ** np.ceil(np.log(distance / self._spread) / np.log(GRID) + 0.5)
        grain = np.diff(self.values).min()
        exact = float(self._median + way * grain * max(np.ceil(distance / grain), 1))
        written = float(f"{exact:.8g}")
        return written if abs(written - exact) <= TIE * max(distance, grain) else exact

    @cached_property
    def _median(self) -> float:
        return _quantile(self.values, self.people, 0.5)

    @cached_property
    def _spread(self) -> float:
        distances = np.abs(self.values - self._median)
        order = np.argsort(distances, kind="stable")
        distances, people = distances[order], np.minimum(self.people, HEAP * self.people.sum())[order]
        apart = distances > 1e-13 * max(
            abs(self._median), _quantile(distances, people, 0.99)
        )  # past rounding
        return _quantile(distances[apart], people[apart], 0.5) * (1 + TIE) if apart.any() else np.inf

    def _side(self, way: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the values past the median, going outward, with their distances and people."""
        side = slice(self.values.searchsorted(self._median) + way, None, way)
        if side.start < 0:
            side = slice(0)
        return self.values[side], way * (self.values[side] - self._median), self.people[side]

    def _last_before(self, values: np.ndarray, flags: np.ndarray) -> float:
        return float(np.append(self._median, values)[np.append(flags, True).argmax()])


def _from_here(people: np.ndarray) -> np.ndarray:
    return np.cumsum(people[::-1])[::-1]


def _quantile(ordered: np.ndarray, people: np.ndarray, share: float) -> float:
    running = np.cumsum(people)
    return float(ordered[np.searchsorted(running, share * running[-1] * (1 - TIE))])
