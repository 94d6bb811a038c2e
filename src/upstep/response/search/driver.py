"""Branch and bound for one person's cheapest move, or for their reach.

Both ask where the priced points of pricing.py cross a target: the gain that is needed, or the budget.
A node is finished when its bound shows that it cannot beat the best move so far. Otherwise the crossing
point has a flaw, or lies in a jump between two points, and branching.py splits the node there, unless
sweep.py can try all that is left of it.
"""

import numpy as np

from upstep.response.jit import Array, inlined, kernel
from upstep.response.search.branching import (
    FRACTION,
    NOTHING,
    RULE,
    SEGMENTS,
    TROUBLE,
    branch,
    find_flaw,
    find_jump,
)
from upstep.response.search.incumbent import beats, keep, promise
from upstep.response.search.person import lay_out, read_off
from upstep.response.search.pricing import couple, respond, snap, totals
from upstep.response.search.quadratic import INFEASIBLE, SOLVED
from upstep.response.search.records import (
    BEST,
    EXACT_GAP,
    EXEMPT,
    FAR,
    FINE_GAP,
    PINNED,
    UNCHOSEN,
    Problem,
    Workspace,
)
from upstep.response.search.sweep import sweep
from upstep.response.search.trimming import trim

TOP_PRICE = 1e60  # as good as infinite
LINKED_PRICE = 1e7  # the most that a quadratic program can bear, times its steepest slope
MAX_PRICES = 200
PAUSE_AFTER = 500_000  # segments and rows looked at, which take some milliseconds


@kernel
def search(
    problem: Problem,
    work: Workspace,
    weights: Array,
    values: Array,
    needs: Array,
    headroom: Array,
    frozen: Array,
    earlier: Array,
    budget: float,
    max_changes: int,
    max_effort: int,
    pinned: bool,
    results: Array,
    proved: Array,
    resume: bool,
) -> bool:
    """Solve for each row of `values`. `budget` is a cost².

    With `needs` (the gain that counts as enough, and the gain to aim for), move each row in place and
    give its cost in `results`. Without, give its reach. One row of `frozen` or `earlier` serves everyone.
    If `pinned`, keep the discrete choices of the point that the general solver left in the workspace.

    Python hears Ctrl-C only between calls, so the search pauses often. Return whether it has finished;
    if not, call again with `resume`.
    """
    goal = work.goal[0]
    goal.cheapest, goal.linked, goal.max_changes = len(needs) > 0, len(problem.curvature), max_changes
    if not resume:
        goal.person, goal.node = 0, -1
    node, effort, looked = int(goal.node), int(goal.effort), 0
    for person in range(goal.person, len(values)):
        goal.person, room, plans = person, headroom[person], earlier[person % len(earlier)]
        if node < 0:
            if looked > PAUSE_AFTER:
                goal.node = node
                return False
            most, fine = lay_out(problem, work, weights, values[person], frozen[person % len(frozen)], budget)
            goal.need, goal.aim = (needs[person, 0], needs[person, 1]) if goal.cheapest else (0.0, 0.0)
            _set_bar(goal, budget, fine)
            effort, looked = 0, looked + len(problem.pieces)
            if most >= goal.need and (most > 0 or goal.cheapest):
                node = 0
                _plant(problem, work, room)
                if pinned:
                    _pin(work, max_changes < goal.levers or len(plans) > 0)
        while node >= 0 and effort <= max_effort:
            if looked > PAUSE_AFTER:
                goal.node, goal.effort = node, effort
                return False
            kind, index, point, other = _explore(problem, work, node, room, plans)
            if kind == NOTHING:
                node -= 1
            else:
                points = work.points
                node = branch(problem, work, node, kind, index, points[point], points[other], room, plans)
            effort += goal.levers + goal.linked**2 // 4
            looked += goal.segments + goal.linked * (goal.linked + len(problem.rows))
        proved[person] = not (goal.unsure or node >= 0 or goal.open_cost <= goal.most_cost)
        results[person], node = np.inf if goal.cheapest else goal.best_gain, -1
        if goal.cheapest and goal.found:
            trim(problem, work, room, plans)
            refund = read_off(problem, work, work.points[BEST], values[person])
            results[person] = np.sqrt(max(goal.best_cost - refund, 0.0))
    return True


@inlined
def _set_bar(goal: Array, budget: float, fine_levers: int) -> None:
    """Forget the last person's best move."""
    goal.gap = max(FINE_GAP if fine_levers > 1 else EXACT_GAP, goal.least_gap)
    goal.budget = min(budget, 1e300)
    if goal.quantum > 0 and budget < np.inf:
        goal.budget = min(budget, (np.floor(budget / goal.quantum) + 1e-6) * goal.quantum)
    goal.least_gain, goal.most_cost = goal.need, goal.budget
    goal.best_gain, goal.best_cost, goal.open_cost = 0.0, np.inf, np.inf
    goal.found = goal.unsure = False


