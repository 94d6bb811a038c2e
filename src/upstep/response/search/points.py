"""Small facts about spots, boxes and points, which the rest of the search shares."""

import numpy as np

from upstep.response.jit import helper, inlined
from upstep.response.search.problem import LINEAR, Problem, Term
from upstep.response.search.workspace import Box, Choice, Point, Segment, Spot, Workspace
from upstep.response.tolerances import NO_MOVE
from upstep.spec.decimals import WHOLE_TOLERANCE


@inlined
def gain_at(segment: Segment, position: float) -> float:
    return segment.base + segment.slope * position


@inlined
def effort_at(choice: Choice, segment: Segment, position: float) -> float:
    return segment.fee + choice.curve * position * position


@inlined
def peak(choice: Choice, segment: Segment, price: float, low: float, high: float) -> float:
    """Return the most profitable position from `low` to `high`. Profit falls on both sides of it."""
    free = price * segment.pull
    return min(max(np.rint(free) if choice.whole else free, low), high)


@inlined
def rise_at(problem: Problem, term: Term, segment: Segment, position: float) -> float:
    """Return what a term adds to its row. A blank is on no list, but then the row's headroom decides."""
    if term.levels == LINEAR:
        return term.rise * position
    return 0.0 if segment.raw_low >= 0 and problem.allowed[term.levels + int(segment.raw_low)] else 1.0


@inlined
def moved(choice: Choice, spot: Spot) -> bool:
    return spot.position != 0 or spot.segment != choice.stay


@inlined
def is_counted(choice: Choice, box: Box) -> bool:
    """Whether a node is only about moves that change this lever."""
    return box.counted or not (box.first <= choice.stay <= box.last and box.low <= 0 <= box.high)


@inlined
def uses_a_change(choice: Choice, box: Box, spot: Spot) -> bool:
    """Whether a spot counts toward `max_changes` in a node. A counted lever does even where it stays."""
    return choice.counts and (moved(choice, spot) or is_counted(choice, box))


@inlined
def extent(work: Workspace, box: Box) -> tuple[float, float]:
    """Return the lowest and highest position in a box."""
    return max(box.low, work.segments[box.first].low), min(box.high, work.segments[box.last].high)


@inlined
def snap(position: float, whole: bool) -> float:
    """Remove the rounding error from a position that is a whole number of steps, or no move at all."""
    if whole:
        return np.rint(position) if abs(position - np.rint(position)) < WHOLE_TOLERANCE else position
    return 0.0 if abs(position) < NO_MOVE else position


@helper
def add_up(problem: Problem, work: Workspace, point: Point) -> None:
    """Set a point's gain and effort from its spots."""
    gain = effort = 0.0
    for index in range(work.levers):
        segment, position = work.segments[point.spots[index].segment], point.spots[index].position
        gain += gain_at(segment, position)
        effort += effort_at(work.choices[index], segment, position)
    for index in range(problem.correlated):
        own = 2 * point.spots[index].position * problem.levers[index].scale
        for other in range(index if own else 0):
            theirs = point.spots[other].position * problem.levers[other].scale
            effort += own * problem.curvature[index][other] * theirs
    point.gain, point.effort = gain, effort
