"""Lay out one person's options as segments, and turn a chosen point back into feature values."""

import numpy as np

from upstep.response.jit import inlined
from upstep.response.records import FAR, Array, Problem, Workspace

FOLLOWER_RANGE = 1e6  # in its own units: far enough for any rule, near enough to keep precision


@inlined
def lay_out(
    problem: Problem, work: Workspace, weights: Array, values: Array, frozen: Array, budget: float
) -> tuple[float, bool]:
    """Fill in the person's choices, without the levers that cannot help.

    Return the most that they could gain if no rule held, and whether any lever has thousands of steps.
    """
    goal, segments = work.goal[0], work.segments
    count = used = 0
    most, fine = 0.0, False
    for index in range(len(problem.levers)):
        lever, choice = problem.levers[index], work.choices[count]
        linked = index < goal.linked
        held = len(frozen) > 0 and frozen[lever.column]
        choice.first = used
        used = _add_segments(
            problem, lever, choice, segments, weights, values[lever.column], budget, linked, held
        )
        best = 0.0
        for place in range(choice.first, used):
            best = max(best, _best_gain(segments[place]))
        if linked or best > 0:
            choice.lever, choice.last, choice.curve = index, used - 1, lever.curve
            choice.whole, choice.counts = lever.whole, not lever.follower
            choice.coupled = choice.joint = False
            most += best
            fine |= lever.fine
            count += 1
        else:
            used = choice.first
    goal.levers = count
    return most, fine


@inlined
def _add_segments(
    problem: Problem,
    lever: Array,
    choice: Array,
    segments: Array,
    weights: Array,
    value: float,
    budget: float,
    linked: bool,
    held: bool,
) -> int:
    pieces, used = problem.pieces, choice.first
    home = lever.first_piece
    while home < lever.end_piece - 1 and not value <= pieces[home].high:
        home += 1
    term = _term(pieces[home], weights, value)
    if held or pieces[home].state:
        choice.stay = used
        used = _add_point(segments, used, 0.0, 0.0, 0.0, value)
        if not held and value != value and _within(lever.disclose, budget):
            gain = _term(pieces[lever.disclosed_piece], weights, lever.disclosed) - term
            used = _add_point(segments, used, 0.0, gain, lever.disclose, lever.disclosed)
        return used

    # Someone outside a bound may stay there, but not go farther out.
    lowest = max(min(lever.low, value), value - lever.down)
    highest = min(max(lever.high, value), value + lever.up)
    farthest = min(FAR, (FOLLOWER_RANGE if lever.follower else np.sqrt(budget) * lever.stretch) / lever.scale)
    levels = lever.end_piece - lever.first_piece - pieces[lever.end_piece - 1].state
    for place in range(lever.first_piece, lever.end_piece):
        piece, segment = pieces[place], segments[used]
        segment.raw_low, segment.raw_high = max(piece.low, lowest), min(piece.high, highest)
        if piece.state or segment.raw_low > segment.raw_high:
            continue
        gain = _term(piece, weights, value) - term
        if lever.category:
            fee = problem.switches[lever.switches + int(value) * levels + place - lever.first_piece]
            if not _within(fee, budget):
                continue
            _add_point(segments, used, piece.low - value, gain, fee, piece.low)
        else:
            low, high = (segment.raw_low - value) / lever.size, (segment.raw_high - value) / lever.size
            low, high = max(low, -farthest), min(high, farthest)
            if lever.whole:
                low, high = np.ceil(low - 1e-9), np.floor(high + 1e-9)
                if levels > 1:  # a bin's edge is exact, where a bound forgives rounding
                    low += _stepped(value, low, lever.size) < piece.low
                    high -= _stepped(value, high, lever.size) > piece.high
            if low > high:
                continue
            segment.low, segment.high, segment.base, segment.fee = low, high, gain, 0.0
            segment.slope = weights[piece.slot] * lever.size if piece.linear else 0.0
            segment.pull = segment.slope / lever.curve
        if place == home:
            choice.stay = used
        used += linked or place == home or _best_gain(segment) > 0
    if _within(lever.withhold, budget):
        gain = weights[pieces[lever.end_piece - 1].slot] - term
        used = _add_point(segments, used, 0.0, gain, lever.withhold, np.nan)
    return used


@inlined
def _within(fee: float, budget: float) -> bool:
    return fee <= budget and fee < np.inf


@inlined
def _term(piece: Array, weights: Array, value: float) -> float:
    return weights[piece.slot] * value if piece.linear else weights[piece.slot]


@inlined
def _best_gain(segment: Array) -> float:
    return segment.base + segment.slope * (segment.high if segment.slope > 0 else segment.low)


@inlined
def _add_point(segments: Array, used: int, position: float, gain: float, fee: float, value: float) -> int:
    segment = segments[used]
    segment.low = segment.high = position
    segment.raw_low = segment.raw_high = value
    segment.base, segment.fee, segment.slope, segment.pull = gain, fee, 0.0, 0.0
    return used + 1


@inlined
def _stepped(value: float, steps: float, size: float) -> float:
    """Return value + steps·size as a person would write it: 0.3, not 0.30000000000000004."""
    exact = value + steps * size
    written = np.rint(exact * 1e9) / 1e9
    close = abs(written - exact) <= 1e-15 * (abs(value) + abs(exact))
    return written if close and exact != np.rint(exact) and steps != 0 else exact


@inlined
def read_off(problem: Problem, work: Workspace, point: Array, values: Array) -> float:
    """Move a person's values to a point. Return the cost² that the search charged to followers."""
    refund = 0.0
    for index in range(work.goal[0].levers):
        choice, position = work.choices[index], point[index].position
        if position == 0 and point[index].segment == choice.stay:
            continue
        lever, segment = problem.levers[choice.lever], work.segments[point[index].segment]
        if lever.whole:
            value = _stepped(values[lever.column], position, lever.size)
        else:
            value = values[lever.column] + position * lever.size
        if not value > segment.raw_low + 4e-16 * abs(values[lever.column]):
            value = segment.raw_low
        elif not value < segment.raw_high - 4e-16 * abs(values[lever.column]):
            value = segment.raw_high
        values[lever.column] = value
        if lever.follower:
            refund += lever.curve * position**2
    return refund
