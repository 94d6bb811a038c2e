"""Price a group by a quadratic program, which takes steps in part.

The program holds the rows of the cases that the node has chosen. A lever joins it once the node leaves it one
segment. Until then the lever is priced alone, and each row counts it at its most helpful.
"""

import numpy as np

from upstep.response.jit import helper, inlined
from upstep.response.memory import Vector
from upstep.response.search.points import extent, rise_at, snap
from upstep.response.search.problem import LINEAR, Problem, Term
from upstep.response.search.quadratic import SOLVED, solve
from upstep.response.search.workspace import UNCHOSEN, Box, Group, Point, Workspace
from upstep.response.tolerances import RULE_TOLERANCE, SUM_NOISE
from upstep.spec.decimals import WHOLE_TOLERANCE

PRECISE_RISE = 1e7  # in cost units: beyond this, rounding in a row's sum could cut off a step that fits


@helper
def write_programs(problem: Problem, work: Workspace) -> None:
    """Set up the top node's programs."""
    for place in range(work.choices[problem.linked - 1].last + 1):
        work.segments[place].barred = False
    rows, work.diameter = 0, 0.0
    for place in range(work.group_count):
        group = work.groups[place]
        group.first_row = group.end_row = rows
        if not group.in_diagram:
            _gather_rows(problem, work, group)
            for _ in range(2):
                _presolve(problem, work, group)
            _write_program(problem, work, group)
            rows = group.end_row


@inlined
def _gather_rows(problem: Problem, work: Workspace, group: Group) -> None:
    """Apply the rows on one lever to its box, which is cheaper and rounds to whole steps. List the others."""
    chosen, boxes = work.chosen[work.top], work.boxes[work.top]
    for link in range(group.first_clause, group.end_clause):
        clause, case = problem.clauses[work.grouped[link]], chosen[work.grouped[link]]
        if clause.end_case - clause.first_case == 1:
            case = chosen[work.grouped[link]] = clause.first_case
        if case == UNCHOSEN:
            continue
        for place in range(problem.cases[case].first_row, problem.cases[case].end_row):
            row = problem.rows[place]
            if row.end_term - row.first_term == 1:
                _narrow(problem, work, boxes, problem.terms[row.first_term], work.headroom[place])
            elif row.end_term > row.first_term:
                work.program_rows[group.end_row] = place
                group.end_row += 1


@inlined
def _narrow(problem: Problem, work: Workspace, boxes: Vector[Box], term: Term, headroom: float) -> None:
    choice, box = work.choices[term.lever], boxes[term.lever]
    if term.levels != LINEAR:
        for place in range(choice.first, choice.last + 1):
            work.segments[place].barred |= rise_at(problem, term, work.segments[place], 0.0) > headroom
        box.counted |= work.segments[choice.stay].barred
        return
    limit = headroom / abs(term.rise)
    if choice.whole:  # forgive no more than the check of the row will
        limit = np.floor(limit + min(WHOLE_TOLERANCE, RULE_TOLERANCE / (2 * abs(term.rise))))
    if term.rise > 0:
        box.high = min(box.high, limit)
    else:
        box.low = max(box.low, -limit)
    if not choice.whole and 0 < box.low - box.high < WHOLE_TOLERANCE:
        box.low = box.high


@inlined
def _presolve(problem: Problem, work: Workspace, group: Group) -> None:
    """Narrow stepped levers to what the program's rows allow, and drop the rows that cannot break."""
    boxes, end = work.boxes[work.top], group.end_row
    group.end_row = group.first_row
    for slot in range(group.first_row, end):
        place = work.program_rows[slot]
        row, least, most = problem.rows[place], 0.0, 0.0
        for index in range(row.first_term, row.end_term):
            term = problem.terms[index]
            low, high = extent(work, boxes[term.lever])
            least += min(term.rise * low, term.rise * high)
            most += max(term.rise * low, term.rise * high)
        if most <= work.headroom[place] + SUM_NOISE:
            continue
        work.program_rows[group.end_row] = place
        group.end_row += 1
        spare = work.headroom[place] - least + RULE_TOLERANCE + 1e-12 * abs(least)
        for index in range(row.first_term, row.end_term):
            term = problem.terms[index]
            if work.choices[term.lever].whole and abs(least) < PRECISE_RISE:
                box, steps = boxes[term.lever], np.floor(spare / abs(term.rise))
                low, high = extent(work, box)
                box.low = low if term.rise > 0 else max(low, high - steps)
                box.high = min(high, low + steps) if term.rise > 0 else high


@inlined
def _write_program(problem: Problem, work: Workspace, group: Group) -> None:
    """Write the rows and bounds in cost units. A lever that has not joined is a variable held at zero."""
    boxes, program = work.boxes[work.top], work.program
    for rank in range(group.first, group.end):
        work.choices[work.order[rank]].joint = work.order[rank] < problem.correlated
    for slot in range(group.first_row, group.end_row):
        row, factors = problem.rows[work.program_rows[slot]], program.factors[slot]
        limit = work.headroom[work.program_rows[slot]]
        for rank in range(group.first, group.end):
            factors[rank] = 0.0
        for index in range(row.first_term, row.end_term):
            term = problem.terms[index]
            choice, box = work.choices[term.lever], boxes[term.lever]
            choice.joint, factors[choice.rank] = (
                box.first == box.last,
                term.rise / problem.levers[term.lever].scale,
            )
            if not choice.joint:
                low, high = extent(work, box)
                limit -= min(term.rise * low, term.rise * high)
        program.constraints[slot].limit = limit
    for rank in range(group.first, group.end):
        index, variable = work.order[rank], program.variables[rank]
        choice, scale = work.choices[index], problem.levers[index].scale
        low, high = extent(work, boxes[index]) if choice.joint else (0.0, 0.0)
        variable.low, variable.high = low * scale, high * scale
        variable.slope = work.segments[boxes[index].first].slope / scale if choice.joint else 0.0
        work.diameter += np.sqrt(choice.curve) * (high - low)
    work.operations += (group.end - group.first) * (4 + group.end_row - group.first_row)


@inlined
def price_by_program(problem: Problem, work: Workspace, group: Group, point: Point) -> int:
    """Move the levers that have joined to the program's optimum. Return its status."""
    if group.first_row == group.end_row and not group.correlated:
        return SOLVED
    program = work.program
    program.first, program.end, program.first_row, program.end_row = (
        group.first,
        group.end,
        group.first_row,
        group.end_row,
    )
    status = solve(program, min(point.price, work.price_cap))
    work.operations += program.operations
    for rank in range(group.first, group.end):
        index = work.order[rank]
        if work.choices[index].joint:
            low, high = extent(work, work.boxes[work.top][index])
            position = snap(
                program.variables[rank].z / problem.levers[index].scale, work.choices[index].whole
            )
            point.spots[index].position = min(max(position, low), high)
    return status
