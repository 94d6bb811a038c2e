"""List, for a round of a sweep, what each lever or group could do in place of its part of the priced point.

A move's *surplus* is how far inside the goal it lies, as profit: it must not be negative, and any more is
wasted. A *menu* holds labels, each of which trades some loss for a change in surplus.
"""

import numpy as np

from upstep.response.jit import inlined
from upstep.response.search.labels import (
    ROOT,
    admit,
    follows,
    is_full,
    next_generation,
    start_from_root,
    vary,
)
from upstep.response.search.paths import measure_paths
from upstep.response.search.points import peak
from upstep.response.search.problem import Problem
from upstep.response.search.quadratic import SOLVED
from upstep.response.search.workspace import NONE, Goal, Group, Label, Menu, Point, Workspace
from upstep.response.tolerances import POSITION_NOISE

MOST_SPOTS = 12  # a lever with more is nearly smooth, and a split closes the gap sooner than a sweep


@inlined
def surplus(goal: Goal, price: float, label: Label) -> float:
    return 2 * price * (label.gain - goal.need) if goal.cheapest else goal.budget_squared - label.effort


@inlined
def write_menus(problem: Problem, work: Workspace, point: Point) -> int:
    """Write the menus that offer a choice. Return how many, or NONE if one is too large.

    Those that change the surplus most cheaply come first, so that the rest soon rule out most labels.
    """
    labels, menus, count = work.labels, work.labels.menus, 0
    for index in range(work.levers):
        choice = work.choices[index]
        leads = not choice.in_diagram or choice.rank == work.groups[choice.group].first
        if leads and follows(labels, choice.least_loss):
            if choice.in_diagram:
                fits = _list_paths(problem, work, work.groups[choice.group], point)
            else:
                fits = _list_spots(work, index, point)
            if not fits or is_full(work):
                return NONE
            count += _insert_menu(work, count, point.price)
    menus[count].raising, menus[count].lowering = np.inf, 1.0
    for back in range(1, count + 1):
        menu, later = menus[count - back], menus[count - back + 1]
        menu.raising, menu.lowering = min(menu.raising, later.raising), min(menu.lowering, later.lowering)
    return count


@inlined
def _insert_menu(work: Workspace, count: int, price: float) -> bool:
    """Put the latest generation among so many menus, and return True, unless it changes nothing."""
    labels, raising, lowering, differs = work.labels, np.inf, np.inf, False
    root = labels.items[ROOT]
    for place in range(labels.first, labels.count):
        label = labels.items[place]
        label.surplus = surplus(work.goal, price, label) - surplus(work.goal, price, root)
        differs |= label.gain != root.gain or label.effort != root.effort or label.changes != 0
        if label.surplus > 0:
            raising = min(raising, label.loss / label.surplus)
        elif label.surplus < 0:
            lowering = min(lowering, -label.loss / label.surplus)
    if differs:
        while count > 0 and _rate(labels.menus[count - 1]) > min(raising, lowering):
            labels.menus[count], count = labels.menus[count - 1], count - 1
            work.operations += 1
        menu = labels.menus[count]
        menu.first, menu.end, menu.raising, menu.lowering = labels.first, labels.count, raising, lowering
    return differs


@inlined
def _rate(menu: Menu) -> float:
    return min(menu.raising, menu.lowering)


@inlined
def _list_spots(work: Workspace, index: int, point: Point) -> bool:
    """List a lever's spots that lose no more than the allowance. Return False if they are too many.

    Under `max_changes`, a change also loses the profit of the best one that it would push out. That never
    overstates a move's loss: while this fee is above zero the point has no change to spare, so a move's fees
    add up to at most zero. Levers in diagrams pay none, which only leaves the others fewer changes.
    """
    labels, choice, box, spot = (
        work.labels,
        work.choices[index],
        work.boxes[work.top][index],
        point.spots[index],
    )
    fee, labels.first, choice.least_loss = work.change_price, labels.count, np.inf
    for place in range(box.first, box.last + 1):
        segment = work.segments[place]
        low, high = max(box.low, segment.low), min(box.high, segment.high)
        for side in range(0 if segment.barred else 2):
            position, way = peak(choice, segment, point.price, low, high) - side, 1.0 - 2 * side
            while low - POSITION_NOISE <= position <= high + POSITION_NOISE:
                label = vary(work, ROOT, index, place, position, point)
                lost = label.effort - point.effort - 2 * point.price * (label.gain - point.gain)
                label.loss = max(lost + fee * label.changes, 0.0)
                if place != spot.segment or position != spot.position:
                    choice.least_loss = min(choice.least_loss, label.loss)
                work.operations += 4
                if follows(labels, label.loss):
                    labels.count, position = labels.count + 1, position + way
                    if labels.count - labels.first >= MOST_SPOTS or is_full(work):
                        return False
                elif fee > 0 and place == choice.stay and position * way < 0:
                    position = 0.0  # staying saves the fee, so it may fit where a small move does not
                else:
                    break
    return True


@inlined
def _list_paths(problem: Problem, work: Workspace, group: Group, point: Point) -> bool:
    """Walk labels through a group's diagram. An edge loses what it adds to the least loss from there."""
    labels, store = work.labels, work.diagrams
    status, outside = measure_paths(problem, work, group, point, labels.allowance)
    if status != SOLVED:
        return False
    labels.least_refused, least = min(labels.least_refused, outside), outside
    start_from_root(labels, group.root)
    for rank in range(group.first, group.end):
        first, end = next_generation(labels, 2)
        for parent in range(first, end):
            if is_full(work):
                return False
            vertex, so_far = store.vertices[labels.items[parent].vertex], labels.items[parent].loss
            work.operations += vertex.end_edge - vertex.first_edge
            for place in range(vertex.first_edge, vertex.end_edge):
                edge = store.edges[place]
                option = store.options[edge.option]
                loss = so_far + (option.loss + store.vertices[edge.target].loss - vertex.loss)
                least = least if place == vertex.best else min(least, loss)
                if follows(labels, loss):
                    label = vary(
                        work, parent, work.order[rank], option.spot.segment, option.spot.position, point
                    )
                    label.loss, label.vertex = loss, edge.target
                    admit(work, label)
    work.choices[work.order[group.first]].least_loss = least
    return True