@inlined
def _plant(problem: Problem, work: Workspace, headroom: Array) -> None:
    """Set up the root node, with the price that would be right if nothing had limits."""
    goal = work.goal[0]
    appeal = steepest = 0.0
    for index in range(goal.levers):
        choice, box = work.choices[index], work.boxes[0, index]
        box.low, box.high, box.first, box.last, box.counted = -FAR, FAR, choice.first, choice.last, False
        own = 0.0
        for place in range(choice.first, choice.last + 1):
            segment = work.segments[place]
            if segment.slope * (segment.high if segment.slope > 0 else segment.low) > 0:
                own = max(own, segment.slope * segment.pull)
            elif segment.base > 0:
                own = max(own, segment.base**2 / (segment.fee + choice.curve * segment.high**2 + 0.1))
            if index < goal.linked:
                steepest = max(steepest, abs(segment.slope) / problem.levers[index].scale)
        appeal += own * choice.counts
    price = goal.aim / appeal if goal.cheapest else np.sqrt(goal.budget * (1 - 1e-12) / appeal)
    work.prices[0] = min(price, TOP_PRICE) if price > 0 and appeal > 0 else 1.0
    goal.price_cap = min(TOP_PRICE, LINKED_PRICE / steepest)
    for place in range(len(problem.clauses)):
        exempt = np.isnan(headroom[problem.cases[problem.clauses[place].first].first])
        work.chosen[0, place], work.enforced[place] = EXEMPT if exempt else UNCHOSEN, False


@inlined
def _pin(work: Workspace, limited: bool) -> None:
    for index in range(work.goal[0].levers):
        box, spot = work.boxes[0, index], work.points[PINNED, index]
        box.first = box.last = spot.segment
        if work.choices[index].whole or (limited and spot.position == 0 and work.choices[index].counts):
            box.low = box.high = spot.position


@inlined
def _explore(
    problem: Problem, work: Workspace, node: int, headroom: Array, earlier: Array
) -> tuple[int, int, int, int]:
    """Search the node's prices. Return what to branch on, or NOTHING, and two points to branch between."""
    goal, points = work.goal[0], work.points
    for index in range(goal.linked):
        box = work.boxes[node, index]
        if box.first > box.last:
            return NOTHING, 0, 0, 0
        if box.first < box.last and problem.levers[index].correlated:  # its cost is unknown until it joins
            points[0, index].segment = min(max(work.choices[index].stay, box.first), box.last)
            return SEGMENTS, index, 0, 0
    width = couple(problem, work, node, headroom) if goal.linked else 0.0

    # Each of these is a (price, gain, cost²). A price below zero means that the side is yet to be found.
    under = over = (-1.0, 0.0, 0.0)
    last = (0.0, 0.0, 0.0)
    under_slot, over_slot, slot = 0, 1, 2
    price, chord, blended, was_over = work.prices[node], False, False, False
    for count in range(MAX_PRICES):
        if blended:
            gain, cost = _blend(
                problem, work, points[under_slot], points[over_slot], points[slot], under, over
            )
        else:
            status, gain, cost = respond(problem, work, node, price, points[slot])
            if status != SOLVED:
                return NOTHING if status == INFEASIBLE else TROUBLE, 0, 0, 0
        is_over = gain >= goal.need if goal.cheapest else cost > goal.budget
        # Linked levers are never priced above the cap. This bounds the gain that they may have missed.
        doubt = width * (2 * np.sqrt(cost) + width) / (2 * goal.price_cap) if price > goal.price_cap else 0.0
        if not blended and promise(goal, price, gain + doubt, cost) < 0:
            return NOTHING, 0, 0, 0
        if price >= TOP_PRICE and not is_over:
            if gain + doubt * goal.cheapest < goal.least_gain:
                return NOTHING, 0, 0, 0
            if goal.cheapest:  # too close to call, which matters only if no cheaper move turns up
                bound = under[2] + 2 * min(under[0], goal.price_cap) * (goal.need - under[1])
                goal.open_cost = min(goal.open_cost, bound)
                return NOTHING, 0, 0, 0
        work.prices[node] = price if price > 0 else work.prices[node]

        # `miss` is how much profit lies between this point and the target. At an end of the path, none does.
        miss = abs(2 * price * (gain - goal.need)) if goal.cheapest else abs(goal.budget - cost)
        acceptable = is_over == goal.cheapest
        final = blended or (price == 0 if is_over else price >= TOP_PRICE)
        final |= acceptable and (gain <= 2 * goal.aim - goal.need if goal.cheapest else miss <= 1e-11 * cost)
        near = final or miss <= 0.02 * cost
        better = beats(goal, gain, cost)
        if near or better:
            kind, index = find_flaw(problem, work, node, points[slot], headroom, earlier)
            if kind == NOTHING and better:
                keep(work, points[slot], gain, cost)
            if kind == NOTHING and (final or promise(goal, price, gain + doubt, cost) < 0):
                return NOTHING, 0, 0, 0
            if kind == FRACTION:  # splitting many steps from the optimum would creep toward it
                near &= miss * abs(points[slot, index].position) <= 0.2 * cost
            eager = kind == RULE and problem.clauses[index].follower
            if kind != NOTHING and (
                final or eager or (near and miss <= 0.3 * promise(goal, price, gain, cost))
            ):
                return kind, index, slot, slot

        # After a chord step, `progress` is how much the new point beats the two that made the chord.
        progress = 2 * price * (gain - under[1]) - (cost - under[2]) if chord else np.inf
        here = (price, gain, cost)
        if is_over:
            over, over_slot, slot = here, slot, over_slot
        else:
            under, under_slot, slot = here, slot, under_slot
        settled = progress <= 1e-13 * (cost + price * abs(gain)) or count == MAX_PRICES - 2
        if settled or progress <= min(0.01 * cost, 0.1 * promise(goal, price, gain, cost)):
            if min(under[0], over[0]) < 0:
                break
            kind, index = find_jump(work, node, points[under_slot], points[over_slot])
            if kind != NOTHING:
                best = points[over_slot if is_over else under_slot]
                swept = sweep(problem, work, node, price, best, points[slot], headroom, earlier)
                return NOTHING if swept else kind, index, over_slot, under_slot
            blended = settled
        if not blended:
            price, chord = _next_price(goal, under, over, last, here, count, chord or is_over == was_over)
        last, was_over = here, is_over
    return TROUBLE, 0, 0, 0


