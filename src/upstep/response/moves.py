"""What a move costs and whether the spec allows it, judged from old and new values alone."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from upstep.response.scorecard import Slots
from upstep.spec import Feature, Role
from upstep.spec.conditions import ROUNDING

if TYPE_CHECKING:
    from upstep.response.rulebook import Rulebook

ROLES: dict[str, tuple[Role, ...]] = {
    "all": ("improvable", "manipulable"),
    "improvable": ("improvable",),
    "manipulable": ("manipulable",),
}
BUDGET_TOLERANCE = 1e-8  # a cost this little over the budget, relatively, is a tie, and ties move


class Moves(NamedTuple):
    """Each person's cheapest way to approval."""

    values: np.ndarray  # after the move; unchanged where there is none
    cost: np.ndarray  # infinite where no move was found
    proved: np.ndarray  # False where a limit was hit, so that a (cheaper) move may exist


@dataclass(frozen=True)
class Request:
    """What a search for cheapest moves must respect, beyond the spec."""

    budget: float = np.inf
    margin: float = 0.0  # the score to reach
    max_changes: int | None = None
    frozen: np.ndarray | None = None  # (people, features): what each person cannot change
    earlier: np.ndarray | None = None  # (people, plans, features): sets that a plan may not contain
    gap: float = 0.0  # a result within this share of the best will do
    time_limit: float = 10.0  # seconds for one person, in the general solver

    @property
    def restricts(self) -> bool:
        return self.max_changes is not None or self.frozen is not None or self.earlier is not None


def changed(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    return (old != new) & ((old == old) | (new == new))


def affordable(cost: np.ndarray, budget: float) -> np.ndarray:
    return np.isfinite(cost) & (cost <= budget * (1 + BUDGET_TOLERANCE))


def switch_costs(feature: Feature) -> np.ndarray:
    """Return the cost from each level to each other: infinite where the spec forbids the switch."""
    count = len(feature.levels)
    steps = np.arange(count) - np.arange(count)[:, None]
    costs = np.full((count, count), np.inf)
    if isinstance(feature.switch_cost, dict):
        for source, targets in feature.switch_cost.items():
            for target, cost in targets.items():
                costs[feature.position(source), feature.position(target)] = cost
    elif feature.switch_cost:
        costs[:] = feature.switch_cost * (np.abs(steps) if feature.ordered else 1)
    down, up = allowed_change(feature)
    costs[(steps < -down) | (steps > up)] = np.inf
    states = [feature.position(code) for code in feature.special]
    costs[states, :] = costs[:, states] = np.inf
    np.fill_diagonal(costs, 0)
    return costs


def allowed_change(feature: Feature) -> tuple[float, float]:
    """Return how far a feature may fall, and how far it may rise."""
    most = np.inf if feature.max_change is None else feature.max_change
    return (0 if feature.direction == "up" else most), (0 if feature.direction == "down" else most)


class Referee:
    """Checks moves against a spec. It confirms the search's results from the raw values."""

    def __init__(self, slots: Slots) -> None:
        self.slots = slots
        self.spec = slots.spec
        self.columns = {name: column for column, name in enumerate(self.spec.features)}
        self.rules = self.spec.parsed_rules()
        self.units = np.array([feature.unit_change or 0.0 for feature in slots.features])
        self.blocks = [([self.columns[n] for n in b.features], b.curvature()) for b in self.spec.cost_blocks]
        paid = [feature.actionable and not feature.categorical for feature in slots.features]
        self._per_unit = np.divide(1, self.units, out=np.zeros(len(paid)), where=paid)
        self._limits = np.array(
            [
                (
                    -np.inf if f.min is None else f.min,
                    np.inf if f.max is None else f.max,
                    *allowed_change(f),
                    f.step or 0,
                )
                for f in slots.features
            ]
        ).T
        self._switches = {
            j: switch_costs(f) for j, f in enumerate(slots.features) if f.categorical and f.actionable
        }

    def effort(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        """Split each move's squared cost among the features."""
        units = (new - old) * self._per_unit
        if self.slots.tabled:
            np.nan_to_num(units, copy=False)
        effort = units**2
        for columns, curvature in self.blocks:
            effort[:, columns] = units[:, columns] * (units[:, columns] @ curvature)
        for column in self.slots.tabled:
            feature, before, after = self.slots.features[column], old[:, column], new[:, column]
            if column in self._switches:
                known = ~np.isnan(before + after)
                effort[known, column] = (
                    self._switches[column][before[known].astype(int), after[known].astype(int)] ** 2
                )
            effort[np.isnan(before) & ~np.isnan(after), column] = (feature.disclose_cost or np.inf) ** 2
            effort[np.isnan(after) & ~np.isnan(before), column] = (feature.withhold_cost or np.inf) ** 2
        return effort

    def cost(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        return np.sqrt(self.effort(old, new).sum(axis=1))

    def bounds(self, old: np.ndarray, columns: Any = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """Return the lowest and highest values that each person may move to, in these columns."""
        low, high, down, up = (limits[columns] for limits in self._limits[:4])
        return np.maximum(np.minimum(low, old), old - down), np.minimum(np.maximum(high, old), old + up)

    def breaks_limits(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        """Flag the moves that break a bound, direction, step or greatest change."""
        low, high = self.bounds(old)
        steps, slack = self._limits[4], ROUNDING * (np.abs(old) + np.abs(new))
        with np.errstate(invalid="ignore", divide="ignore"):
            off_step = np.abs(new - old - np.rint((new - old) / steps) * steps) > slack
        return ((new < low - slack) | (new > high + slack) | off_step).any(axis=1)

    def breaks_rules(self, old: np.ndarray, new: np.ndarray, tolerance: float = 0.0) -> np.ndarray:
        """Flag the moves that break a rule or worsen a broken one. The tolerance is in cost units."""
        if not self.rules:
            return np.zeros(len(old), bool)
        return np.logical_or.reduce(self.rulebook.breaks(old, new, tolerance), axis=1)

    def broken(self, values: np.ndarray) -> np.ndarray:
        """Flag, for each row and rule, that it is broken as the row stands."""
        return self.rulebook.breaks(values) if self.rules else np.zeros((len(values), 0), bool)

    @cached_property
    def rulebook(self) -> "Rulebook":
        from upstep.response.rulebook import Rulebook  # Numba is slow to import

        return Rulebook(self.slots, self.rules)
