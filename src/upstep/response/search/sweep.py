"""Finish a node of stepped levers by dynamic programming, where branching would take for ever.

Against the priced point, a better move's loss and surplus add up to at most the node's slack. A round of the
sweep takes the menus in turn, and keeps a label for each way of choosing from them so far that may still end
within an *allowance* for this sum. The allowance starts small and grows, since the moves that a short round
finds shrink the slack for the next.
"""

import numpy as np

from upstep.response.jit import inlined
from upstep.response.search.bound import beats, keep, slack
from upstep.response.search.flaws import has_flaw
from upstep.response.search.labels import (
    ROOT,
    admit,
    combine,
    follows,
    is_full,
    next_generation,
    start_from_root,
    write_out,
)
from upstep.response.search.menus import surplus, write_menus
from upstep.response.search.points import uses_a_change
from upstep.response.search.problem import Problem
from upstep.response.search.workspace import NONE, Point, Workspace

# How a sweep ends: the node holds nothing better; `Workspace.trial` has a flaw; or it was too large.
SWEPT, FLAWED, TOO_LARGE = range(3)
GROWTH = 3  # of the allowance, from round to round
MOST_OPERATIONS = 2e7  # for one sweep, which cannot be paused


@inlined
def sweep(problem: Problem, work: Workspace, point: Point, jump: float) -> int:
    """Search around a point, which must be the latest priced: losses are measured from what that left.

    `jump` is the effort between the bracket's two points.
    """
    labels, goal, root = work.labels, work.goal, work.labels.items[ROOT]
    root.gain, root.effort, root.loss, root.changes, root.parent = point.gain, point.effort, 0.0, 0, NONE
    labels.spare_changes, labels.deadline = goal.max_changes, work.operations + MOST_OPERATIONS
    for index in range(work.levers):
        choice = work.choices[index]
        labels.spare_changes -= uses_a_change(choice, work.boxes[work.top][index], point.spots[index])
        choice.least_loss = 0.0
        if not _is_stepped(work, index):
            return TOO_LARGE
    left = slack(goal, point.price, point.gain, point.effort)
    # About this far from a tie, one lever can be expected to have a second spot.
    labels.allowance = max(min(left, jump), 0.0) / (1 + work.levers / 2)
    while True:
        outcome = _round(problem, work, point)
        left = slack(goal, point.price, point.gain, point.effort)
        if outcome != SWEPT or left <= labels.allowance or left < labels.least_refused:
            return outcome
        labels.allowance = min(max(GROWTH * labels.allowance, labels.least_refused), left)


@inlined
def _is_stepped(work: Workspace, index: int) -> bool:
    choice, box = work.choices[index], work.boxes[work.top][index]
    if choice.whole:
        return choice.in_diagram or not choice.joint
    smooth = choice.joint
    for place in range(box.first, box.last + 1):
        smooth |= max(box.low, work.segments[place].low) < min(box.high, work.segments[place].high)
    return not smooth


@inlined
def _round(problem: Problem, work: Workspace, point: Point) -> int:
    labels = work.labels
    labels.count, labels.least_refused = ROOT + 1, np.inf
    # A label can beat only those whose gain is worth within the allowance of its own.
    labels.density = min(2 * point.price / (labels.allowance + 1e-100), 1e100)
    menus = write_menus(problem, work, point)
    if menus == NONE:
        return TOO_LARGE
    start_from_root(labels, NONE)
    for turn in range(menus):
        _take_menu(work, turn, point.price)
        outcome = TOO_LARGE if is_full(work) else _try_labels(problem, work, point)
        if outcome != SWEPT or labels.first == labels.count:
            return outcome
    return SWEPT


@inlined
def _take_menu(work: Workspace, turn: int, price: float) -> None:
    labels, menu, later = work.labels, work.labels.menus[turn], work.labels.menus[turn + 1]
    first, end = next_generation(labels, (menu.end - menu.first + 1) // 2)
    for parent in range(first, end):
        loss, before = labels.items[parent].loss, surplus(work.goal, price, labels.items[parent])
        for part in range(menu.first, menu.end):
            after = before + labels.items[part].surplus
            to_come = after * later.lowering if after >= 0 else -after * later.raising
            if follows(labels, loss + labels.items[part].loss + to_come):
                admit(work, combine(labels, parent, part))
        work.operations += menu.end - menu.first
        if is_full(work):
            break


@inlined
def _try_labels(problem: Problem, work: Workspace, point: Point) -> int:
    """Keep the best of the latest labels, if it beats the best move so far."""
    labels, goal, trial, best = work.labels, work.goal, work.trial, NONE
    for place in range(labels.first, labels.count):
        own, other = labels.items[place], labels.items[max(best, ROOT)]
        is_best = best == NONE or (own.effort < other.effort if goal.cheapest else own.gain > other.gain)
        if is_best and own.changes <= labels.spare_changes and beats(work, own.gain, own.effort):
            best = place
    if best == NONE:
        return SWEPT
    write_out(problem, work, labels.items[best], point, trial)
    if goal.cheapest and trial.gain < goal.need:  # it met the need by rounding, and may hide one that does
        return TOO_LARGE
    if has_flaw(problem, work, trial):
        return FLAWED
    trial.gain, trial.effort = labels.items[best].gain, labels.items[best].effort
    keep(work, trial, problem.quantum)
    labels.allowance = min(labels.allowance, max(slack(goal, point.price, point.gain, point.effort), 0.0))
    return SWEPT
