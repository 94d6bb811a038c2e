"""Lay out one person's options as segments, and turn a chosen point back into feature values."""

import numpy as np

from upstep.response.jit import Array, inlined
from upstep.response.search.records import FAR, STRICT_GAP, Problem, Workspace
from upstep.spec.decimals import DIGITS, LAST_POWER, SUM_ERROR, WHOLE_TOLERANCE

FOLLOWER_RANGE = (
    1e6  # in the unit that its rules give it: far enough for any rule, near enough to keep precision
)


@inlined
def lay_out(
    problem: Problem, work: Workspace, weights: Array, values: Array, frozen: Array, budget: float
) -> tuple[float, int]:
    """Fill in the person's choices, without the levers that cannot help.

    Return the most that they could gain if no rule held, and how many levers have thousands of steps.
    """
    goal, segments = work.goal[0], work.segments
    count = used = 0
    most, fine = 0.0, 0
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
            segments[place].barred = False
        if linked or best > 0:
            choice.lever, choice.last, choice.curve = index, used - 1, lever.curve
            choice.whole, choice.counts = lever.whole, not lever.follower
            choice.coupled = choice.joint = False
            most += best
            fine += lever.fine
            count += 1
        else:
            used = choice.first
    goal.levers, goal.segments = count, used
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
    home = _holder(pieces, lever, value)
    term = _term(pieces[home], weights, value)
    if held or pieces[home].state:
        choice.stay = used
        used = _add_point(segments, used, 0.0, 0.0, 0.0, value)
        if not held and value != value and _within(lever.disclose, budget):
            gain = _term(pieces[lever.disclosed_piece], weights, lever.disclosed) - term
            used = _add_point(segments, used, 0.0, gain, lever.disclose, lever.disclosed)
        return used

    # Someone outside a bound may stay there, but not go farther out.
    lowest = max(min(lever.low, value), _moved_by(value, -lever.down, DIGITS))
    highest = min(max(lever.high, value), _moved_by(value, lever.up, DIGITS))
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
            low, high = _positions(lever, piece, segment, value, farthest, levels > 1)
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
def _positions(
    lever: Array, piece: Array, segment: Array, value: float, farthest: float, has_edges: bool
) -> tuple[float, float]:
    """Return the first and last position within a segment's raw values."""
    low, high = (segment.raw_low - value) / lever.size, (segment.raw_high - value) / lever.size
    if lever.whole:
        segment.open_low = segment.open_high = False
        low, high = max(low, -farthest), min(high, farthest)
        slack = WHOLE_TOLERANCE + SUM_ERROR * abs(value) / lever.size
        low = np.ceil(low - min(slack + SUM_ERROR * abs(low), 0.5))
        high = np.floor(high + min(slack + SUM_ERROR * abs(high), 0.5))
        if has_edges:  # an edge is exact, where a bound forgives rounding
            low += _moved_by(value, low * lever.size, DIGITS) < piece.low
            high -= _moved_by(value, high * lever.size, DIGITS) > piece.high
        return low, high
    gap, is_home = min(STRICT_GAP, (high - low) / 2), segment.raw_low <= value <= segment.raw_high
    segment.open_low = piece.open_low and segment.raw_low == piece.low
    segment.open_high = piece.open_high and segment.raw_high == piece.high
    if segment.open_low:
        low = min(low + gap, 0.0 if is_home else np.inf)
    if segment.open_high:
        high = max(high - gap, 0.0 if is_home else -np.inf)
    return max(low, -farthest), min(high, farthest)


@inlined
def _holder(pieces: Array, lever: Array, value: float) -> int:
    """Return the piece in which a value lies."""
    place = lever.first_piece
    while place < lever.end_piece - 1 and not value <= pieces[place].high:
        place += 1
    return place


@inlined
def term_at(problem: Problem, lever: Array, weights: Array, value: float) -> float:
    """Return a lever's part of the score at a value."""
    return _term(problem.pieces[_holder(problem.pieces, lever, value)], weights, value)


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
    segment.open_low = segment.open_high = False
    segment.raw_low = segment.raw_high = value
    segment.base, segment.fee, segment.slope, segment.pull = gain, fee, 0.0, 0.0
    return used + 1


@inlined
def _moved_by(value: float, change: float, digits: int) -> float:
    """Return a sum as a person would write it: 0.3, not 0.30000000000000004.

    That is the nearest decimal of so many digits, if rounding could explain the difference.
    """
    exact = value + change
    if change == 0 or exact == np.rint(exact):
        return exact
    size, grid, enough = max(abs(value), abs(exact)), 1.0, 10.0 ** (digits - 1)
    while size * grid < enough and grid < LAST_POWER:
        grid *= 10
    written = np.rint(exact * grid) / grid + 0.0
    return written if abs(written - exact) <= SUM_ERROR * (abs(value) + abs(exact)) else exact


@inlined
def value_at(lever: Array, segment: Array, old: float, position: float) -> float:
    """Return the raw value at a position."""
    # A smooth move is a short decimal only where a rule stops it, so it is tidied more warily.
    value = _moved_by(old, position * lever.size, DIGITS if lever.whole else DIGITS - 3)
    error = 0.0 if lever.whole else SUM_ERROR * abs(old)
    if not value > segment.raw_low + error:
        return segment.raw_low
    return value if value < segment.raw_high - error else segment.raw_high


@inlined
def read_off(problem: Problem, work: Workspace, point: Array, values: Array) -> float:
    """Move a person's values to a point. Return the cost² that the search charged to followers."""
    refund = 0.0
    for index in range(work.goal[0].levers):
        choice, position = work.choices[index], point[index].position
        if position == 0 and point[index].segment == choice.stay:
            continue
        lever, segment = problem.levers[choice.lever], work.segments[point[index].segment]
        values[lever.column] = value_at(lever, segment, values[lever.column], position)
        if lever.follower:
            refund += lever.curve * position**2
    return refund
