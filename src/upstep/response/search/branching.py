"""Find what is wrong with a priced point, and split its node so that no child holds that point."""

import numpy as np

from upstep.response.jit import Array, helper, inlined
from upstep.response.search.pricing import allows, extent, is_counted, tighten
from upstep.response.search.records import (
    EXEMPT,
    FAR,
    LINEAR,
    ROW_NOISE,
    RULE_TOLERANCE,
    UNCHOSEN,
    Problem,
    Workspace,
)
from upstep.response.search.ties import rounds_to_denial

# What to branch on. Each kind comes with the index of a clause, an earlier plan or a lever.
NOTHING, RULE, REPEAT, COUNT, FRACTION, SEGMENTS, STEPS, DENIED, TROUBLE = range(9)


@inlined
def moved(choice: Array, spot: Array) -> bool:
    return spot.position != 0 or spot.segment != choice.stay


@inlined
def find_flaw(
    problem: Problem, work: Workspace, node: int, point: Array, headroom: Array, earlier: Array
) -> tuple[int, int]:
    """Return the first thing that keeps a point from being a valid move, or NOTHING."""
    goal = work.goal[0]
    for follower in (True, False):
        for place in range(len(problem.clauses)):
            clause = problem.clauses[place]
            if clause.follower == follower and work.chosen[node, place] != EXEMPT:
                case = clause.first
                while (
                    case < clause.end and _broken_row(problem, work, node, place, case, point, headroom) >= 0
                ):
                    case += 1
                if case == clause.end:
                    return RULE, place
    for plan in range(len(earlier)):
        repeated = 0
        for index in range(goal.levers):
            choice = work.choices[index]
            repeated += earlier[plan, problem.levers[choice.lever].column] and moved(choice, point[index])
        for column in range(earlier.shape[1]):
            repeated -= earlier[plan, column]
        if repeated == 0:
            return REPEAT, plan
    changes, spare, fraction = 0, -1, -1
    for index in range(goal.linked if goal.max_changes >= goal.levers else goal.levers):
        choice, position = work.choices[index], point[index].position
        if choice.counts and moved(choice, point[index]):
            changes += 1
            if not is_counted(choice, work.boxes[node, index]) and (
                spare < 0
                or choice.curve * position**2 > work.choices[spare].curve * point[spare].position ** 2
            ):
                spare = index
        coarsest = fraction < 0 or choice.curve > work.choices[fraction].curve
        if choice.whole and position != np.rint(position) and coarsest:
            fraction = index
    if changes > goal.max_changes:
        return COUNT, spare
    if fraction < 0 and len(work.terms) and rounds_to_denial(problem, work, point):
        return _unsettled(work, node)
    return (FRACTION, fraction) if fraction >= 0 else (NOTHING, 0)


@inlined
def _unsettled(work: Workspace, node: int) -> tuple[int, int]:
    """Return a discrete choice that the node leaves open, or DENIED if it has none."""
    for index in range(work.goal[0].levers):
        box = work.boxes[node, index]
        low, high = extent(work.segments, box)
        if box.first < box.last or (work.choices[index].whole and low < high):
            return SEGMENTS if box.first < box.last else FRACTION, index
    return DENIED, 0


@inlined
def _broken_row(
    problem: Problem, work: Workspace, node: int, place: int, case: int, point: Array, headroom: Array
) -> int:
    group, chosen = problem.groups[problem.clauses[place].group], work.chosen[node, place]
    for row in range(problem.cases[case].first, problem.cases[case].end):
        if problem.rows[row].levels != LINEAR:
            if not allows(problem, row, work.segments[point[problem.rows[row].lever].segment], headroom):
                return row
            continue
        rise, solved = 0.0, case == chosen
        for index in range(group.first, group.end):
            rise += problem.factors[row, index] * problem.levers[index].scale * point[index].position
        if rise <= headroom[row] + ROW_NOISE:
            continue
        for index in range(group.first, group.end):
            box = work.boxes[node, index]
            solved &= problem.factors[row, index] == 0 or box.first == box.last
        if not (solved and rise <= headroom[row] + RULE_TOLERANCE):
            return row
    return -1


@inlined
def find_jump(work: Workspace, node: int, under: Array, over: Array) -> tuple[int, int]:
    """Return the largest difference between two points that no move between them can bridge, or NOTHING."""
    goal = work.goal[0]
    kind, lever, largest = NOTHING, 0, -1.0
    for index in range(goal.levers):
        choice, low, high = work.choices[index], under[index], over[index]
        rationed = goal.max_changes < goal.levers and choice.counts and not choice.joint
        if (
            rationed
            and moved(choice, low) != moved(choice, high)
            and not is_counted(choice, work.boxes[node, index])
        ):
            own = COUNT
        elif low.segment != high.segment:
            own = SEGMENTS
        elif low.position != high.position and choice.whole and not choice.joint:
            own = STEPS
        else:
            continue
        before, after = work.segments[low.segment], work.segments[high.segment]
        size = abs(after.base + after.slope * high.position - before.base - before.slope * low.position)
        if size > largest:
            kind, lever, largest = own, index, size
    return kind, lever


