"""Finish a node of discrete levers by trying every move that its bound leaves open.

At one price, each other position of a lever loses some profit, and a better move can lose no more in all
than the node's promise. Where few sets of such *swaps* fit, trying them is far cheaper than branching.
Under `max_changes`, each change also pays a *toll*: the profit of the best one that did not fit.
"""

import numpy as np

from upstep.response.jit import Array, inlined
from upstep.response.search.branching import NOTHING, find_flaw, moved
from upstep.response.search.incumbent import beats, keep, promise
from upstep.response.search.pricing import is_counted, totals
from upstep.response.search.records import Problem, Workspace

TRIES_A_LEVER = 200  # after this many, branching takes over with the best move found


@inlined
def sweep(
    problem: Problem,
    work: Workspace,
    node: int,
    price: float,
    best: Array,
    trial: Array,
    headroom: Array,
    earlier: Array,
) -> bool:
    """Search around `best`, the node's most profitable point. Return whether that settles the node."""
    goal, swaps, path = work.goal[0], work.swaps, work.path
    gain, cost = totals(problem, work, best)
    slack, toll, changes = promise(goal, price, gain, cost), 0.0, 0
    for index in range(goal.levers if goal.max_changes < goal.levers else 0):
        toll = max(toll, best[index].profit)
        changes += work.choices[index].counts and moved(work.choices[index], best[index])
    count = _list_swaps(work, node, price, toll, best, slack)
    if count < 0:
        return False

    depth = place = 0
    path[0].loss, path[0].gain, path[0].cost, path[0].changes = 0.0, gain, cost, changes
    for _ in range(TRIES_A_LEVER * goal.levers):
        last, swap = path[depth], swaps[place]
        if place == count or last.loss + swap.loss > slack:
            if depth == 0:
                return True
            work.choices[swaps[last.swap].lever].swapped = False
            depth, place = depth - 1, last.swap
        elif not work.choices[swap.lever].swapped:
            work.choices[swap.lever].swapped = True
            depth += 1
            step = path[depth]
            step.swap, step.loss, step.changes = place, last.loss + swap.loss, last.changes + swap.changes
            step.gain, step.cost = last.gain + swap.gain, last.cost + swap.cost
            if beats(goal, step.gain, step.cost) and step.changes <= goal.max_changes:
                _follow(work, best, depth, trial)
                if find_flaw(problem, work, node, trial, headroom, earlier)[0] == NOTHING:
                    keep(work, trial, step.gain, step.cost)
                    slack = promise(goal, price, gain, cost)
        place += 1
    return False


@inlined
def _list_swaps(work: Workspace, node: int, price: float, toll: float, best: Array, slack: float) -> int:
    """List the swaps that lose at most `slack`, least first. Return how many, or -1 if they are too many."""
    swaps, count = work.swaps, 0
    for index in range(work.goal[0].levers):
        choice, box, spot = work.choices[index], work.boxes[node, index], best[index]
        if choice.joint:
            return -1
        choice.swapped = False
        home, own_toll = work.segments[spot.segment], 0.0 if is_counted(choice, box) else toll
        own_gain = home.base + home.slope * spot.position
        own_cost = home.fee + choice.curve * spot.position**2
        for place in range(box.first, box.last + 1):
            segment = work.segments[place]
            low, high = max(box.low, segment.low), min(box.high, segment.high)
            if segment.barred:
                continue
            if low < high and not choice.whole:
                return -1
            peak = min(max(np.rint(price * segment.pull), low), high)
            for way in (1.0, -1.0):  # profit falls on either side of its peak
                position = peak if way > 0 else peak - 1
                while low <= position <= high + 1e-12:
                    gain = segment.base + segment.slope * position - own_gain
                    cost = segment.fee + choice.curve * position**2 - own_cost
                    stays = place == choice.stay and position == 0
                    changes = choice.counts * (int(not stays) - int(moved(choice, spot)))
                    loss = max(cost - 2 * price * gain + own_toll * changes, 0.0)
                    if loss > slack:
                        if own_toll == 0 or place != choice.stay or position * way >= 0:
                            break
                        position = -way  # staying saves the toll, so it may fit where a small move does not
                    elif place != spot.segment or position != spot.position:
                        if count == len(swaps) - 1:
                            return -1
                        swap = _make_room(swaps, count, loss)
                        swap.lever, swap.segment, swap.position = index, place, position
                        swap.loss, swap.gain, swap.cost, swap.changes = loss, gain, cost, changes
                        count += 1
                    position += way
    return count


@inlined
def _make_room(swaps: Array, end: int, loss: float) -> Array:
    while end > 0 and swaps[end - 1].loss > loss:
        swaps[end] = swaps[end - 1]
        end -= 1
    return swaps[end]


@inlined
def _follow(work: Workspace, start: Array, depth: int, point: Array) -> None:
    """Write out the point at which the path has arrived."""
    for index in range(work.goal[0].levers):
        point[index] = start[index]
    for step in range(1, depth + 1):
        swap = work.swaps[work.path[step].swap]
        point[swap.lever].position, point[swap.lever].segment = swap.position, swap.segment
