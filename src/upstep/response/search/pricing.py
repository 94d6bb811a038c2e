"""A node's best point at a given price of score.

At price t every lever, or linked group, maximises its own profit 2·t·gain − cost². No point of the node has
a higher total, so each price gives a bound, and gain and cost both rise with the price.
"""

import numpy as np

from upstep.response.jit import Array, helper, inlined
from upstep.response.search.quadratic import (
    FORCE,
    GROUP,
    HIGH,
    INFEASIBLE,
    LIMIT,
    LOW,
    ROW,
    SIDE,
    SLOPE,
    SOLVED,
    WORKING,
    Z,
    clamp_in_bulk,
    most_violated,
    solve_group,
)
from upstep.response.search.records import FAR, LINEAR, RULE_TOLERANCE, SEVERAL, UNCHOSEN, Problem, Workspace
from upstep.spec.decimals import WHOLE_TOLERANCE


@inlined
def couple(problem: Problem, work: Workspace, node: int, headroom: Array) -> float:
    """List the node's rows that join several levers, and set up the quadratic programs that they need.

    A lever joins its group's program once the node leaves it one segment. Until then it is priced
    alone, and each row gives it the benefit of the doubt. Return a bound on the cost of crossing the
    programs' ranges from corner to corner.
    """
    goal, boxes, vectors = work.goal[0], work.boxes[node], work.vectors
    for index in range(goal.linked):
        work.choices[index].coupled = problem.levers[index].correlated
    for place in range(goal.segments if len(problem.levels) else 0):
        work.segments[place].barred = False
    count = 0
    for place in range(len(problem.clauses)):
        clause, chosen = problem.clauses[place], work.chosen[node, place]
        if chosen == UNCHOSEN and work.enforced[place]:
            chosen = work.chosen[node, place] = clause.first
            tighten(problem, work, node, chosen, headroom)
        if chosen >= 0:
            for row in range(problem.cases[chosen].first, problem.cases[chosen].end):
                if problem.rows[row].lever == SEVERAL:
                    work.active[count, ROW], work.active[count, GROUP] = row, clause.group
                    count += 1
                elif problem.rows[row].levels != LINEAR:
                    _bar_levels(problem, work, boxes, row, headroom)
    count = goal.rows = _presolve(problem, work, boxes, count, headroom) if count else 0

    for place in range(count):
        row, group = work.active[place, ROW], problem.groups[work.active[place, GROUP]]
        vectors[LIMIT, place] = headroom[row]
        for index in range(group.first, group.end):
            factor, box = problem.factors[row, index], boxes[index]
            work.choices[index].coupled |= factor != 0
            if factor != 0 and box.first < box.last:
                low, high = extent(work.segments, box)
                vectors[LIMIT, place] -= factor * problem.levers[index].scale * (low if factor > 0 else high)
    width = 0.0
    for index in range(goal.linked):
        choice, box, scale = work.choices[index], boxes[index], problem.levers[index].scale
        choice.joint = choice.coupled and box.first == box.last
        low, high = extent(work.segments, box) if choice.joint else (0.0, 0.0)
        vectors[LOW, index], vectors[HIGH, index] = low * scale, high * scale
        vectors[SLOPE, index] = work.segments[box.first].slope / scale if choice.joint else 0.0
        width += np.sqrt(choice.curve) * (high - low)
    return width


@inlined
def allows(problem: Problem, row: int, segment: Array, headroom: Array) -> bool:
    """Whether a row that is a list allows a segment's level."""
    if abs(headroom[row]) >= FAR:
        return headroom[row] > 0
    return problem.levels[problem.rows[row].levels + int(segment.raw_low)]


@inlined
def _bar_levels(problem: Problem, work: Workspace, boxes: Array, row: int, headroom: Array) -> None:
    index = problem.rows[row].lever
    choice = work.choices[index]
    for place in range(choice.first, choice.last + 1):
        work.segments[place].barred |= not allows(problem, row, work.segments[place], headroom)
    boxes[index].counted |= work.segments[choice.stay].barred


