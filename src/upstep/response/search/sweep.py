"""Finish a node of stepped levers by dynamic programming, where branching would take for ever.

A better move can lose no more profit, against the priced point, than the node's slack. The sweep takes the
levers in turn and keeps a *label* for each way of differing from that point so far, within an allowance for
loss. A label is dropped if another gains as much for no more effort, so that moves which tie count once. The
allowance starts small and grows, since the moves that a short round finds shrink the slack for the next.
"""

import numpy as np

from upstep.response.jit import helper, inlined
from upstep.response.search.bound import beats, keep, slack
from upstep.response.search.diagram import mix, table_size
from upstep.response.search.flaws import has_flaw
from upstep.response.search.paths import measure_paths
from upstep.response.search.points import add_up, effort_at, gain_at, is_counted, moved, peak
from upstep.response.search.problem import Problem
from upstep.response.search.quadratic import SOLVED
from upstep.response.search.workspace import (
    MOST_LABELS,
    MOST_OPTIONS,
    NONE,
    Group,
    Label,
    Labels,
    Option,
    Point,
    Workspace,
)
from upstep.response.tolerances import POSITION_NOISE, PROFIT_NOISE

# How a sweep ends: the node holds nothing better; `Workspace.trial` has a flaw; or it was too large.
SWEPT, FLAWED, TOO_MANY = range(3)
GROWTH = 2.5  # of the allowance, from round to round


@helper
def sweep(problem: Problem, work: Workspace, point: Point, step: float) -> int:
    """Search around the latest priced point. `step` is about the profit that one step's gain is worth."""
    labels = work.labels
    labels.price, changes = point.price, 0
    for index in range(work.levers):
        choice = work.choices[index]
        changes += choice.counts and moved(choice, point.spots[index])
        if not _is_stepped(work, index):
            return TOO_MANY
        choice.least_loss = np.inf if choice.listed else 0.0
    allowance = min(slack(work.goal, point.price, point.gain, point.effort), abs(step)) / (
        1 + work.levers / 4
    )
    while True:
        labels.allowance, labels.least_refused = allowance, np.inf
        start, labels.first, labels.end = labels.items[0], 0, 1
        start.gain, start.effort, start.loss, start.parent = point.gain, point.effort, 0.0, NONE
        start.changes = changes if work.goal.max_changes < work.levers else 0
        outcome = _sweep_once(problem, work, point)
        left = slack(work.goal, point.price, point.gain, point.effort)
        if outcome != SWEPT or left <= labels.allowance or left < labels.least_refused:
            return outcome
        allowance = min(max(GROWTH * allowance, labels.least_refused), left)


@inlined
def _is_stepped(work: Workspace, index: int) -> bool:
    choice, box = work.choices[index], work.boxes[work.top][index]
    if choice.whole:
        return choice.listed or not choice.joint
    smooth = choice.joint
    for place in range(box.first, box.last + 1):
        smooth |= max(box.low, work.segments[place].low) < min(box.high, work.segments[place].high)
    return not smooth


@inlined
def _sweep_once(problem: Problem, work: Workspace, point: Point) -> int:
    """Take each listed group, and then each lever by itself."""
    labels = work.labels
    for turn in range(work.group_count + work.levers):
        index = turn - work.group_count
        if index < 0:
            if not work.groups[turn].listed:
                continue
            fits = _take_group(problem, work, work.groups[turn], point)
        elif not _follows(labels, work.choices[index].least_loss):
            continue
        else:
            fits = _take_lever(work, index, point)
        outcome = _try_labels(problem, work, point) if fits else TOO_MANY
        if outcome != SWEPT:
            return outcome
    return SWEPT


@inlined
def _follows(labels: Labels, loss: float) -> bool:
    """Whether a loss is within the allowance. Whatever is left out passes through here."""
    if loss > labels.allowance:
        labels.least_refused = min(labels.least_refused, loss)
    return loss <= labels.allowance


@inlined
def _take_lever(work: Workspace, index: int, point: Point) -> bool:
    labels, count = work.labels, _list_options(work, index, point)
    if count <= 1:
        return count == 1
    _start_generation(work, count)
    for parent in range(labels.first, labels.end):
        for place in range(count):
            option = labels.options[place]
            if _follows(labels, labels.items[parent].loss + option.loss):
                _extend(work, parent, index, option, option.loss, NONE, point)
    labels.first, labels.end = labels.end, labels.count
    return labels.count < MOST_LABELS


@inlined
def _list_options(work: Workspace, index: int, point: Point) -> int:
    """List a lever's spots that lose no more than the allowance. Return how many, or 0 if they are too many.

    Under `max_changes`, a change also costs the profit of the best one that it would push out.
    """
    labels, choice, box, spot = (
        work.labels,
        work.choices[index],
        work.boxes[work.top][index],
        point.spots[index],
    )
    home, price = work.segments[spot.segment], labels.price
    own_gain, own_effort = gain_at(home, spot.position), effort_at(choice, home, spot.position)
    fee = work.change_price if choice.counts and not is_counted(choice, box) else 0.0
    count, choice.least_loss = 0, np.inf
    for place in range(box.first, box.last + 1):
        segment = work.segments[place]
        low, high = max(box.low, segment.low), min(box.high, segment.high)
        for side in range(0 if segment.barred else 2):
            way = 1.0 - 2 * side
            position = peak(choice, segment, price, low, high) - side
            while low - POSITION_NOISE <= position <= high + POSITION_NOISE:
                option = labels.options[count]
                option.spot.position, option.spot.segment = position, place
                option.gain, option.effort = gain_at(segment, position), effort_at(choice, segment, position)
                lost = option.effort - own_effort - 2 * price * (option.gain - own_gain)
                option.loss = max(
                    lost + fee * (int(moved(choice, option.spot)) - int(moved(choice, spot))), 0.0
                )
                if place != spot.segment or position != spot.position:
                    choice.least_loss = min(choice.least_loss, option.loss)
                work.operations += 4
                if _follows(labels, option.loss):
                    count, position = count + 1, position + way
                    if count == MOST_OPTIONS:
                        return 0
                elif fee > 0 and place == choice.stay and position * way < 0:
                    position = 0.0  # staying saves the fee, so it may fit where a small move does not
                else:
                    break
    return count


