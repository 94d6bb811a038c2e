"""Why the search is right. This file holds the tests by which a node is closed untried.

At a price t, a move's *profit* is 2·t·gain − effort. Three things hold throughout:

1. Every valid move that beats the best so far lies in an open node.
2. A priced point has the most profit of any move in its node. It may be invalid, since pricing drops
   constraints, but it never adds one. (Above the cap on programs' prices, add `_missed` to its gain.)
3. The best move so far is valid, and meets the goal.

So if even the priced point makes less profit than a move that is just good enough, the node holds no better
move. Otherwise the difference is its *slack*, and a sweep can try all moves that give up no more than that.
A split keeps (1), because its children cover their parent. A node that can be neither settled nor split
leaves the result unproved. Which prices are tried, and where a node is split, decide only how soon the search
ends. Three other files pass over moves, and each says why it may: programs.py, paths.py and sweep.py.
"""

import numpy as np

from upstep.response.jit import inlined
from upstep.response.search.workspace import Goal, Point, Workspace

TOP_PRICE = 1e60  # as good as infinite
SPENT = 1 - 1e-11  # of a squared budget: a little under what is aimed for, and as good as all of it
LEAST_SAVING = 1e-18  # an effort: so that nothing beats a move that is free


@inlined
def set_bar(work: Workspace, budget: float, quantum: float) -> None:
    """Forget the last person's best move. Where all efforts are multiples of a quantum, so is the most."""
    goal = work.goal
    goal.budget_squared = min(budget * budget, 1e300)
    if quantum > 0 and budget < np.inf:
        goal.budget_squared = min(goal.budget_squared, (np.floor(budget * budget / quantum) + 1e-6) * quantum)
    goal.least_gain, goal.most_effort, goal.open_effort = goal.need, goal.budget_squared, np.inf
    goal.found = goal.unsure = False
    work.best.gain, work.best.effort = 0.0, np.inf


@inlined
def slack(goal: Goal, price: float, gain: float, effort: float) -> float:
    """Return by how much a profit exceeds that of a move that is just good enough."""
    return 2 * price * (gain - goal.least_gain) + (goal.most_effort - effort)


@inlined
def is_over(goal: Goal, point: Point) -> bool:
    """Whether a point lies past the goal: it gains what is needed, or spends more than the budget."""
    return point.gain >= goal.need if goal.cheapest else point.effort > goal.budget_squared


@inlined
def beats(work: Workspace, gain: float, effort: float) -> bool:
    """Whether a move would meet the goal, and do so better than the best so far."""
    goal = work.goal
    return effort <= goal.most_effort and (gain >= goal.need if goal.cheapest else gain > work.best.gain)


@inlined
def keep(work: Workspace, point: Point, quantum: float) -> None:
    """Record a valid move that beats the best so far, and raise the bar for the next."""
    goal, best = work.goal, work.best
    for index in range(work.levers):
        best.spots[index] = point.spots[index]
    goal.found, best.gain, best.effort = True, point.gain, point.effort
    if goal.cheapest:
        by_gap = best.effort * (1 - goal.gap) * (1 - goal.gap) - LEAST_SAVING
        goal.most_effort = min(by_gap, best.effort - quantum * (1 - 1e-6))
    else:
        goal.least_gain = best.gain * (1 + goal.gap)


@inlined
def _missed(work: Workspace, point: Point) -> float:
    """Bound the gain that a point lacks because its programs were priced at the cap, and no higher.

    At the cap c they had the most profit, so any other move gains at most (its effort − theirs) / 2c more.
    Its cost is at most theirs plus the diameter.
    """
    if point.price <= work.price_cap:
        return 0.0
    return work.diameter * (2 * np.sqrt(point.effort) + work.diameter) / (2 * work.price_cap)


@inlined
def rules_out(work: Workspace, point: Point) -> bool:
    """Whether a priced point shows that its node holds nothing better than the best move so far."""
    goal, gain = work.goal, point.gain + _missed(work, point)
    if point.price >= TOP_PRICE and (gain if goal.cheapest else point.gain) < goal.least_gain:
        return True
    return slack(goal, point.price, gain, point.effort) < 0


@inlined
def is_too_close(goal: Goal, point: Point) -> bool:
    """Whether a point that does not rule out its node leaves it unclear if any move there meets the need."""
    return goal.cheapest and point.price >= TOP_PRICE and point.gain < goal.need


@inlined
def leave_open(work: Workspace) -> None:
    """Note the least effort in a node that is too close to call. It matters only if nothing is cheaper."""
    goal, under = work.goal, work.bracket.under
    price = min(under.price, work.price_cap)
    least = under.effort + 2 * price * (goal.need - under.gain) if price >= 0 else 0.0
    goal.open_effort = min(goal.open_effort, least)


@inlined
def is_optimal(goal: Goal, point: Point) -> bool:
    """Whether nothing in its node beats a priced point: it lies on the goal, or no price comes nearer.

    The same holds for a blend, on the goal, of two points that are both the most profitable at one price.
    """
    if is_over(goal, point):
        return point.price == 0 or (goal.cheapest and point.gain <= 2 * goal.aim - goal.need)
    return point.price >= TOP_PRICE or (not goal.cheapest and point.effort >= SPENT * goal.budget_squared)


@inlined
def is_proved(work: Workspace) -> bool:
    """Whether no better move exists."""
    goal = work.goal
    return work.top < 0 and not goal.unsure and goal.open_effort > goal.most_effort