@inlined
def _presolve(problem: Problem, work: Workspace, boxes: Array, count: int, headroom: Array) -> int:
    """Narrow stepped levers to what the listed rows allow. Keep and count the rows that could still break."""
    for _ in range(2):
        kept = 0
        for place in range(count):
            row, owner = work.active[place, ROW], work.active[place, GROUP]
            group = problem.groups[owner]
            least = most = 0.0
            for index in range(group.first, group.end):
                low, high = extent(work.segments, boxes[index])
                factor = problem.factors[row, index] * problem.levers[index].scale
                least += min(factor * low, factor * high)
                most += max(factor * low, factor * high)
            if most <= headroom[row] + 1e-11:
                continue
            work.active[kept, ROW], work.active[kept, GROUP] = row, owner
            kept += 1
            slack = headroom[row] - least + RULE_TOLERANCE + 1e-12 * abs(least)
            for index in range(group.first, group.end):
                box, factor = boxes[index], problem.factors[row, index] * problem.levers[index].scale
                if factor != 0 and work.choices[index].whole and abs(least) < 1e7:
                    low, high = extent(work.segments, box)
                    steps = np.floor(slack / abs(factor))
                    box.low = low if factor > 0 else max(low, high - steps)
                    box.high = min(high, low + steps) if factor > 0 else high
        count = kept
    return count


@inlined
def extent(segments: Array, box: Array) -> tuple[float, float]:
    return max(box.low, segments[box.first].low), min(box.high, segments[box.last].high)


@inlined
def tighten(problem: Problem, work: Workspace, node: int, case: int, headroom: Array) -> None:
    """Apply the case's rows on one lever as bounds, which are cheaper and round to whole steps."""
    for row in range(problem.cases[case].first, problem.cases[case].end):
        index = problem.rows[row].lever
        if index >= 0 and problem.rows[row].levels == LINEAR:
            lever, box, factor = problem.levers[index], work.boxes[node, index], problem.factors[row, index]
            rise = abs(factor * lever.scale)
            limit = headroom[row] / rise
            if lever.whole:  # forgive no more than the check of the row will
                limit = np.floor(limit + min(WHOLE_TOLERANCE, RULE_TOLERANCE / (2 * rise)))
            if factor > 0:
                box.high = min(box.high, limit)
            else:
                box.low = max(box.low, -limit)
            if not lever.whole and 0 < box.low - box.high < WHOLE_TOLERANCE:
                box.low = box.high


@inlined
def respond(
    problem: Problem, work: Workspace, node: int, price: float, point: Array
) -> tuple[int, float, float]:
    """Fill in the node's most profitable point. Return a status, its gain and its cost²."""
    goal, boxes, segments = work.goal[0], work.boxes[node], work.segments
    joint = False
    gain = cost = 0.0
    for index in range(goal.levers):
        choice, box = work.choices[index], boxes[index]
        best, found, own_gain, own_cost = -np.inf, 0.0, 0.0, 0.0
        for place in range(box.first, box.last + 1):
            segment = segments[place]
            low, high = max(box.low, segment.low), min(box.high, segment.high)
            position = np.rint(price * segment.pull) if choice.whole else price * segment.pull
            position = min(max(position, low), high)
            gained, paid = segment.base + segment.slope * position, segment.fee + choice.curve * position**2
            profit = 2 * price * gained - paid
            if (
                low <= high + 1e-12
                and not segment.barred
                and (profit > best or (profit == best and (paid < own_cost or place == choice.stay)))
            ):
                best, found, own_gain, own_cost = profit, position, gained, paid
                point[index].segment = place
        if best == -np.inf:
            return INFEASIBLE, 0.0, 0.0
        point[index].position, point[index].profit = found, best
        gain += own_gain
        cost += own_cost
        joint |= choice.joint
    if not joint and goal.max_changes >= goal.levers:
        return SOLVED, gain, cost
    status = _respond_jointly(problem, work, node, price, point)
    gain, cost = totals(problem, work, point)
    return status, gain, cost


