"""Smooth stand-ins for reach, as functions of the parameters θ."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from upstep.response.actions import ActionSet
from upstep.response.moves import BUDGET_TOLERANCE
from upstep.response.referee import Referee
from upstep.spec.decimals import whole_steps
from upstep.threads import check_interrupt
from upstep.training.design import Block, Design

# Reach (one value, or one a person), and a function from d(loss)/d(reach) to d(loss)/dθ.
Reach = tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]

SMOOTHING = 0.02  # slopes below this, in score per unit of cost, are on the rounded part of the kink
FORBIDDEN, FARTHEST = np.float32(1e30), 1e3


class SmoothReach(Protocol):
    def __call__(self, theta: np.ndarray, using: str, budget: float) -> Reach: ...


def cost_metric(design: Design, referee: Referee, using: str) -> np.ndarray:
    """Return the paper's S in the design's coordinates."""
    blocks = [block for block in design.blocks if block.deviation]
    columns, places = [block.column for block in blocks], [block.span.start for block in blocks]
    deviations = np.array([block.deviation for block in blocks])
    metric = np.zeros((design.size, design.size))
    own = ActionSet(referee.spec).cost_matrix(using)[np.ix_(columns, columns)] / np.outer(
        deviations, deviations
    )
    metric[np.ix_(places, places)] = own.astype(np.float32)
    return metric


class NormReach:
    """Theorem 1: `budget · sqrt(θᵀSθ)`, the same for everyone."""

    def __init__(self, design: Design, referee: Referee) -> None:
        self.metrics = {using: cost_metric(design, referee, using) for using in ("all", "improvable")}

    def __call__(self, theta: np.ndarray, using: str, budget: float) -> Reach:
        check_interrupt()
        direction = self.metrics[using] @ theta
        norm = np.sqrt(theta @ direction + SMOOTHING**2)
        reach = np.array(budget * (norm - SMOOTHING), np.float32)
        return reach, lambda pull: float(pull.sum()) * budget / norm * direction


@dataclass(frozen=True)
class _Menu:
    """A feature's jumps: to another bin or category, or into or out of being missing."""

    span: slice
    codes: np.ndarray  # (options, coordinates)
    fees: np.ndarray  # (options, people): cost², or FORBIDDEN


class RelaxedReach:
    """Feasible reach with steps taken in part, and without rules or correlations."""

    def __init__(self, design: Design, referee: Referee, values: np.ndarray, matrix: np.ndarray) -> None:
        self.matrix, self.size = matrix, design.size
        features = design.slots.features
        levers = [block for block in design.blocks if block.deviation and features[block.column].actionable]
        levers.sort(key=lambda block: features[block.column].role)  # improvable ones first
        self.improvable = sum(features[block.column].role == "improvable" for block in levers)
        self.places = [block.span.start for block in levers]
        units = referee.units[[block.column for block in levers]]
        self.ratios = (units / [block.deviation for block in levers]).astype(np.float32)
        self.steps = (np.array([features[block.column].step for block in levers]) / units).astype(np.float32)
        self.rooms = np.empty((2, len(levers), len(values)), np.float32)
        for place, block in enumerate(levers):
            own = np.ascontiguousarray(values[:, block.column])
            self.rooms[:, place] = np.minimum(_rooms(referee, block.column, own) / units[place], FARTHEST)
        self.menus = {
            using: [menu for block in design.blocks if (menu := _menu(design, referee, block, values, using))]
            for using in ("all", "improvable")
        }
        self._fees: dict[tuple[str, float], np.ndarray] = {}

    def __call__(self, theta: np.ndarray, using: str, budget: float) -> Reach:
        from upstep.training.waterfill import LANES, water_fill  # Numba is slow to import

        check_interrupt()
        count, people = self.improvable if using == "improvable" else len(self.places), self.matrix.shape[1]
        places, ratios, steps = self.places[:count], self.ratios[:count], self.steps[:count]
        menus, single = self.menus[using], theta.astype(np.float32)
        most = min(budget * (1 + 1e-6), FARTHEST)
        caps = np.where(steps > 0, np.floor(most / np.maximum(steps, 1e-9)) * steps, most).astype(np.float32)
        fees, ends = self._affordable(using, budget), np.cumsum([0, *(len(menu.codes) for menu in menus)])
        gains, shares = np.empty_like(fees), np.empty_like(fees)
        for menu, first, end in zip(menus, ends, ends[1:], strict=False):
            own = single[menu.span]
            np.subtract((menu.codes @ own)[:, None], own @ self.matrix[menu.span], out=gains[first:end])
        moves, reach = np.empty((count, people), np.float32), np.empty(people, np.float32)
        top_price = min(budget, 20) / SMOOTHING + 1e-6
        work = np.empty((10, LANES), np.float32)
        water_fill(
            single[places] * ratios,
            caps,
            self.rooms,
            gains,
            fees,
            ends,
            budget**2,
            top_price,
            work,
            moves,
            shares,
            reach,
        )

        def pull_back(pull: np.ndarray) -> np.ndarray:
            gradient = np.zeros(self.size)
            gradient[places] = moves @ pull * ratios
            for menu, first, end in zip(menus, ends, ends[1:], strict=False):
                taken = shares[first:end]
                left_behind = self.matrix[menu.span] @ (pull * taken.sum(axis=0))
                gradient[menu.span] += taken @ pull @ menu.codes - left_behind
            return gradient

        return reach, pull_back

    def _affordable(self, using: str, budget: float) -> np.ndarray:
        if (using, budget) not in self._fees:
            fees = np.vstack(
                [np.empty((0, self.matrix.shape[1]), np.float32), *(m.fees for m in self.menus[using])]
            )
            self._fees[using, budget] = np.where(
                fees <= budget**2 * (1 + 100 * BUDGET_TOLERANCE), fees, FORBIDDEN
            )
        return self._fees[using, budget]