@inlined
def branch(
    problem: Problem,
    work: Workspace,
    node: int,
    kind: int,
    index: int,
    point: Array,
    other: Array,
    headroom: Array,
    earlier: Array,
) -> int:
    """Replace the top node with its children and return the new top. The child nearest `point` goes last."""
    if kind == DENIED:
        return node - 1
    if kind == RULE:
        clause, chosen = problem.clauses[index], work.chosen[node, index]
        if chosen == UNCHOSEN:
            return _branch_on_cases(problem, work, node, index, headroom)
        # The row is in force, so it was broken by a lever that had the benefit of the doubt.
        row, group = (
            _broken_row(problem, work, node, index, chosen, point, headroom),
            problem.groups[clause.group],
        )
        kind = TROUBLE
        for lever in range(group.first, group.end):
            if (
                problem.factors[row, lever] != 0
                and work.boxes[node, lever].first < work.boxes[node, lever].last
            ):
                kind, index, other = SEGMENTS, lever, point
    if kind == TROUBLE or node + work.goal[0].levers + 3 >= len(work.boxes):
        work.goal[0].unsure = True
        return node - 1
    if kind == REPEAT:
        return _branch_on_plan(problem, work, node, earlier[index])

    boxes, position, segment = work.boxes, point[index].position, point[index].segment
    _copy(work, node, node + 1)
    later, first = boxes[node, index], boxes[node + 1, index]
    if kind == COUNT:
        _freeze(later, work.choices[index])
        first.counted = True
        _freeze_rest(work, boxes[node + 1])
    elif kind == STEPS:
        middle = np.floor((position + other[index].position) / 2)
        upper, lower = (first, later) if position > middle else (later, first)
        upper.low, lower.high = middle + 1, middle
    elif kind == SEGMENTS and segment != other[index].segment:
        upper, lower = (first, later) if segment > other[index].segment else (later, first)
        upper.first = max(segment, other[index].segment)
        lower.last = upper.first - 1
    else:  # three ways: below this value, above it, and at it
        _copy(work, node, node + 2)
        fixed = boxes[node + 2, index]
        if kind == FRACTION:
            fixed.low = fixed.high = np.rint(position)
            upper, lower = (first, later) if position > fixed.low else (later, first)
            upper.low, lower.high = fixed.low + 1, fixed.low - 1
        else:
            fixed.first = fixed.last = segment
            first.first, later.last = segment + 1, segment - 1
        return node + 2
    return node + 1


@inlined
def _branch_on_cases(problem: Problem, work: Workspace, node: int, place: int, headroom: Array) -> int:
    clause = problem.clauses[place]
    if clause.end - clause.first == 1:  # no choice to make, so every node of this person will want it
        work.enforced[place] = True
        return node
    if node + clause.end - clause.first >= len(work.boxes):
        work.goal[0].unsure = True
        return node - 1
    top = node
    for case in range(clause.end - 1, clause.first - 1, -1):
        possible = True
        for row in range(problem.cases[case].first, problem.cases[case].end):
            possible &= headroom[row] > -FAR
        if possible:
            _copy(work, top, top + 1)
            work.chosen[top, place] = case
            tighten(problem, work, top, case, headroom)
            top += 1
    return top - 1


@inlined
def _branch_on_plan(problem: Problem, work: Workspace, node: int, plan: Array) -> int:
    """Make one child for each feature of an earlier plan, in which that feature stays."""
    top = node
    for index in range(work.goal[0].levers):
        if plan[problem.levers[work.choices[index].lever].column]:
            _copy(work, top, top + 1)
            _freeze(work.boxes[top, index], work.choices[index])
            work.boxes[top + 1, index].counted = True  # in later children it may as well change
            top += 1
    return top - 1


@inlined
def _freeze_rest(work: Workspace, boxes: Array) -> None:
    """If a node has used up `max_changes`, hold every other lever still."""
    goal, used = work.goal[0], 0
    for index in range(goal.levers):
        used += work.choices[index].counts and is_counted(work.choices[index], boxes[index])
    for index in range(goal.levers if used == goal.max_changes else 0):
        if work.choices[index].counts and not is_counted(work.choices[index], boxes[index]):
            _freeze(boxes[index], work.choices[index])


@inlined
def _freeze(box: Array, choice: Array) -> None:
    box.first, box.last = max(box.first, choice.stay), min(box.last, choice.stay)
    box.low, box.high = max(box.low, 0.0), min(box.high, 0.0)


@inlined
def _copy(work: Workspace, source: int, target: int) -> None:
    _copy_node(work.boxes, work.chosen, work.goal[0].levers, source, target)
    work.prices[target] = work.prices[source]


@helper
def _copy_node(boxes: Array, chosen: Array, levers: int, source: int, target: int) -> None:
    for index in range(levers):
        boxes[target, index] = boxes[source, index]
    for place in range(chosen.shape[1]):
        chosen[target, place] = chosen[source, place]