@inlined
def _respond_jointly(problem: Problem, work: Workspace, node: int, price: float, point: Array) -> int:
    goal, vectors = work.goal[0], work.vectors
    if goal.max_changes < goal.levers and not _keep_best(work.choices, work.boxes[node], point, goal):
        return INFEASIBLE
    price = min(price, goal.price_cap)
    end = 0
    for place in range(len(problem.groups)):
        group, first = problem.groups[place], end
        while end < goal.rows and work.active[end, GROUP] == place:
            work.active[end, WORKING] = False
            end += 1
        if first == end and not group.correlated:
            continue
        for index in range(group.first, group.end):
            _start(problem, vectors, group, index, price)
        levers, rows = (int(group.first), int(group.end)), (first, end)
        program = (problem.curvature, problem.factors, vectors, work.active, work.system, work.indices)
        if group.correlated:
            clamp_in_bulk(*program, levers, price)
        if most_violated(problem.factors, vectors, work.active, levers, rows)[3] > 0:
            status = solve_group(*program, levers, rows)
            if status != SOLVED:
                return status
        for index in range(group.first, group.end):
            if work.choices[index].joint:
                low, high = extent(work.segments, work.boxes[node, index])
                position = vectors[Z, index] / problem.levers[index].scale
                point[index].position = min(max(snap(position, work.choices[index].whole), low), high)
    return SOLVED


@inlined
def snap(position: float, whole: bool) -> float:
    """Remove the rounding error from a position that is a whole number of steps, or no move at all."""
    if whole:
        return np.rint(position) if abs(position - np.rint(position)) < WHOLE_TOLERANCE else position
    return 0.0 if abs(position) < 1e-14 else position


@inlined
def _start(problem: Problem, vectors: Array, group: Array, index: int, price: float) -> None:
    """Put a lever where it would go if no row held."""
    vectors[SIDE, index] = vectors[FORCE, index] = 0.0
    if problem.levers[index].correlated:
        vectors[Z, index] = 0.0
        for other in range(group.first, group.end):
            vectors[Z, index] += price * problem.inverse[index, other] * vectors[SLOPE, other]
        return
    wish = price * vectors[SLOPE, index] * problem.inverse[index, index]
    vectors[Z, index] = min(max(wish, vectors[LOW, index]), vectors[HIGH, index])
    if wish != vectors[Z, index] or vectors[LOW, index] == vectors[HIGH, index]:
        vectors[SIDE, index] = 1.0 if wish > vectors[Z, index] else -1.0
        vectors[FORCE, index] = abs(wish - vectors[Z, index]) * problem.curvature[index, index]


@helper
def _keep_best(choices: Array, boxes: Array, point: Array, goal: Array) -> bool:
    """Undo all but the most profitable changes that `max_changes` allows. Return False if none fit.

    Only the changes that are undone keep their profit.
    """
    spare = goal.max_changes
    for index in range(goal.levers):
        choice = choices[index]
        if choice.counts and is_counted(choice, boxes[index]):
            spare -= 1
        if choice.joint or not choice.counts or is_counted(choice, boxes[index]):
            point[index].profit = -np.inf
    for _ in range(spare):
        best = 0
        for index in range(1, goal.levers):
            if point[index].profit > point[best].profit:
                best = index
        point[best].profit = -np.inf
    for index in range(goal.levers):
        if point[index].profit > -np.inf:
            point[index].position, point[index].segment = 0.0, choices[index].stay
    return spare >= 0


@inlined
def is_counted(choice: Array, box: Array) -> bool:
    """Whether the node already counts this lever among the changes."""
    return box.counted or not (box.first <= choice.stay <= box.last and box.low <= 0 <= box.high)


@inlined
def totals(problem: Problem, work: Workspace, point: Array) -> tuple[float, float]:
    """Return a point's gain and cost²."""
    gain = cost = 0.0
    for index in range(work.goal[0].levers):
        segment, position = work.segments[point[index].segment], point[index].position
        gain += segment.base + segment.slope * position
        cost += segment.fee + work.choices[index].curve * position**2
    for group in problem.groups:
        if group.correlated:
            for index in range(group.first, group.end):
                own = 2 * point[index].position * problem.levers[index].scale
                for other in range(group.first, index):
                    theirs = point[other].position * problem.levers[other].scale
                    cost += own * problem.curvature[index, other] * theirs
    return gain, cost
