"""A margin is the best score that a person can reach. They are approved at any cut that it reaches."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from upstep.models.scorecard import Scorecard
from upstep.response.interface import Response
from upstep.response.moves import Budget
from upstep.spec.responders import Kinds


class Margin(NamedTuple):
    """Which margin is meant: that of people who take these actions, within this budget."""

    using: str
    budget: float


STAYING, AT_ANY_COST = Margin("improvable", 0.0), Margin("improvable", np.inf)
NOBODY_MOVES: Kinds = ((1.0, 0.0),)
ALL_WOULD_PAY: Kinds = ((1.0, np.inf),)

Margins = dict[Margin, np.ndarray]  # two that are known to be equal are one array


def improving(budget: float) -> Margin:
    return Margin("improvable", budget)


def gaming(budget: float) -> Margin:
    return Margin("all", budget) if budget else STAYING


Way = Callable[[float], Margin]  # `improving` or `gaming`


def margins_of(kinds: Kinds, *ways: Way) -> list[Margin]:
    return [way(budget) for _, budget in kinds for way in ways]


class Deal(NamedTuple):
    """One of some `budgets` for each person, in place of all of them for everyone.

    Among many people that gives nearly the same sums for a third of the work.
    """

    budgets: tuple[float, ...] = ()
    dealt: Budget = 0.0  # each person's

    def same(self, margin: Margin) -> Margin:
        """Return the one margin that stands for those at all dealt budgets."""
        return Margin(margin.using, self.budgets[0]) if margin.budget in self.budgets else margin

    def budget(self, margin: Margin) -> Budget:
        return self.dealt if margin.budget in self.budgets else margin.budget


NO_DEAL = Deal()


def find_margins(
    response: Response,
    card: Scorecard,
    values: np.ndarray,
    wanted: Iterable[Margin],
    scores: np.ndarray | None = None,
    gap: float = 0.0,
    deal: Deal = NO_DEAL,
) -> Margins:
    """Return margins from exact responses, or from those within a share `gap` of the best."""
    scores = card.score(values) if scores is None else scores
    gamed = _rewards_gaming(response, card)
    same = {own: deal.same(own if gamed else improving(own.budget)) for own in (STAYING, *wanted)}
    found = {STAYING: scores}
    for budget in sorted({own.budget for own in same.values()} - {0}):
        spent = deal.budget(improving(budget))
        honest = found[improving(budget)] = scores + response.reach(card, values, "improvable", spent, gap)
        if gaming(budget) in same.values():
            found[gaming(budget)] = np.maximum(
                honest, scores + response.reach(card, values, "all", spent, gap)
            )
    return {margin: found[own] for margin, own in same.items()}


def _rewards_gaming(response: Response, card: Scorecard) -> bool:
    """Whether manipulation can gain anything: by its own weights, or by freeing what a rule holds."""
    actions = response.actions
    manipulated = set(actions.changeable("manipulable"))
    if any(card.weights[card.slots.of(column)].any() for column in manipulated):
        return True
    joined = ({actions.columns[name] for name in rule.features} for rule in actions.rules)
    return any(columns & manipulated and columns - manipulated for columns in joined)
