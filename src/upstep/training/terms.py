"""The terms of the objective. Each owns its exact count, and the smooth surrogate that trains for it."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from upstep.policy.objective import Objective
from upstep.response.relaxed.norm import ForbiddenMoves
from upstep.training.margins import STAYING, Margin, gaming, improving
from upstep.training.scan import Counts, Scan
from upstep.training.surrogate import Surrogate, sigmoid


class Term(ABC):
    """One thing that a rule is judged by, when the usual budget is `budget`."""

    @abstractmethod
    def margins(self, budget: float) -> list[Margin]:
        """List the margins that `count` reads."""

    def tally(self, scan: Scan, budget: float) -> dict[Hashable, np.ndarray]:
        """Return any sums over these people that `count` needs, beyond the weight that margins approve."""
        return {}

    @abstractmethod
    def count(self, counts: Counts, budget: float) -> np.ndarray:
        """Return the true figure at each cut."""

    @abstractmethod
    def smooth(self, surrogate: Surrogate, budget: float) -> None:
        """Add a loss that falls as the figure gets better."""


@dataclass(frozen=True)
class AccuracyAndRecourse(Term):
    """Eq. 2, in expectation over kinds of people."""

    objective: Objective
    kinds: tuple[tuple[float, float], ...] = (
        (1.0, 1.0),
    )  # a share of people, and their multiple of the budget

    def margins(self, budget: float) -> list[Margin]:
        return [way(multiple * budget) for _, multiple in self.kinds for way in (gaming, improving)]

    def count(self, counts: Counts, budget: float) -> np.ndarray:
        improved = counts.class_factors @ self._approved(counts, "improvable", budget)
        return self.objective(*self.errors(counts, budget), improved)

    def smooth(self, surrogate: Surrogate, budget: float) -> None:
        batch, (approval, denial) = surrogate.batch, self.objective.error_costs
        for share, multiple in self.kinds:
            own = multiple * budget
            surrogate.charge(
                gaming(own), share * approval * batch.unfavorable, share * denial * batch.favorable
            )
            if reward := float(share * self.objective.recourse_weight):
                surrogate.charge(improving(own), if_denied=reward * batch.weights)

    def errors(self, counts: Counts, budget: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the shares that are wrongly approved and wrongly denied after gaming, with class weights."""
        bad, good = self._approved(counts, "all", budget)
        return counts.class_factors[0] * bad, counts.class_factors[1] * (counts.totals[1] - good)

    def recourse_fraction(self, counts: Counts, budget: float) -> np.ndarray:
        return self._approved(counts, "improvable", budget)[0] / counts.totals[0]

    def _approved(self, counts: Counts, using: str, budget: float) -> np.ndarray:
        way = gaming if using == "all" else improving
        return reduce(np.add, (share * counts.sums[way(multiple * budget)] for share, multiple in self.kinds))


@dataclass(frozen=True, eq=False)
class DirectionPenalty(Term):
    """Eq. 5: take η from the objective for each unit_change that a mover goes a forbidden way."""

    weight: float  # η, times the share of people who respond
    moves: ForbiddenMoves

    def margins(self, budget: float) -> list[Margin]:
        return [gaming(budget)]

    def tally(self, scan: Scan, budget: float) -> dict[Hashable, np.ndarray]:
        def of_movers(weights: np.ndarray) -> np.ndarray:
            return scan.approved(gaming(budget), weights) - scan.approved(STAYING, weights)

        weights = scan.people.weights
        shortfall = scan.cuts.values * of_movers(weights) - of_movers(weights * scan.margins[STAYING])
        return {("forbidden", budget): self.moves.rate(scan.theta)[0] * shortfall}

    def count(self, counts: Counts, budget: float) -> np.ndarray:
        return -self.weight * (counts.class_factors @ counts.sums["forbidden", budget])

    def smooth(self, surrogate: Surrogate, budget: float) -> None:
        rate, gradient = self.moves.rate(surrogate.theta)
        scores, gets_in = surrogate.margin(STAYING), sigmoid(surrogate.margin(gaming(budget)))
        charged, shortfall = float(self.weight) * surrogate.batch.weights * gets_in, np.maximum(-scores, 0)
        distance = float(charged @ shortfall)
        surrogate.add(rate * distance, STAYING, -rate * charged * (scores < 0), distance * gradient)
        surrogate.add(0, gaming(budget), rate * charged * shortfall * (1 - gets_in))
