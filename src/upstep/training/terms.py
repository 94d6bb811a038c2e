"""The terms of the objective. Each owns its exact count, and the smooth surrogate that trains for it."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from upstep.policy.objective import Objective
from upstep.response.relaxed.norm import ForbiddenMoves
from upstep.spec.responders import Kinds
from upstep.training.margins import (
    STAYING,
    Margin,
    gaming,
    improving,
    margins_of,
)
from upstep.training.scan import Counts, Scan
from upstep.training.surrogate import Surrogate, sigmoid


class Term(ABC):
    """One thing that a rule is judged by, in expectation over some kinds of people."""

    @abstractmethod
    def margins(self, kinds: Kinds) -> list[Margin]:
        """List the margins that `count` reads."""

    def tally(self, scan: Scan, kinds: Kinds) -> dict[Hashable, np.ndarray]:
        """Return any sums over these people that `count` needs, beyond the weight that margins approve."""
        return {}

    @abstractmethod
    def count(self, counts: Counts, kinds: Kinds) -> np.ndarray:
        """Return the true figure at each cut."""

    @abstractmethod
    def smooth(self, surrogate: Surrogate, kinds: Kinds) -> None:
        """Add a loss that falls as the figure gets better."""


@dataclass(frozen=True)
class AccuracyAndRecourse(Term):
    """Eq. 2."""

    objective: Objective

    def margins(self, kinds: Kinds) -> list[Margin]:
        return margins_of(kinds, gaming, improving)

    def count(self, counts: Counts, kinds: Kinds) -> np.ndarray:
        improved = counts.class_factors @ counts.approved(improving, kinds)
        return self.objective(*self.errors(counts, kinds), improved)

    def smooth(self, surrogate: Surrogate, kinds: Kinds) -> None:
        batch, (approval, denial) = surrogate.batch, self.objective.error_costs
        surrogate.charge(gaming, kinds, approval * batch.unfavorable, denial * batch.favorable)
        if reward := float(self.objective.recourse_weight):
            surrogate.charge(improving, kinds, if_denied=reward * batch.weights)

    def errors(self, counts: Counts, kinds: Kinds) -> tuple[np.ndarray, np.ndarray]:
        """Return the shares that are wrongly approved and wrongly denied after gaming, with class weights."""
        bad, good = counts.approved(gaming, kinds)
        return counts.class_factors[0] * bad, counts.class_factors[1] * (counts.totals[1] - good)

    def recourse_fraction(self, counts: Counts, kinds: Kinds) -> np.ndarray:
        return counts.approved(improving, kinds)[0] / counts.totals[0]


@dataclass(frozen=True, eq=False)
class DirectionPenalty(Term):
    """Eq. 5: take η from the objective for each unit_change that a mover goes a forbidden way."""

    weight: float  # η
    moves: ForbiddenMoves

    def margins(self, kinds: Kinds) -> list[Margin]:
        return margins_of(kinds, gaming)

    def tally(self, scan: Scan, kinds: Kinds) -> dict[Hashable, np.ndarray]:
        def of_movers(weights: np.ndarray) -> np.ndarray:
            approved = sum(share * scan.approved(gaming(budget), weights) for share, budget in kinds)
            return approved - scan.approved(STAYING, weights)

        weights = scan.people.weights
        shortfall = scan.cuts.values * of_movers(weights) - of_movers(weights * scan.margins[STAYING])
        return {("forbidden", kinds): self.moves.rate(scan.theta)[0] * shortfall}

    def count(self, counts: Counts, kinds: Kinds) -> np.ndarray:
        return -self.weight * (counts.class_factors @ counts.sums["forbidden", kinds])

    def smooth(self, surrogate: Surrogate, kinds: Kinds) -> None:
        (rate, gradient), scores = self.moves.rate(surrogate.theta), surrogate.margin(STAYING)
        shortfall = np.maximum(-scores, 0)
        for share, budget in (kind for kind in kinds if kind[1]):
            gets_in = sigmoid(surrogate.margin(gaming(budget)))
            charged = float(share * self.weight) * surrogate.batch.weights * gets_in
            distance = float(charged @ shortfall)
            surrogate.add(rate * distance, STAYING, -rate * charged * (scores < 0), distance * gradient)
            surrogate.add(0, gaming(budget), rate * charged * shortfall * (1 - gets_in))
