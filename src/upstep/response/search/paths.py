"""Price a group by its diagram, exactly: its best joint move is the path that loses least.

An option's *loss* is the profit that it gives up, against its lever's best alone. A diagram lists only a
*window* of each lever's positions. That is enough while every position outside loses more than a whole path
inside does, and otherwise the windows are widened.
"""

import numpy as np

from upstep.response.jit import helper, inlined
from upstep.response.search.diagram import build
from upstep.response.search.points import effort_at, extent, gain_at, peak
from upstep.response.search.problem import Problem
from upstep.response.search.quadratic import INFEASIBLE, SOLVED, STUCK
from upstep.response.search.workspace import NONE, Choice, Group, Point, Segment, Workspace

SPARE_LOSS = 1.3  # windows are widened by this much more than they need, so that nearby prices fit too
WIDENING = 16  # the most by which the loss that they cover grows at once, which makes them 4 times as wide


@inlined
def price_by_diagram(problem: Problem, work: Workspace, group: Group, point: Point) -> int:
    """Move a group's levers along its best path. Return SOLVED, INFEASIBLE, or STUCK if it is too wide."""
    status, store = measure_paths(problem, work, group, point, 0.0)[0], work.diagrams
    vertex = group.root
    for rank in range(group.first, group.end if status == SOLVED else group.first):
        edge = store.edges[store.vertices[vertex].best]
        point.spots[work.order[rank]], vertex = store.options[edge.option].spot, edge.target
    return status


@helper
def measure_paths(
    problem: Problem, work: Workspace, group: Group, point: Point, extra: float
) -> tuple[int, float]:
    """Set each vertex's least loss, in a diagram with all paths that lose up to `extra` more than the best.

    Return a status, and at least how much more any other path loses.
    """
    least = 0.0
    while True:
        if group.root == NONE:
            _cover(work, group, point)
            if not build(problem, work, group):
                return STUCK, 0.0
        loss, outside = _least_loss(work, group, point.price), _widen(work, group, point.price, -np.inf)
        if loss + extra < outside or outside == np.inf:
            return SOLVED if loss < np.inf else INFEASIBLE, outside - loss
        # The best path so far may be poor, so its loss is approached by degrees.
        least = max(4 * least, outside)
        _widen(work, group, point.price, max(min(SPARE_LOSS * (loss + extra), WIDENING * least), outside))
        group.root = NONE


@inlined
def _cover(work: Workspace, group: Group, point: Point) -> None:
    """Stretch each window over staying and the lever's best position, and a step more."""
    for rank in range(group.first, group.end):
        choice, position = work.choices[work.order[rank]], point.spots[work.order[rank]].position
        choice.window_low = max(
            min(choice.window_low, min(position, 0.0) - 1), work.segments[choice.first].low
        )
        choice.window_high = min(
            max(choice.window_high, max(position, 0.0) + 1), work.segments[choice.last].high
        )


@inlined
def _loss(choice: Choice, price: float, gain: float, effort: float) -> float:
    return choice.top - (2 * price * gain - effort)


@inlined
def _least_loss(work: Workspace, group: Group, price: float) -> float:
    store = work.diagrams
    for rank in range(group.first, group.end):
        choice, box = work.choices[work.order[rank]], work.boxes[work.top][work.order[rank]]
        for place in range(store.layers[rank].first_option, store.layers[rank].end_option):
            option = store.options[place]
            inside = (
                box.first <= option.spot.segment <= box.last and box.low <= option.spot.position <= box.high
            )
            option.loss = _loss(choice, price, option.gain, option.effort) if inside else np.inf
    store.vertices[group.sink].loss = 0.0
    for back in range(1, group.sink - group.root + 1):
        vertex, least, best = store.vertices[group.sink - back], np.inf, NONE
        for place in range(vertex.first_edge, vertex.end_edge):
            edge = store.edges[place]
            loss = store.options[edge.option].loss + store.vertices[edge.target].loss
            if loss < least:
                least, best = loss, place
        vertex.loss, vertex.best = least, best
        work.operations += 2 + vertex.end_edge - vertex.first_edge
    return store.vertices[group.root].loss


@helper
def _widen(work: Workspace, group: Group, price: float, allowance: float) -> float:
    """Widen the windows over all that loses at most `allowance`. Return the least loss that was outside."""
    outside = np.inf
    for rank in range(group.first, group.end):
        choice, box = work.choices[work.order[rank]], work.boxes[work.top][work.order[rank]]
        low, high = extent(work, box)
        if choice.window_low <= low and high <= choice.window_high:
            continue
        below, above = choice.window_low - 1, choice.window_high + 1
        for place in range(box.first, box.last + 1):
            segment = work.segments[place]
            low, high = max(box.low, segment.low), min(box.high, segment.high)
            outside = min(outside, _take_in(choice, segment, price, low, min(high, below), -1.0, allowance))
            outside = min(outside, _take_in(choice, segment, price, max(low, above), high, 1.0, allowance))
    return outside


@inlined
def _take_in(
    choice: Choice, segment: Segment, price: float, low: float, high: float, way: float, allowance: float
) -> float:
    """Do the same for one range, which lies that way from the window."""
    position, least = peak(choice, segment, price, low, high), np.inf
    while low <= position <= high:
        loss = _loss(choice, price, gain_at(segment, position), effort_at(choice, segment, position))
        least = min(least, loss)
        if loss > allowance:
            break
        choice.window_low, choice.window_high = (
            min(choice.window_low, position),
            max(choice.window_high, position),
        )
        position += way
    return least
