"""A scorecard and the people who answer it, on arrays."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from upstep.models.scorecard import Scorecard
from upstep.people.encode import Encoder, People
from upstep.response.interface import Response, make_response
from upstep.response.moves import Moves, Request, affordable
from upstep.response.referee import Referee
from upstep.spec import Spec

APPROVED, IMPROVES, GAMES, DENIED = range(4)
OUTCOMES = ("approved as is", "in by improving", "in only by gaming", "denied")


@dataclass(frozen=True)
class Outcomes:
    """What becomes of each person."""

    scores: np.ndarray
    outcome: np.ndarray  # an index into OUTCOMES
    cost: np.ndarray  # of the cheapest improving path: 0 if approved, infinite if none was found
    proved: np.ndarray


@dataclass(frozen=True, eq=False)
class Game:
    card: Scorecard
    response_name: str
    shared: Response | None = None  # one that is already set up for this spec

    def __reduce__(self) -> tuple[Any, ...]:
        return Game, (self.card, self.response_name)

    @property
    def spec(self) -> Spec:
        return self.card.slots.spec

    @cached_property
    def response(self) -> Response:
        return self.shared or make_response(self.response_name, self.card.slots)

    @cached_property
    def referee(self) -> Referee:
        """The judge of the spec's own limits, which ideal people ignore."""
        return Referee(self.card.slots)

    @cached_property
    def movable_numbers(self) -> list[tuple[int, str, bool]]:
        """The column and name of each number that advice may change, and whether it is a yes/no one."""
        features = enumerate(self.spec.features.items())
        return [(column, name, f.yes_no) for column, (name, f) in features if f.movable and not f.categorical]

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(self.spec)

    def scores(self, people: People) -> np.ndarray:
        """Return each row's score, or NaN if it is referred: neither approved nor denied."""
        scores = self.card.score(people.values)
        scores[people.problems.rows] = np.nan
        return scores

    def cheapest(
        self,
        values: np.ndarray,
        scores: np.ndarray,
        using: str,
        budget: float = np.inf,
        cutoffs: tuple[float, ...] = (),
    ) -> Moves:
        """Return the cheapest moves of people who are denied, exactly so where a cost is near a cutoff."""
        return self.response.cheapest(self.card, values, scores, using, Request(budget, cutoffs=cutoffs))

    def respond(self, people: People, using: str, budget: float) -> np.ndarray:
        """Return everyone's values after their best responses."""
        scores, moved = self.scores(people), people.values.copy()
        denied = np.flatnonzero(scores < 0)
        moved[denied] = self.cheapest(
            moved[denied], scores[denied], using, budget, (self.spec.budget,)
        ).values
        return moved

    def outcomes(self, values: np.ndarray, budget: float) -> Outcomes:
        scores = self.card.score(values)
        outcome, cost = np.full(len(values), APPROVED, np.int8), np.zeros(len(values))
        proved = np.ones(len(values), bool)
        denied = np.flatnonzero(scores < 0)
        improving = self.cheapest(values[denied], scores[denied], "improvable", cutoffs=(budget,))
        cost[denied], proved[denied] = improving.cost, improving.proved
        outcome[denied] = np.where(affordable(improving.cost, budget), IMPROVES, DENIED)
        if self.can_be_gamed:
            rest = np.flatnonzero(outcome == DENIED)
            gaming = self.cheapest(values[rest], scores[rest], "all", budget)
            outcome[rest[np.isfinite(gaming.cost)]] = GAMES
            proved[rest] &= gaming.proved | np.isfinite(gaming.cost)
        return Outcomes(scores, outcome, cost, proved)

    @cached_property
    def can_be_gamed(self) -> bool:
        return any(f.role == "manipulable" or f.withhold_cost for f in self.spec.features.values())
