"""Split the top node where a flaw was flagged. The children cover it, and none prices to that flaw again."""

import numpy as np

from upstep.response.jit import helper, inlined
from upstep.response.search.flaws import (
    COUNT,
    DENIED,
    FRACTION,
    REPEAT,
    RULE,
    SEGMENTS,
    STEPS,
    breaks,
    broken_row,
    flag,
    in_plan,
    unjoined,
)
from upstep.response.search.groups import enforce, is_in_diagram, regroup
from upstep.response.search.points import is_counted
from upstep.response.search.problem import Problem
from upstep.response.search.workspace import NONE, UNCHOSEN, Box, Choice, Point, Workspace
from upstep.response.tolerances import FAR


@inlined
def give_up(work: Workspace) -> None:
    """Drop the top node without proof."""
    work.goal.unsure = True
    work.top -= 1


@helper
def split(problem: Problem, work: Workspace, point: Point) -> None:
    """Replace the top node by its children. `point` is the one with the flaw."""
    kind = work.split.kind
    if kind == RULE:
        _split_on_clause(problem, work, point)
    elif kind == REPEAT:
        work.nodes[work.top].plan = work.split.index
    elif kind == DENIED:
        work.top -= 1
    else:
        _split_on_lever(problem, work)


@helper
def _split_on_lever(problem: Problem, work: Workspace) -> None:
    if work.top + 2 >= work.depth:
        give_up(work)
        return
    kind, index, near, far = work.split.kind, work.split.index, work.split.near, work.split.far
    later = work.boxes[work.top][index]
    _push(problem, work)
    sooner = work.boxes[work.top][index]
    if kind == COUNT:
        _freeze(later, work.choices[index])
        sooner.counted = True
        _freeze_rest(work)
    elif kind == STEPS:
        middle = np.floor((near.position + far.position) / 2)
        upper, lower = (sooner, later) if near.position > middle else (later, sooner)
        upper.low, lower.high = middle + 1, middle
    elif kind == SEGMENTS and near.segment != far.segment:
        upper, lower = (sooner, later) if near.segment > far.segment else (later, sooner)
        upper.first = max(near.segment, far.segment)
        lower.last = upper.first - 1
    else:  # three ways: at this value first, and then on each side of it
        _push(problem, work)
        fixed = work.boxes[work.top][index]
        if kind == FRACTION:
            fixed.low = fixed.high = np.rint(near.position)
            upper, lower = (sooner, later) if near.position > fixed.low else (later, sooner)
            upper.low, lower.high = fixed.low + 1, fixed.low - 1
        else:
            fixed.first = fixed.last = near.segment
            sooner.first, later.last = near.segment + 1, near.segment - 1


@inlined
def _split_on_clause(problem: Problem, work: Workspace, point: Point) -> None:
    place = work.split.index
    clause, case = problem.clauses[place], work.chosen[work.top][place]
    if not work.enforced[place]:
        for other in range(place, problem.clause_count):
            if not work.enforced[other] and breaks(problem, work, other, point):
                enforce(problem, work, other)
        regroup(problem, work)
        if is_in_diagram(problem, work, place) or clause.end_case - clause.first_case == 1:
            return  # pricing now keeps it, so the node is simply tried again
    if is_in_diagram(problem, work, place) or work.top + clause.end_case - clause.first_case >= work.depth:
        give_up(work)
    elif case == UNCHOSEN:
        _split_on_cases(problem, work, place)
    else:  # the program held the row, so it was broken by a lever that had not joined
        index = unjoined(problem, work, broken_row(problem, work, place, case, point))
        if index == NONE:
            give_up(work)
        else:
            flag(work, SEGMENTS, index, point, point)
            _split_on_lever(problem, work)


@inlined
def _split_on_cases(problem: Problem, work: Workspace, place: int) -> None:
    """Make a child for each case that the person could meet, with the first on top."""
    clause = problem.clauses[place]
    for back in range(1, clause.end_case - clause.first_case + 1):
        case, possible = problem.cases[clause.end_case - back], True
        for row in range(case.first_row, case.end_row):
            possible &= work.headroom[row] > -FAR
        if possible:
            work.chosen[work.top][place] = clause.end_case - back
            _push(problem, work)
    work.top -= 1


@inlined
def drop_from_plan(problem: Problem, work: Workspace) -> None:
    """Make the next child of a node that repeats a plan: the one in which one more of its features stays.

    Children come one at a time, the least profitable feature first, so that a long plan does not fill the
    stack. The node keeps the moves that do change that feature, and has none once no feature is left.
    """
    plan, boxes, weakest = work.nodes[work.top].plan, work.boxes[work.top], NONE
    for index in range(work.levers):
        choice = work.choices[index]
        if in_plan(problem, work, plan, index) and not is_counted(choice, boxes[index]):
            weakest = index if weakest == NONE or choice.top < work.choices[weakest].top else weakest
    if weakest == NONE:
        work.top -= 1
    elif work.top + 1 >= work.depth:
        give_up(work)
    else:
        _push(problem, work)
        _freeze(work.boxes[work.top][weakest], work.choices[weakest])
        boxes[weakest].counted = True


@inlined
def _freeze_rest(work: Workspace) -> None:
    """If the top node has used up `max_changes`, hold every other lever still."""
    boxes, used = work.boxes[work.top], 0
    for index in range(work.levers):
        used += work.choices[index].counts and is_counted(work.choices[index], boxes[index])
    for index in range(work.levers if used == work.goal.max_changes else 0):
        if work.choices[index].counts and not is_counted(work.choices[index], boxes[index]):
            _freeze(boxes[index], work.choices[index])


@inlined
def _freeze(box: Box, choice: Choice) -> None:
    box.first, box.last = max(box.first, choice.stay), min(box.last, choice.stay)
    box.low, box.high = max(box.low, 0.0), min(box.high, 0.0)


@helper
def _push(problem: Problem, work: Workspace) -> None:
    """Put a copy of the top node on the stack."""
    old, new = work.top, work.top + 1
    for index in range(work.levers):
        work.boxes[new][index] = work.boxes[old][index]
    for place in range(problem.clause_count):
        work.chosen[new][place] = work.chosen[old][place]
    work.nodes[new].price, work.nodes[new].plan, work.top = work.nodes[old].price, NONE, new
    work.operations += work.levers + problem.clause_count
