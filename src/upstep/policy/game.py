"""A model and the people who answer it, on arrays."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from upstep.models.interface import Model
from upstep.people.encode import Encoder, People
from upstep.policy.roles import Roles
from upstep.response.actions import KINDS, ActionSet
from upstep.response.interface import Response, response_to
from upstep.response.moves import Budget, Moves, Request, affordable, of_rows
from upstep.response.printing import Rounder
from upstep.response.referee import Referee
from upstep.spec import Feature, Spec
from upstep.spec.responders import Responders

APPROVED, IMPROVES, GAMES, DENIED = range(4)
OUTCOMES = ("approved as is", "in by improving", "in only by gaming", "denied")


@dataclass(frozen=True)
class Outcomes:
    """What becomes of each person."""

    scores: np.ndarray
    shares: np.ndarray  # (outcomes, people): the chance of each of OUTCOMES, over the kinds of people
    cost: np.ndarray  # of the cheapest improving path: 0 if approved, infinite if none was found
    proved: np.ndarray

    @classmethod
    def of(
        cls,
        scores: np.ndarray,
        improving: np.ndarray,
        gaming: np.ndarray,
        proved: np.ndarray,
        responders: Responders,
        budget: Budget,
    ) -> Self:
        """Sort people by the costs of their cheapest improving move, and of their cheapest of any kind."""
        shares, denied = np.zeros((len(OUTCOMES), len(scores))), scores < 0
        shares[APPROVED] = ~denied
        for share, multiple in responders.kinds:
            improves, games = (
                denied & affordable(cost, budget * multiple) if multiple else np.zeros_like(denied)
                for cost in (improving, gaming)
            )
            shares[IMPROVES] += share * improves
            shares[GAMES] += share * (games & ~improves)
            shares[DENIED] += share * (denied & ~games & ~improves)
        return cls(scores, shares, improving, proved)


@dataclass(frozen=True, eq=False)
class Game:
    """The response is set up on first use, since that loads a solver. Deciding never asks for it."""

    model: Model
    response_name: str
    shared: Response | None = None  # one that is already set up for this spec

    def __reduce__(self) -> tuple[Any, ...]:
        return Game, (self.model, self.response_name)

    @property
    def spec(self) -> Spec:
        return self.model.spec

    @cached_property
    def features(self) -> list[Feature]:
        return list(self.spec.features.values())

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(self.spec)

    @cached_property
    def response(self) -> Response:
        return self.shared or response_to(self.model, self.response_name)

    @property
    def actions(self) -> ActionSet:
        return self.response.actions

    @cached_property
    def changeable(self) -> dict[str, list[int]]:
        """The columns that people can change by choice, for each value of `using`."""
        return {using: self.actions.changeable(using) for using in KINDS}

    @cached_property
    def roles(self) -> Roles:
        return Roles(self.actions)

    @cached_property
    def rounder(self) -> Rounder:
        return Rounder(self.model, self.response)

    @cached_property
    def referee(self) -> Referee:
        """The judge of the spec's own limits, which the response may ignore."""
        return Referee(self.spec)

    @cached_property
    def movable_numbers(self) -> list[tuple[int, str, bool]]:
        """The column and name of each number that advice may change, and whether it is a yes/no one."""
        columns = {shift.column for shift in self.actions.shifts("all")} | self.actions.followers.keys()
        features = enumerate(self.spec.features.items())
        return [(j, name, f.yes_no) for j, (name, f) in features if j in columns and not f.categorical]

    @cached_property
    def has_blanks(self) -> bool:
        return any(feature.missing for feature in self.features)

    @property
    def budget(self) -> float:
        """The usual budget, which figures are labelled with."""
        return self.actions.budget

    @property
    def responders(self) -> Responders:
        return self.spec.responders(self.response_name)

    def budget_of(self, people: People) -> Budget:
        """Return these people's usual budgets. All that judges a cost asks here."""
        return self.budget

    def budgets(self, usual: Budget) -> tuple[Budget, ...]:
        """Return the budget of each kind that responds, lowest first."""
        return tuple(usual * multiple for _, multiple in self.responders.kinds if multiple)

    def chance_to_pay(self, cost: np.ndarray, usual: Budget) -> np.ndarray:
        """Return each person's chance of being of a kind that would make a move at this cost."""
        paying = (share * affordable(cost, usual * own) for share, own in self.responders.kinds if own)
        return sum(paying, np.zeros(len(cost)))

    def scores(self, people: People) -> np.ndarray:
        """Return each row's score, or NaN if it is referred: neither approved nor denied."""
        scores = self.model.score(people.values)
        scores[people.problems.rows] = np.nan
        return scores

    def cheapest(
        self,
        values: np.ndarray,
        scores: np.ndarray,
        using: str,
        budget: Budget = np.inf,
        cutoffs: tuple[Budget, ...] = (),
        rows: np.ndarray | slice = slice(None),
    ) -> Moves:
        """Return the cheapest moves of these denied rows, exactly so where a cost is near a cutoff."""
        request = Request(budget, cutoffs=cutoffs).of(rows)
        return self.response.cheapest(self.model, values[rows], scores[rows], using, request)

    def respond(self, people: People, using: str, budget: Budget | None = None) -> np.ndarray:
        """Return everyone's values after their best responses, by default within their own budgets."""
        scores, moved, own = self.scores(people), people.values.copy(), self.budget_of(people)
        budget, denied = own if budget is None else budget, np.flatnonzero(scores < 0)
        moved[denied] = self.cheapest(moved, scores, using, budget, (own,), denied).values
        return moved

    def outcomes(self, values: np.ndarray, budget: Budget) -> Outcomes:
        """Return what becomes of people whose usual budget this is, in expectation over the kinds."""
        scores, budgets = self.model.score(values), self.budgets(budget)
        improving, proved = np.zeros(len(values)), np.ones(len(values), bool)
        denied = np.flatnonzero(scores < 0)
        moves = self.cheapest(values, scores, "improvable", cutoffs=budgets, rows=denied)
        improving[denied], proved[denied] = moves.cost, moves.proved
        gaming = improving.copy()
        if budgets and self.actions.of("manipulable"):
            # Gaming matters only within the highest budget at which improving falls short.
            short = [~affordable(improving, own) for own in reversed(budgets)]
            rest, limit = np.flatnonzero(short[-1]), np.select(short, budgets[::-1])
            moves = self.cheapest(values, scores, "all", limit, budgets[:-1], rest)
            gaming[rest] = moves.cost
            proved[rest] &= moves.proved | affordable(moves.cost, of_rows(budgets[0], rest))
        return Outcomes.of(scores, improving, gaming, proved, self.responders, budget)
