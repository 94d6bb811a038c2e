"""Lay out one person's options as segments, and turn a chosen point back into feature values."""

import numpy as np

from upstep.response.jit import helper, inlined
from upstep.response.memory import Vector
from upstep.response.search.problem import Lever, Piece, Problem
from upstep.response.search.workspace import NONE, Choice, Segment, Workspace
from upstep.response.tolerances import FAR, STRICT_GAP
from upstep.spec.decimals import DIGITS, LAST_POWER, SUM_ERROR, WHOLE_TOLERANCE

FOLLOWER_RANGE = 1e6  # in the unit that its rules give it: far enough for any rule, and still precise


@inlined
def lay_out(problem: Problem, work: Workspace, frozen: Vector[bool], budget: float) -> tuple[float, int]:
    """Fill in the person's choices, without the levers that cannot help.

    Return the most that they could gain if no rule held, and how many of their levers are fine.
    """
    work.levers = work.segment_count = 0
    most, fine = 0.0, 0
    for index in range(problem.lever_count):
        lever, choice = problem.levers[index], work.choices[work.levers]
        choice.lever, choice.first = index, work.segment_count
        _add_segments(problem, work, choice, budget, frozen[lever.column])
        best = 0.0
        for place in range(choice.first, work.segment_count):
            best = max(best, _best_gain(work.segments[place]))
        if index < problem.linked or best > 0:
            choice.last, choice.curve = work.segment_count - 1, lever.curve
            choice.whole, choice.counts = lever.whole, not lever.follower
            choice.degree, choice.group, choice.window_low, choice.window_high = 0, NONE, FAR, -FAR
            choice.in_diagram = choice.joint = False
            most += best
            fine += lever.fine
            work.levers += 1
        else:
            work.segment_count = choice.first
    return most, fine


@inlined
def _add_segments(problem: Problem, work: Workspace, choice: Choice, budget: float, frozen: bool) -> None:
    """Add a lever's segments in order of position, as the ranges of a box assume."""
    lever = problem.levers[choice.lever]
    value, linked = work.values[lever.column], choice.lever < problem.linked
    home = problem.pieces[_holder(problem, lever, value)]
    term, choice.stay = _term(home, work.weights, value), NONE
    if lever.shifts and not (frozen or home.state):
        _add_shifts(problem, work, choice, budget, term)
    count = 0 if frozen else lever.end_target - lever.first_target
    for place in range(count):
        target = problem.targets[lever.first_target + place]
        fee = problem.fees[lever.first_fee + home.origin * count + place]
        if choice.stay == NONE and not target.value < value:
            choice.stay = _add_point(work, 0.0, 0.0, 0.0, value)
        gain, levels = (
            _term(problem.pieces[target.piece], work.weights, target.value) - term,
            target.value - value,
        )
        if fee <= budget * budget and fee < np.inf and (linked or gain > 0):
            _add_point(work, levels if levels == levels else 0.0, gain, fee, target.value)
    if choice.stay == NONE:
        choice.stay = _add_point(work, 0.0, 0.0, 0.0, value)


@inlined
def _add_shifts(problem: Problem, work: Workspace, choice: Choice, budget: float, term: float) -> None:
    lever = problem.levers[choice.lever]
    value = work.values[lever.column]
    # Someone outside a bound may stay there, but not go farther out.
    lowest = max(min(lever.low, value), _moved_by(value, -lever.down, DIGITS))
    highest = min(max(lever.high, value), _moved_by(value, lever.up, DIGITS))
    farthest = min(FAR, (FOLLOWER_RANGE if lever.follower else budget * lever.stretch) / lever.scale)
    for place in range(lever.first_piece, lever.end_piece):
        piece, segment = problem.pieces[place], work.segments[work.segment_count]
        segment.raw_low, segment.raw_high = max(piece.low, lowest), min(piece.high, highest)
        if piece.state or segment.raw_low > segment.raw_high:
            continue
        if lever.whole:
            _find_steps(lever, piece, segment, value, farthest)
        else:
            _find_range(lever, piece, segment, value, farthest)
        segment.base, segment.fee, segment.barred = _term(piece, work.weights, value) - term, 0.0, False
        segment.slope = work.weights[piece.slot] * lever.size if piece.linear else 0.0
        segment.pull = segment.slope / lever.curve
        is_home = piece.low <= value <= piece.high
        if is_home:
            choice.stay = work.segment_count
        if segment.low <= segment.high and (
            is_home
            or choice.lever < problem.linked
            or (_best_gain(segment) > 0 and not _can_stop_at_cap(lever, piece, segment, value))
        ):
            work.segment_count += 1


@inlined
def _can_stop_at_cap(lever: Lever, piece: Piece, segment: Segment, value: float) -> bool:
    """Whether a piece lies past a cap that can be met exactly, which gains as much for less."""
    if not (piece.past_cap and lever.whole):
        return piece.past_cap
    last = segment.low - 1 if segment.low > 0 else segment.high + 1
    return _moved_by(value, last * lever.size, DIGITS) == piece.amount


