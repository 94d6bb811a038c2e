"""Find what keeps a point from being a valid move, or two points from being joined by a smooth one."""

import numpy as np

from upstep.response.jit import helper, inlined
from upstep.response.search.groups import applies, is_in_diagram
from upstep.response.search.person import term_at, value_at
from upstep.response.search.points import effort_at, extent, gain_at, is_counted, moved, rise_at
from upstep.response.search.problem import LINEAR, Problem
from upstep.response.search.workspace import NONE, Point, Workspace
from upstep.response.tolerances import ROW_NOISE, RULE_TOLERANCE

# The kinds of split. Its index is that of a clause for RULE, of a plan for REPEAT, and otherwise of a lever.
RULE = 0  # the point breaks a clause
REPEAT = 1  # it changes all the features of an earlier plan
COUNT = 2  # too many levers change, or the two points differ in which do
FRACTION = 3  # a lever is between two steps
SEGMENTS = 4  # a lever may be in several segments
STEPS = 5  # a lever is at different steps in the two points
DENIED = 6  # the node's one point ties with the cutoff, and rounds the wrong way


@inlined
def flag(work: Workspace, kind: int, index: int, near: Point, far: Point) -> bool:
    """Say where to split the top node. The child that holds `near` is searched first."""
    work.split.kind, work.split.index = kind, index
    if kind > REPEAT:
        work.split.near, work.split.far = near.spots[index], far.spots[index]
    return True


@helper
def has_flaw(problem: Problem, work: Workspace, point: Point) -> bool:
    """Return whether a point is not a valid move, and if so flag the first reason."""
    work.operations += 6 * problem.clause_count + (1 + work.plans) * work.levers
    for place in range(problem.clause_count):
        if breaks(problem, work, place, point):
            return flag(work, RULE, place, point, point)
    for plan in range(work.plans):
        if _repeats(problem, work, plan, point):
            return flag(work, REPEAT, plan, point, point)
    if work.goal.max_changes < work.levers and _changes_too_many(work, point):
        return True
    coarsest = NONE
    for index in range(problem.linked):
        choice, position = work.choices[index], point.spots[index].position
        between = choice.whole and position != np.rint(position)
        if between and (coarsest == NONE or choice.curve > work.choices[coarsest].curve):
            coarsest = index
    if coarsest != NONE:
        return flag(work, FRACTION, coarsest, point, point)
    if work.judges_ties and _rounds_to_denial(problem, work, point):
        return flag_open_choice(work, point, False) or flag(work, DENIED, 0, point, point)
    return False


@inlined
def breaks(problem: Problem, work: Workspace, place: int, point: Point) -> bool:
    """Whether a point keeps none of a clause's cases, where the clause is the person's."""
    clause = problem.clauses[place]
    if not applies(problem, work, place):
        return False
    case = clause.first_case
    while case < clause.end_case and broken_row(problem, work, place, case, point) != NONE:
        case += 1
    return case == clause.end_case


@helper
def broken_row(problem: Problem, work: Workspace, place: int, case: int, point: Point) -> int:
    """Return a row of the case that the point breaks, or NONE. One that was solved for has some tolerance."""
    for row in range(problem.cases[case].first_row, problem.cases[case].end_row):
        excess = -work.headroom[row]
        for index in range(problem.rows[row].first_term, problem.rows[row].end_term):
            term = problem.terms[index]
            spot = point.spots[term.lever]
            excess += rise_at(problem, term, work.segments[spot.segment], spot.position)
        if excess > RULE_TOLERANCE or (
            excess > ROW_NOISE and not _was_solved(problem, work, place, case, row)
        ):
            return row
    return NONE


@inlined
def _was_solved(problem: Problem, work: Workspace, place: int, case: int, row: int) -> bool:
    in_program = case == work.chosen[work.top][place] and unjoined(problem, work, row) == NONE
    return in_program or is_in_diagram(problem, work, place)