Priced = tuple[float, float, float]


@inlined
def _next_price(
    goal: Array, under: Priced, over: Priced, last: Priced, here: Priced, count: int, trust: bool
) -> tuple[float, bool]:
    """Return the next price to try, and whether it is the one at which the two sides are equally good.

    Between kinks, gain is linear in the price and cost² in its square, so a secant lands exactly.
    """
    if goal.cheapest:
        secant = here[0] + (goal.aim - here[1]) * (here[0] - last[0]) / (here[1] - last[1])
    else:
        rate = (here[0] ** 2 - last[0] ** 2) / (here[2] - last[2])
        secant = np.sqrt(here[0] ** 2 + (goal.budget * (1 - 1e-12) - here[2]) * rate)
    if over[0] < 0:
        ceiling = goal.price_cap if here[0] < goal.price_cap else TOP_PRICE
        if under[0] < secant < ceiling and count < 12:
            return secant, False
        return (min(2 * here[0], ceiling) if count < 2 else ceiling), False
    if under[0] < 0:
        return (secant if 0 < secant < over[0] and count < 2 else 0.0), False
    if trust and under[0] < secant < over[0] and count % 4 != 3 and over[0] < TOP_PRICE:
        return secant, False
    chord = (over[2] - under[2]) / (2 * (over[1] - under[1]))
    if chord > 100 * under[0] > 0:
        return np.sqrt(chord * under[0]), False
    return (min(chord, over[0]) if chord > under[0] else under[0]), True


@inlined
def _blend(
    problem: Problem, work: Workspace, low: Array, high: Array, point: Array, under: Priced, over: Priced
) -> tuple[float, float]:
    """Find the point on the target between two that differ only in what can move smoothly."""
    goal = work.goal[0]
    if goal.cheapest:
        share = min(1.0, (goal.aim - under[1]) / (over[1] - under[1]))
    else:  # cost² is convex, so it lies under its chord
        share = max(0.0, (goal.budget * (1 - 1e-12) - under[2]) / (over[2] - under[2]))
    for index in range(goal.levers):
        position = low[index].position + share * (high[index].position - low[index].position)
        point[index].position = snap(position, work.choices[index].whole)
        point[index].segment = low[index].segment
    gain, cost = totals(problem, work, point)
    return (max(gain, goal.need) if goal.cheapest else gain), cost


@kernel
def lay_out_one(
    problem: Problem, work: Workspace, weights: Array, values: Array, frozen: Array, budget: float
) -> None:
    """Leave one person's choices and segments in the workspace, for the general solver."""
    work.goal[0].linked = len(problem.curvature)
    lay_out(problem, work, weights, values, frozen, budget)
