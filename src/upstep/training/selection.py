"""Pick the candidate and threshold that meet the goal, and confirm its limits with exact responses."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from upstep.errors import GoalError
from upstep.policy.evaluation import Evaluation, conclude, play
from upstep.policy.game import Game
from upstep.tables.encode import People
from upstep.tables.partitions import Partitions
from upstep.training.goal import Figures, Goal, choose, describe_miss, limits, misses

MOST_ROUNDS = 40


def with_cut(game: Game, cut: float) -> Game:
    return replace(game, card=replace(game.card, intercept=game.card.intercept - float(cut)))


def select(
    goal: Goal,
    games: Sequence[Game],
    cuts: Sequence[np.ndarray],
    scans: Sequence[Figures],
    people: Partitions[People],
) -> tuple[int, float]:
    """Return which game to publish, and at what cut."""
    figures = {name: np.concatenate([own[name] for own in scans]) for name in scans[0]}
    ends = np.cumsum([0, *map(len, cuts)])
    for _ in range(MOST_ROUNDS):
        place = choose(goal, figures)
        winner = int(np.searchsorted(ends, place, "right")) - 1
        own, index = slice(ends[winner], ends[winner + 1]), place - ends[winner]
        if not limits(goal):
            return winner, cuts[winner][index]

        measure = partial(_measure, games[winner], cuts[winner], people)
        exact = measure(index)
        found = {name: np.array([getattr(exact, name)]) for name in (*limits(goal), "objective")}
        if not misses(goal, found).any():
            return winner, cuts[winner][index]
        if goal.max_burden is not None and exact.burden > goal.max_burden:
            _fill_burden(figures["burden"][own], measure, index, exact.burden, goal.max_burden)
        for name in limits(goal).keys() - {"burden"}:  # the scan can be out by a person with a near tie
            figures[name][own] += np.nan_to_num(found[name][0] - figures[name][place])
    raise GoalError(describe_miss(goal, figures, place))


def _measure(game: Game, cuts: np.ndarray, people: Partitions[People], index: int) -> Evaluation:
    budget = game.spec.budget
    tallies = people.map(partial(play, with_cut(game, cuts[index]), budget))
    return conclude(tallies, game.spec, None, response=game.response_name, budget=budget, recourse_weight=0)


def _fill_burden(
    burdens: np.ndarray, measure: Callable[[int], Evaluation], high: int, burden: float, limit: float
) -> None:
    """Bisect for the highest cut within the limit, taking burden to rise with the cut."""
    low, burdens[high:] = 0, burden
    while high - low > 1 + len(burdens) // 1000:
        middle = (low + high) // 2
        if (burden := measure(middle).burden) > limit:
            burdens[middle:high], high = burden, middle
        else:
            low = middle
    burdens[low + 1 : high] = burdens[high]
