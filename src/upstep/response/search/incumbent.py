"""The best move so far, and the bar that it sets for the rest of the search."""

from upstep.response.jit import Array, inlined
from upstep.response.search.records import BEST, Workspace


@inlined
def promise(goal: Array, price: float, gain: float, cost: float) -> float:
    """Return by how much a point's profit exceeds that of a move that is just good enough."""
    return 2 * price * (gain - goal.least_gain) + (goal.most_cost - cost)


@inlined
def beats(goal: Array, gain: float, cost: float) -> bool:
    """Whether a point meets the target, and does so better than the best move so far."""
    return cost <= goal.most_cost and (gain >= goal.need if goal.cheapest else gain > goal.best_gain)


@inlined
def keep(work: Workspace, point: Array, gain: float, cost: float) -> None:
    """Record a new best move, and raise the bar for the next."""
    goal = work.goal[0]
    for index in range(goal.levers):
        work.points[BEST, index] = point[index]
    goal.found, goal.best_gain, goal.best_cost = True, gain, cost
    if goal.cheapest:
        goal.most_cost = min(cost * (1 - goal.gap) ** 2 - 1e-18, cost - goal.quantum * (1 - 1e-6))
    else:
        goal.least_gain = gain * (1 + goal.gap)
