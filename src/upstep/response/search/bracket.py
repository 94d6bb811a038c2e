"""Choose the prices to try, and the moment to split. These are heuristics, and decide only the speed.

The best bound is at the price where a node's points cross the goal. The bracket holds the nearest point on
each side. Between kinks, gain is linear in the price and effort in its square, so a secant lands exactly.
Where it does not, the chord's price either finds a point between the two, or shows that there is none.
"""

import numpy as np

from upstep.response.jit import inlined
from upstep.response.search.bound import TOP_PRICE, is_over, slack
from upstep.response.search.flaws import FRACTION, RULE
from upstep.response.search.points import add_up, snap
from upstep.response.search.problem import Problem
from upstep.response.search.workspace import Goal, Point, Workspace
from upstep.response.tolerances import INSIDE, PROFIT_NOISE

PROGRAM_PRICE = 1e7  # the most that a quadratic program can bear, times its steepest slope
# Shares of a point's effort, and of its node's slack: a point that misses the goal by less than both is split
# at once, since a better price could gain too little.
NEAR_EFFORT, NEAR_SLACK = 0.02, 0.3
NEAR_STEPS = 0.2  # splitting a fraction many steps from the optimum would creep toward it


@inlined
def first_price(problem: Problem, work: Workspace) -> float:
    """Return the price that would be right if nothing had limits, and set the cap on programs' prices."""
    goal = work.goal
    appeal = steepest = 0.0  # appeal is the gain at a price of 1
    for index in range(work.levers):
        choice, own = work.choices[index], 0.0
        for place in range(choice.first, choice.last + 1):
            segment = work.segments[place]
            if segment.slope * (segment.high if segment.slope > 0 else segment.low) > 0:
                own = max(own, segment.slope * segment.pull)
            elif segment.base > 0:
                effort = segment.fee + choice.curve * segment.high * segment.high
                own = max(own, segment.base * segment.base / (effort + 0.1))
            if index < problem.linked:
                steepest = max(steepest, abs(segment.slope) / problem.levers[index].scale)
        appeal += own * choice.counts
    work.price_cap = min(TOP_PRICE, PROGRAM_PRICE / steepest)
    price = goal.aim / appeal if goal.cheapest else np.sqrt(goal.budget_squared * INSIDE / appeal)
    return min(price, TOP_PRICE) if price > 0 and appeal > 0 else 1.0


@inlined
def start_bracket(work: Workspace) -> None:
    bracket = work.bracket
    bracket.price, bracket.under.price, bracket.over.price = work.nodes[work.top].price, -1.0, -1.0
    bracket.last_price = bracket.last_gain = bracket.last_effort = 0.0
    bracket.is_chord = bracket.blend = bracket.was_over = False


@inlined
def _miss(goal: Goal, point: Point) -> float:
    """Return how much profit lies between a point and the goal."""
    if goal.cheapest:
        return abs(2 * point.price * (point.gain - goal.need))
    return abs(goal.budget_squared - point.effort)


@inlined
def is_near(work: Workspace, point: Point) -> bool:
    return _miss(work.goal, point) <= NEAR_EFFORT * point.effort


@inlined
def is_worth_splitting(problem: Problem, work: Workspace, point: Point) -> bool:
    """Whether to split at the flaw just found in a point, without waiting for the best price."""
    kind, index, miss = work.split.kind, work.split.index, _miss(work.goal, point)
    if kind == RULE and problem.clauses[index].follower:
        return True
    if kind == FRACTION and miss * abs(work.split.near.position) > NEAR_STEPS * point.effort:
        return False
    return is_near(work, point) and miss <= NEAR_SLACK * slack(
        work.goal, point.price, point.gain, point.effort
    )


@inlined
def narrow(work: Workspace) -> bool:
    """Move the latest point into the bracket, and pick the next price. Return whether it has closed.

    It has once the chord's price finds nothing better than its two points, so that both are the best there.
    """
    goal, bracket, point = work.goal, work.bracket, work.point
    price, gain, effort, over = point.price, point.gain, point.effort, is_over(goal, point)
    progress = np.inf
    if bracket.is_chord:
        progress = 2 * price * (gain - bracket.under.gain) - (effort - bracket.under.effort)
    side = bracket.over if over else bracket.under
    side.price, side.gain, side.effort = price, gain, effort
    side.spots, point.spots = point.spots, side.spots
    bracket.price, bracket.is_chord = _next_price(work, side, bracket.is_chord or over == bracket.was_over)
    bracket.last_price, bracket.last_gain, bracket.last_effort, bracket.was_over = price, gain, effort, over
    bracket.count += 1
    return progress <= PROFIT_NOISE * (effort + price * abs(gain))


@inlined
def _next_price(work: Workspace, here: Point, trusts_secant: bool) -> tuple[float, bool]:
    """Return the next price to try, and whether it is the chord's."""
    goal, bracket = work.goal, work.bracket
    under, over, count = bracket.under, bracket.over, bracket.count
    if goal.cheapest:
        rate = (here.price - bracket.last_price) / (here.gain - bracket.last_gain)
        secant = here.price + (goal.aim - here.gain) * rate
    else:
        square = here.price * here.price
        rate = (square - bracket.last_price * bracket.last_price) / (here.effort - bracket.last_effort)
        secant = np.sqrt(square + (goal.budget_squared * INSIDE - here.effort) * rate)
    if over.price < 0:
        ceiling = work.price_cap if here.price < work.price_cap else TOP_PRICE
        if under.price < secant < ceiling and count < 12:
            return secant, False
        return (min(2 * here.price, ceiling) if count < 2 else ceiling), False
    if under.price < 0:
        return (secant if 0 < secant < over.price and count < 2 else 0.0), False
    if trusts_secant and under.price < secant < over.price < TOP_PRICE and count % 4 != 3:
        return secant, False
    chord = (over.effort - under.effort) / (2 * (over.gain - under.gain))
    chord = min(chord, over.price) if chord > under.price else under.price
    if chord > 100 * under.price > 0:  # close a wide bracket by orders of magnitude
        return np.sqrt(chord * under.price), False
    return chord, True


@inlined
def blend(problem: Problem, work: Workspace, point: Point) -> None:
    """Find the point on the goal between the bracket's two, which differ only in what moves smoothly."""
    goal, under, over = work.goal, work.bracket.under, work.bracket.over
    if goal.cheapest:
        share = min(1.0, (goal.aim - under.gain) / (over.gain - under.gain))
    else:  # effort is convex, so it lies under its chord
        share = max(0.0, (goal.budget_squared * INSIDE - under.effort) / (over.effort - under.effort))
    for index in range(work.levers):
        low, high = under.spots[index], over.spots[index]
        position = low.position + share * (high.position - low.position)
        point.spots[index].position, point.spots[index].segment = (
            snap(position, work.choices[index].whole),
            low.segment,
        )
    add_up(problem, work, point)
    point.gain = max(point.gain, goal.need) if goal.cheapest else point.gain