@inlined
def _find_steps(lever: Lever, piece: Piece, segment: Segment, value: float, farthest: float) -> None:
    """Set the first and last step that lands within a segment's raw values."""
    low = max((segment.raw_low - value) / lever.size, -farthest)
    high = min((segment.raw_high - value) / lever.size, farthest)
    forgiven = WHOLE_TOLERANCE + SUM_ERROR * abs(value) / lever.size
    low = np.ceil(low - min(forgiven + SUM_ERROR * abs(low), 0.5))
    high = np.floor(high + min(forgiven + SUM_ERROR * abs(high), 0.5))
    # An edge is exact, where a bound forgives rounding.
    segment.low = low + (piece.low > -np.inf and _moved_by(value, low * lever.size, DIGITS) < piece.low)
    segment.high = high - (piece.high < np.inf and _moved_by(value, high * lever.size, DIGITS) > piece.high)
    segment.open_low = segment.open_high = False


@inlined
def _find_range(lever: Lever, piece: Piece, segment: Segment, value: float, farthest: float) -> None:
    """Set the first and last position of a continuous segment, a little inside any open end."""
    low, high = (segment.raw_low - value) / lever.size, (segment.raw_high - value) / lever.size
    gap, is_home = min(STRICT_GAP, (high - low) / 2), segment.raw_low <= value <= segment.raw_high
    segment.open_low = piece.open_low and segment.raw_low == piece.low
    segment.open_high = piece.open_high and segment.raw_high == piece.high
    if segment.open_low:
        low = min(low + gap, 0.0 if is_home else np.inf)
    if segment.open_high:
        high = max(high - gap, 0.0 if is_home else -np.inf)
    segment.low, segment.high = max(low, -farthest), min(high, farthest)


@inlined
def _add_point(work: Workspace, position: float, gain: float, fee: float, value: float) -> int:
    segment = work.segments[work.segment_count]
    segment.low = segment.high = position
    segment.raw_low = segment.raw_high = value
    segment.open_low = segment.open_high = segment.barred = False
    segment.base, segment.fee, segment.slope, segment.pull = gain, fee, 0.0, 0.0
    work.segment_count += 1
    return work.segment_count - 1


@inlined
def _holder(problem: Problem, lever: Lever, value: float) -> int:
    """Return the piece in which a value lies."""
    place = lever.first_piece
    while place < lever.end_piece - 1 and not value <= problem.pieces[place].high:
        place += 1
    return place


@inlined
def _term(piece: Piece, weights: Vector[float], value: float) -> float:
    return weights[piece.slot] * (value if piece.linear else piece.amount)


@inlined
def term_at(problem: Problem, lever: Lever, weights: Vector[float], value: float) -> float:
    """Return a lever's part of the score at a value."""
    return _term(problem.pieces[_holder(problem, lever, value)], weights, value)


@inlined
def _best_gain(segment: Segment) -> float:
    return segment.base + segment.slope * (segment.high if segment.slope > 0 else segment.low)


@inlined
def _moved_by(value: float, change: float, digits: int) -> float:
    """Return a sum as a person would write it: 0.3, not 0.30000000000000004."""
    exact = value + change
    return exact if change == 0 or exact == np.rint(exact) else _as_written(value, exact, digits)


@helper
def _as_written(value: float, exact: float, digits: int) -> float:
    """Return the nearest decimal of so many digits, if rounding could explain the difference."""
    size, grid, enough = max(abs(value), abs(exact)), 1.0, 1.0
    for _ in range(digits - 1):
        enough *= 10
    while size * grid < enough and grid < LAST_POWER:
        grid *= 10
    written = np.rint(exact * grid) / grid + 0.0
    return written if abs(written - exact) <= SUM_ERROR * (abs(value) + abs(exact)) else exact


@inlined
def value_at(lever: Lever, segment: Segment, old: float, position: float) -> float:
    """Return the raw value at a position."""
    # A smooth move is a short decimal only where a rule stops it, so it is tidied more warily.
    value = _moved_by(old, position * lever.size, DIGITS if lever.whole else DIGITS - 3)
    error = 0.0 if lever.whole else SUM_ERROR * abs(old)
    if not value > segment.raw_low + error:
        return segment.raw_low
    return value if value < segment.raw_high - error else segment.raw_high


@inlined
def make_move(problem: Problem, work: Workspace) -> float:
    """Change the person's values by the best move. Return its cost, without what followers were charged."""
    effort = work.best.effort
    for index in range(work.levers):
        choice, spot = work.choices[index], work.best.spots[index]
        if spot.position != 0 or spot.segment != choice.stay:
            lever, segment = problem.levers[choice.lever], work.segments[spot.segment]
            work.values[lever.column] = value_at(lever, segment, work.values[lever.column], spot.position)
            effort -= lever.follower * lever.curve * spot.position * spot.position
    return np.sqrt(max(effort, 0.0))