def _rooms(referee: Referee, column: int, values: np.ndarray) -> np.ndarray:
    """Return how far each person may go down and up, in raw units."""
    low, high = referee.bounds(values, column)
    rooms = np.array([values - low, high - values])
    if step := referee.slots.features[column].step:
        rooms = whole_steps(rooms, values, step) * step
    if column in referee.slots.tabled:
        rooms[:, referee.slots.in_state(column, values)] = 0
    return rooms


def _menu(design: Design, referee: Referee, block: Block, table: np.ndarray, using: str) -> _Menu | None:
    feature, values = design.slots.features[block.column], table[:, block.column]
    moves = using in ("all", feature.role)
    if block.column not in design.slots.tabled or not feature.actionable:
        return None
    ordinary = ~design.slots.in_state(block.column, values)
    options: list[tuple[float, np.ndarray]] = []  # a value to move to, and each person's cost for that
    if moves and feature.categorical:
        costs = feature.switch_costs()[np.nan_to_num(values).astype(int)]
        options += [(level, np.where(ordinary, own, np.inf)) for level, own in enumerate(costs.T)]
    elif moves and not feature.linear:
        down, up = _rooms(referee, block.column, values)
        for low, high in zip([-np.inf, *feature.edges], [*feature.edges, np.inf], strict=True):
            fall, rise = np.maximum(values - high, 0), np.maximum(np.nextafter(low, np.inf) - values, 0)
            if step := feature.step:  # the last step may land on the upper edge, but must pass the lower
                fall = -whole_steps(-fall, values, step) * step
                rise = (whole_steps(rise, values, step) + (rise > 0)) * step
            allowed = ordinary & (fall <= down) & (rise <= up)
            inside = high if high not in feature.special else float(np.nextafter(high, -np.inf))
            options.append((inside, np.where(allowed, (fall + rise) / referee.units[block.column], np.inf)))
    if moves and feature.disclose_cost:
        value = feature.position(feature.disclose_value) if feature.categorical else feature.disclose_value
        options.append((value, np.where(np.isnan(values), feature.disclose_cost, np.inf)))  # type: ignore[arg-type]
    if feature.withhold_cost and using == "all":
        options.append((np.nan, np.where(ordinary, feature.withhold_cost, np.inf)))
    if not options:
        return None
    targets, costs = (np.array(part, float) for part in zip(*options, strict=True))
    return _Menu(
        block.span, design.encode(block, targets), np.minimum(costs**2, FORBIDDEN).astype(np.float32)
    )
