"""Reach within each feature's limits, with steps and jumps taken in part, and no rules or correlations."""

from typing import NamedTuple

import numpy as np

from upstep.models.design import Block, Design
from upstep.response.actions import KINDS, Action, ActionSet, Jump, Shift
from upstep.response.moves import Budget
from upstep.response.relaxed.reach import Reach
from upstep.response.relaxed.waterfill import FARTHEST, FORBIDDEN, LANES, SCRATCH_ROWS, water_fill
from upstep.spec.decimals import whole_steps


class _Choice(NamedTuple):
    """A feature's options, of which a person takes one: another bin or category, a blank or a disclosure."""

    span: slice  # of the feature's coordinates
    options: slice  # among those of all features
    codes: np.ndarray  # (options, coordinates): where each option leads


class SeparableReach:
    """A shift along a slope gains in proportion to its length. Every other move is an option."""

    passes = 10

    def __init__(self, design: Design, actions: ActionSet, values: np.ndarray, matrix: np.ndarray) -> None:
        self._design, self._actions, self._values, self._matrix = design, actions, values, matrix
        blocks = {block.column: block for block in design.blocks}
        shifts = [shift for shift in actions.shifts("all") if blocks[shift.column].deviation]
        # Those of one kind lie together, in an order that does not depend on the order of columns.
        shifts.sort(key=lambda shift: (shift.kind, blocks[shift.column].span.start))
        self._kinds = [shift.kind for shift in shifts]
        self._places = np.array([blocks[shift.column].span.start for shift in shifts], np.intp)
        self._units = np.array([s.limits.unit / blocks[s.column].deviation for s in shifts], np.float32)
        self._steps = np.array([shift.limits.step / shift.limits.unit for shift in shifts], np.float32)
        self._rooms = np.empty((len(shifts), 2, len(values)), np.float32)
        for room, shift in zip(self._rooms, shifts, strict=True):
            own = np.ascontiguousarray(values[:, shift.column])
            room[:] = np.minimum(_room_on_slope(shift, own) / shift.limits.unit, FARTHEST)
        self._choices: dict[str, tuple[list[_Choice], np.ndarray]] = {}

    def __call__(self, theta: np.ndarray, using: str, budget: Budget) -> Reach:
        used = [place for place, kind in enumerate(self._kinds) if kind in KINDS[using]]
        shifts = slice(used[0], used[-1] + 1) if used else slice(0)
        places, units, people = self._places[shifts], self._units[shifts], len(self._values)
        choices, squared_costs = self._choices_of(using)
        theta = theta.astype(np.float32)
        gains, shares = np.empty_like(squared_costs), np.empty_like(squared_costs)
        for span, options, codes in choices:
            np.subtract((codes @ theta[span])[:, None], theta[span] @ self._matrix[span], out=gains[options])
        moves, reach = np.empty((len(places), people), np.float32), np.empty(people, np.float32)
        water_fill(
            theta[places] * units,
            self._steps[shifts],
            self._rooms[shifts],
            gains,
            squared_costs,
            np.array([0, *(choice.options.stop for choice in choices)]),
            np.full(people, budget, np.float32),
            np.empty((SCRATCH_ROWS + len(places), LANES), np.float32),
            moves,
            shares,
            reach,
        )

        def pull_back(derivative: np.ndarray) -> np.ndarray:
            """The best move stays best under a small change of θ, so the gradient is the move itself."""
            gradient = np.zeros(len(theta))
            np.add.at(gradient, places, moves @ derivative * units)
            for span, options, codes in choices:
                left_behind = self._matrix[span] @ (derivative * shares[options].sum(axis=0))
                gradient[span] += shares[options] @ derivative @ codes - left_behind
            return gradient

        return Reach(reach, pull_back)

    def _choices_of(self, using: str) -> tuple[list[_Choice], np.ndarray]:
        """Return the choices, and the squared cost of all their options with shape (options, people)."""
        if using not in self._choices:
            choices, costs, actions = (
                [],
                [np.empty((0, len(self._values)), np.float32)],
                self._actions.of(using),
            )
            for block in self._design.blocks:
                own = [a for a in actions if a.column == block.column and not _is_along_slope(a)]
                if own:
                    targets, cost = self._options(block, own)
                    first = sum(map(len, costs))
                    options = slice(first, first + len(targets))
                    choices.append(_Choice(block.span, options, self._design.encode(block, targets)))
                    costs.append(np.minimum(cost**2, FORBIDDEN).astype(np.float32))
            self._choices[using] = choices, np.vstack(costs)
        return self._choices[using]

    def _options(self, block: Block, actions: list[Action]) -> tuple[np.ndarray, np.ndarray]:
        targets, costs = zip(
            *(_targets(action, self._values[:, block.column]) for action in actions), strict=True
        )
        return np.concatenate(targets), np.vstack(costs)


def _room_on_slope(shift: Shift, values: np.ndarray) -> np.ndarray:
    """Return the part of each person's room that lies within the cap.

    Whoever is past it by less than a cost unit counts as at it. Those who are farther out gain nothing.
    """
    room = shift.room(values)
    if not shift.feature.cap:
        return room
    (low, high), start = shift.feature.cap, shift.feature.within_cap(values)
    flat = np.abs(values - start)
    on_slope = np.fmin(room - flat, [start - low, high - start])
    return np.where(flat < shift.limits.unit, np.maximum(on_slope, 0), 0)


def _is_along_slope(action: Action) -> bool:
    return not isinstance(action, Jump) and action.feature.linear


def _targets(action: Action, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a value for each place that an action leads to, and the costs with shape (targets, people)."""
    if isinstance(action, Jump):
        return action.targets, action.costs(values).T
    feature, step, (down, up) = action.feature, action.limits.step, action.room(values)
    lows, highs = np.array([-np.inf, *feature.edges]), np.array([*feature.edges, np.inf])
    fall = np.maximum(values - highs[:, None], 0)
    rise = np.maximum(np.nextafter(lows, np.inf)[:, None] - values, 0)
    if step:  # the last step may land on a bin's upper edge, but must pass its lower one
        fall = -whole_steps(-fall, values, step) * step
        rise = (whole_steps(rise, values, step) + (rise > 0)) * step
    allowed = (fall <= down) & (rise <= up) & (fall + rise > 0)
    inside = np.where(np.isin(highs, feature.codes), np.nextafter(highs, -np.inf), highs)
    return inside, np.where(allowed, (fall + rise) / action.limits.unit, np.inf)