@inlined
def unjoined(problem: Problem, work: Workspace, row: int) -> int:
    """Return a lever of a row that the top node leaves several segments, or NONE."""
    for index in range(problem.rows[row].first_term, problem.rows[row].end_term):
        term = problem.terms[index]
        box = work.boxes[work.top][term.lever]
        if term.levels == LINEAR and box.first < box.last:
            return term.lever
    return NONE


@inlined
def in_plan(problem: Problem, work: Workspace, plan: int, index: int) -> bool:
    return work.earlier[plan * problem.features + problem.levers[work.choices[index].lever].column]


@inlined
def _repeats(problem: Problem, work: Workspace, plan: int, point: Point) -> bool:
    left = 0
    for column in range(problem.features):
        left += work.earlier[plan * problem.features + column]
    for index in range(work.levers):
        left -= in_plan(problem, work, plan, index) and moved(work.choices[index], point.spots[index])
    return left == 0


@inlined
def _changes_too_many(work: Workspace, point: Point) -> bool:
    """If so, flag the dearest uncounted change. There is one, or pricing would have refused the node."""
    changes, dearest, most = 0, NONE, -1.0
    for index in range(work.levers):
        choice, spot = work.choices[index], point.spots[index]
        if choice.counts and moved(choice, spot):
            changes += 1
            effort = effort_at(choice, work.segments[spot.segment], spot.position)
            if effort > most and not is_counted(choice, work.boxes[work.top][index]):
                dearest, most = index, effort
    return changes > work.goal.max_changes and flag(work, COUNT, dearest, point, point)


@inlined
def _rounds_to_denial(problem: Problem, work: Workspace, point: Point) -> bool:
    """Add up the score exactly as a decision does, since rounding denies some ties with the cutoff."""
    for column in range(problem.features):
        work.new_terms[column] = work.terms[column]
    for index in range(work.levers):
        choice, spot = work.choices[index], point.spots[index]
        if moved(choice, spot):
            lever = problem.levers[choice.lever]
            value = value_at(lever, work.segments[spot.segment], work.values[lever.column], spot.position)
            work.new_terms[lever.column] = term_at(problem, lever, work.weights, value)
    score = 0.0
    for column in range(problem.features):
        score += work.new_terms[column]
    return point.gain >= work.goal.need and score + work.intercept < work.margin


@helper
def flag_open_choice(work: Workspace, point: Point, only_joint: bool) -> bool:
    """Return whether the top node leaves any discrete choice open, and if so flag it."""
    for index in range(work.levers):
        choice, box = work.choices[index], work.boxes[work.top][index]
        low, high = extent(work, box)
        in_program = choice.joint and choice.counts and not choice.in_diagram
        if (box.first < box.last or (choice.whole and low < high)) and (in_program or not only_joint):
            return flag(work, SEGMENTS if box.first < box.last else FRACTION, index, point, point)
    return False


@inlined
def has_jump(work: Workspace, under: Point, over: Point) -> bool:
    """Return whether no smooth move joins two points, and if so flag the difference that gains most."""
    largest = -1.0
    for index in range(work.levers):
        choice, low, high = work.choices[index], under.spots[index], over.spots[index]
        may_be_rationed = work.goal.max_changes < work.levers and choice.counts and not choice.joint
        uncounted = may_be_rationed and not is_counted(choice, work.boxes[work.top][index])
        if uncounted and moved(choice, low) != moved(choice, high):
            kind = COUNT
        elif low.segment != high.segment:
            kind = SEGMENTS
        elif low.position != high.position and choice.whole and (choice.in_diagram or not choice.joint):
            kind = STEPS
        else:
            continue
        size = abs(
            gain_at(work.segments[high.segment], high.position)
            - gain_at(work.segments[low.segment], low.position)
        )
        if size > largest:
            largest = size
            flag(work, kind, index, over, under)
    return largest >= 0