@inlined
def _take_group(problem: Problem, work: Workspace, group: Group, point: Point) -> bool:
    """Walk the labels through a group's diagram. An edge loses what it adds to the least loss from there."""
    labels, store = work.labels, work.diagrams
    status, outside = measure_paths(problem, work, group, point, labels.allowance)
    if status != SOLVED:
        return False
    labels.least_refused = min(labels.least_refused, outside)
    for place in range(labels.first, labels.end):
        labels.items[place].vertex = group.root
    for rank in range(group.first, group.end):
        _start_generation(work, store.layers[rank].end_option - store.layers[rank].first_option)
        for parent in range(labels.first, labels.end):
            vertex = store.vertices[labels.items[parent].vertex]
            work.operations += vertex.end_edge - vertex.first_edge
            for place in range(vertex.first_edge, vertex.end_edge):
                edge = store.edges[place]
                option = store.options[edge.option]
                loss = option.loss + store.vertices[edge.target].loss - vertex.loss
                if _follows(labels, labels.items[parent].loss + loss):
                    _extend(work, parent, work.order[rank], option, loss, edge.target, point)
        labels.first, labels.end = labels.end, labels.count
    return labels.count < MOST_LABELS


@inlined
def _start_generation(work: Workspace, options: int) -> None:
    labels = work.labels
    size = table_size((labels.end - labels.first) * min(options, 2), MOST_LABELS)
    for slot in range(size):
        labels.table[slot] = NONE
    # A label can beat only those whose gain is worth within the allowance of its own.
    labels.count, labels.mask, labels.density = (
        labels.end,
        size - 1,
        min(2 * labels.price / (labels.allowance + 1e-100), 1e100),
    )


@helper
def _extend(
    work: Workspace, parent: int, index: int, option: Option, loss: float, vertex: int, point: Point
) -> None:
    """Add the label that takes an option after its parent, unless another is as good or there is no room."""
    if work.labels.count == MOST_LABELS:
        return
    labels, choice, spot = work.labels, work.choices[index], point.spots[index]
    old, new, home = labels.items[parent], labels.items[labels.count], work.segments[spot.segment]
    new.gain = old.gain + (option.gain - gain_at(home, spot.position))
    new.effort = old.effort + (option.effort - effort_at(choice, home, spot.position))
    new.loss, new.changes, new.vertex, new.parent = old.loss + loss, old.changes, vertex, parent
    new.lever, new.spot = index, option.spot
    if choice.counts and work.goal.max_changes < work.levers:
        new.changes += int(moved(choice, option.spot)) - int(moved(choice, spot))
    bucket = int(min(abs(new.gain) * labels.density, 1e12))
    slot = mix(bucket, vertex * 4096 + new.changes) & labels.mask
    rival = new.chain = labels.table[slot]
    work.operations += 10
    while rival != NONE:
        other = labels.items[rival]
        if other.vertex == vertex and other.changes == new.changes:
            kept = _is_as_good(other, new)
            if kept or _is_as_good(new, other):
                # The survivor answers for both, so it takes the hopeful side of each.
                gain, least, new.chain = max(new.gain, other.gain), min(new.loss, other.loss), other.chain
                labels.items[rival] = other if kept else new
                other.gain, other.loss = gain, least
                return
        rival = other.chain
        work.operations += 2
    labels.table[slot] = labels.count
    labels.count += 1


@inlined
def _is_as_good(first: Label, second: Label) -> bool:
    gains = first.gain >= second.gain - PROFIT_NOISE * abs(second.gain)
    return gains and first.effort <= second.effort + PROFIT_NOISE * abs(second.effort)


@inlined
def _try_labels(problem: Problem, work: Workspace, point: Point) -> int:
    """Keep the best of the latest labels, if it beats the best move so far. Each is a whole move."""
    labels, goal, trial, best = work.labels, work.goal, work.trial, NONE
    for place in range(labels.first, labels.end):
        own, other = labels.items[place], labels.items[max(best, 0)]
        is_best = best == NONE or (own.effort < other.effort if goal.cheapest else own.gain > other.gain)
        if is_best and own.changes <= goal.max_changes and beats(work, own.gain, own.effort):
            best = place
    if best == NONE:
        return SWEPT
    label = labels.items[best]
    gain, effort = label.gain, label.effort
    for index in range(work.levers):
        trial.spots[index] = point.spots[index]
    while label.parent != NONE:
        trial.spots[label.lever], label = label.spot, labels.items[label.parent]
    add_up(problem, work, trial)
    if (
        goal.cheapest and trial.gain < goal.need
    ):  # it met the need only by rounding, and may hide one that does
        return TOO_MANY
    if has_flaw(problem, work, trial):
        return FLAWED
    trial.gain, trial.effort = gain, effort
    keep(work, trial, problem.quantum)
    labels.allowance = min(labels.allowance, max(slack(goal, point.price, point.gain, point.effort), 0.0))
    return SWEPT
