"""Count who is approved at every threshold at once, for fixed weights."""

from collections.abc import Hashable
from copy import copy
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from upstep.models.interface import SAME_SCORE
from upstep.people.encode import People
from upstep.spec.responders import Kinds
from upstep.training.margins import AT_ANY_COST, STAYING, Margin, Margins, Way

GRID_CUTS = 2000


class Cuts(NamedTuple):
    """Thresholds in rising order. The first approves everyone, and the last nobody."""

    values: np.ndarray
    even: bool = False  # those between the two ends are evenly spaced

    def reached(self, margins: np.ndarray) -> np.ndarray:
        """Count the cuts that each margin reaches."""
        cuts = self.values
        if margins.min() >= cuts[-1]:  # as for ideal people at any cost
            return np.full(len(margins), len(cuts))
        if self.even:
            places = (margins - cuts[1]) / (cuts[2] - cuts[1]) + 2
            return np.clip(places, 1, len(cuts) - 1, out=places).astype(np.intp)
        order, reached = np.argsort(margins), np.empty(len(margins), np.intp)
        reached[order] = np.searchsorted(cuts, margins[order], "right")  # in order, for the cache's sake
        return reached


def exact_cuts(margins: Margins, deciding: list[Margin], most: int | None = None) -> Cuts:
    """Return a threshold in the middle of each gap between deciding margins, where rounding cannot matter."""
    ordered = np.sort(np.concatenate(list({id(margins[own]): margins[own] for own in deciding}.values())))
    best = margins[AT_ANY_COST]  # which changes no decision, but says who is locked out
    ordered = np.sort(np.append(ordered, best[best < ordered[-1]]), kind="stable")
    gaps = np.flatnonzero(np.diff(ordered) > SAME_SCORE)
    middles = ((ordered[gaps] + ordered[gaps + 1]) / 2)[:: 1 + len(gaps) // most if most else 1]
    return Cuts(np.concatenate([[margins[STAYING].min() - 1], middles, [ordered[-1] + 1]]))


def even_cuts(margins: Margins, deciding: list[Margin]) -> Cuts:
    """Return a grid over the middle 96% of the deciding margins, which is fine enough to rank candidates."""
    thinned = np.sort(np.concatenate([margins[own][:: 1 + len(margins[own]) // 1000] for own in deciding]))
    low, high = thinned[len(thinned) // 50], thinned[-1 - len(thinned) // 50]
    grid, highest = (
        np.linspace(low - 1e-6, high + 1e-6, GRID_CUTS),
        max(margins[own].max() for own in deciding),
    )
    return Cuts(np.concatenate([[margins[STAYING].min() - 1], grid, [highest + 1]]), even=True)


class Scan:
    """Some people, placed among the cuts by each of their margins under the weights θ."""

    def __init__(self, people: People, theta: np.ndarray, margins: Margins, cuts: Cuts) -> None:
        self.people, self.theta, self.margins, self.cuts = people, theta, margins, cuts
        self._labels = people.favorable
        self._reached: dict[int, np.ndarray] = {}  # by the identity of a margin's array

    def approved(self, margin: Margin, weights: np.ndarray) -> np.ndarray:
        """Sum the weights of those whose margin reaches each cut, with shape (unfavorable or not, cuts)."""
        margins, places = self.margins[margin], len(self.cuts.values) + 1
        if id(margins) not in self._reached:
            self._reached[id(margins)] = self.cuts.reached(margins)
        sums = np.array(
            [np.bincount(self._reached[id(margins)], own, places) for own in self.classes(weights)]
        )
        return np.cumsum(sums[:, :0:-1], axis=1)[:, ::-1]

    def classes(self, weights: np.ndarray) -> np.ndarray:
        """Share each person's weight between the unfavorable class and the favorable."""
        favorable = weights * self._labels
        return np.array([weights - favorable, favorable])

    def with_labels(self, chances: np.ndarray) -> "Scan":
        """Count each person as favorable in part."""
        other = copy(self)
        other._labels = chances
        return other


@dataclass(frozen=True)
class Counts:
    """Sums over people at each cut. Those of two parts add up."""

    cuts: np.ndarray
    class_factors: np.ndarray  # make the weights of all parts sum to 1
    totals: np.ndarray  # the weight of each class
    sums: dict[Hashable, np.ndarray]  # under a margin, the weight that it approves; and what terms tally

    def __add__(self, other: "Counts") -> "Counts":
        sums = self.sums | {key: self.sums.get(key, 0) + own for key, own in other.sums.items()}
        return replace(self, totals=self.totals + other.totals, sums=sums)

    def approved(self, way: Way, kinds: Kinds) -> np.ndarray:
        """Return the expected weight of each class that is approved once these kinds respond in some way."""
        return reduce(np.add, (share * self.sums[way(budget)] for share, budget in kinds))

    def share(self, way: Way, kinds: Kinds) -> np.ndarray:
        """Return the same as a share of the population as given."""
        return self.approved(way, kinds).sum(axis=0) / self.totals.sum()
