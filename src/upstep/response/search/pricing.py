"""A node's best point at a given price of score.

At price t every lever, or group, maximises its own profit 2·t·gain − effort. No point of the node has a
higher total, so each price gives a bound, and gain and effort both rise with the price.
"""

import numpy as np

from upstep.response.jit import helper, inlined
from upstep.response.search.groups import regroup
from upstep.response.search.paths import price_by_diagram
from upstep.response.search.points import add_up, effort_at, gain_at, is_counted, peak
from upstep.response.search.problem import Problem
from upstep.response.search.programs import price_by_program
from upstep.response.search.quadratic import INFEASIBLE, SOLVED, STUCK
from upstep.response.search.workspace import NONE, Point, Workspace
from upstep.response.tolerances import POSITION_NOISE

REGROUPED = 3  # beside SOLVED, INFEASIBLE and STUCK: a diagram was too large, so the node must start again


@inlined
def price_node(problem: Problem, work: Workspace, point: Point) -> int:
    """Fill in the top node's most profitable point at the point's price, and return a status."""
    rationed = work.goal.max_changes < work.levers
    work.operations += work.segment_count + work.levers
    work.change_price = 0.0
    if not _price_alone(work, point) or (rationed and not _ration(work, point)):
        return INFEASIBLE
    for place in range(work.group_count):
        group = work.groups[place]
        status = (
            price_by_diagram(problem, work, group, point)
            if group.in_diagram
            else price_by_program(problem, work, group, point)
        )
        if status == STUCK and group.in_diagram:
            work.choices[work.order[group.first]].too_wide = True
            regroup(problem, work)
            return REGROUPED
        if status != SOLVED:
            return status
    if rationed or work.group_count:
        add_up(problem, work, point)
    return SOLVED


@inlined
def _price_alone(work: Workspace, point: Point) -> bool:
    """Put each lever where it makes the most profit by itself. Return False if one has nowhere to be."""
    boxes, price = work.boxes[work.top], point.price
    gain = effort = 0.0
    for index in range(work.levers):
        choice, box = work.choices[index], boxes[index]
        best, best_place, best_position, best_gain, best_effort = -np.inf, NONE, 0.0, 0.0, 0.0
        for place in range(box.first, box.last + 1):
            segment = work.segments[place]
            low, high = max(box.low, segment.low), min(box.high, segment.high)
            position = peak(choice, segment, price, low, high)
            gained, paid = gain_at(segment, position), effort_at(choice, segment, position)
            profit = 2 * price * gained - paid
            better = profit > best or (profit == best and (paid < best_effort or place == choice.stay))
            if better and low <= high + POSITION_NOISE and not segment.barred:
                best, best_place, best_position, best_gain, best_effort = (
                    profit,
                    place,
                    position,
                    gained,
                    paid,
                )
        if best_place == NONE:
            return False
        point.spots[index].position, point.spots[index].segment, choice.top = best_position, best_place, best
        gain += best_gain
        effort += best_effort
    point.gain, point.effort = gain, effort
    return True


@helper
def _ration(work: Workspace, point: Point) -> bool:
    """Undo all but the most profitable changes that `max_changes` allows. Return False if none fit.

    Joint levers are let off, so a point can still have too many.
    """
    boxes, choices, spare = work.boxes[work.top], work.choices, work.goal.max_changes
    for index in range(work.levers):
        choice, counted = choices[index], is_counted(choices[index], boxes[index])
        spare -= choice.counts and counted
        choice.held_back = choice.counts and not (counted or choice.joint)
    for turn in range(spare + 1):
        best, most = NONE, 0.0
        for index in range(work.levers):
            if choices[index].held_back and choices[index].top > most:
                best, most = index, choices[index].top
        if best == NONE or turn == spare:
            work.change_price = most
            break
        choices[best].held_back = False
        work.operations += work.levers
    for index in range(work.levers):
        if choices[index].held_back:
            point.spots[index].position, point.spots[index].segment = 0.0, choices[index].stay
    return spare >= 0
