"""A margin is the best score that a person can reach. They are approved at any cut that it reaches."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from upstep.models.scorecard import Scorecard
from upstep.response.interface import Response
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


def find_margins(
    response: Response,
    card: Scorecard,
    values: np.ndarray,
    wanted: Iterable[Margin],
    scores: np.ndarray | None = None,
    gap: float = 0.0,
) -> Margins:
    """Return margins from exact responses, or from those within a share `gap` of the best."""
    scores = card.score(values) if scores is None else scores
    margins, gamed = {STAYING: scores}, _rewards_gaming(response, card)
    for budget in sorted({margin.budget for margin in wanted} - {0}):
        honest = margins[improving(budget)] = scores + response.reach(card, values, *improving(budget), gap)
        if gaming(budget) in wanted:
            best = scores + response.reach(card, values, *gaming(budget), gap) if gamed else None
            margins[gaming(budget)] = honest if best is None else np.maximum(honest, best)
    return margins


def _rewards_gaming(response: Response, card: Scorecard) -> bool:
    """Whether manipulation can gain anything: by its own weights, or by freeing what a rule holds."""
    actions = response.actions
    manipulated = set(actions.changeable("manipulable"))
    if any(card.weights[card.slots.of(column)].any() for column in manipulated):
        return True
    joined = ({actions.columns[name] for name in rule.features} for rule in actions.rules)
    return any(columns & manipulated and columns - manipulated for columns in joined)
