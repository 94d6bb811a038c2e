"""What a move costs and whether the spec allows it, judged from old and new values alone."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from upstep.errors import SpecError
from upstep.models.scorecard import Slots
from upstep.people.knockouts import meets
from upstep.response.records import DIGITS, LAST_POWER, SUM_ERROR, WHOLE_TOLERANCE
from upstep.spec import Feature, Role
from upstep.spec.conditions import ROUNDING, named_in
from upstep.spec.rules import knockout_rules

if TYPE_CHECKING:
    from upstep.response.rulebook import Rulebook

ROLES: dict[str, tuple[Role, ...]] = {
    "all": ("improvable", "manipulable"),
    "improvable": ("improvable",),
    "manipulable": ("manipulable",),
}
BUDGET_TOLERANCE = 1e-8  # a cost this little over the budget, relatively, is a tie, and ties move
DRAG_SLACK = 0.02  # of a smooth follower's move: what rounding it for print may add
POWERS_OF_TEN = np.array([float(f"1e{power}") for power in range(309)])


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
    cutoffs: tuple[float, ...] = ()  # budgets that a cost exceeds only if the very cheapest move's does
    time_limit: float = 10.0  # seconds for one person, in the general solver

    @property
    def restricts(self) -> bool:
        return self.max_changes is not None or self.frozen is not None or self.earlier is not None

    def of(self, rows: slice | np.ndarray) -> "Request":
        """Return the request for some of its people."""
        if self.frozen is None and self.earlier is None:
            return self
        frozen, earlier = (None if own is None else own[rows] for own in (self.frozen, self.earlier))
        return replace(self, frozen=frozen, earlier=earlier)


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
    if feature.other is not None:  # the pool of rare categories is not something that one can become
        costs[:, feature.position(feature.other)] = np.inf
    np.fill_diagonal(costs, 0)
    return costs


def allowed_change(feature: Feature) -> tuple[float, float]:
    """Return how far a feature may fall, and how far it may rise."""
    most = np.inf if feature.max_change is None else feature.max_change
    return (0 if feature.direction == "up" else most), (0 if feature.direction == "down" else most)


def allowed_range(feature: Feature) -> tuple[float, float]:
    """Return the least and the greatest value at which a move may end."""
    least, most = feature.valid or (-np.inf, np.inf)
    return (
        least if feature.min is None else max(feature.min, least),
        most if feature.max is None else min(feature.max, most),
    )


def moved_by(values: np.ndarray, change: np.ndarray) -> np.ndarray:
    """Return sums as a person would write them, as the search does: 0.3, not 0.30000000000000004."""
    exact = values + change
    if not (np.isfinite(change) & (change != 0)).any():
        return exact
    with np.errstate(divide="ignore", invalid="ignore"):
        digits = DIGITS - 1 - np.floor(np.log10(np.maximum(np.abs(values), np.abs(exact))))
        grid = np.minimum(
            POWERS_OF_TEN.take(np.nan_to_num(digits, posinf=0, neginf=0).astype(int), mode="clip"), LAST_POWER
        )
        written = np.rint(exact * grid) / grid + 0.0
        close = np.abs(written - exact) <= SUM_ERROR * (np.abs(values) + np.abs(exact))
    return np.where(close & (change != 0), written, exact)


def whole_steps(distance: np.ndarray, values: np.ndarray, step: float) -> np.ndarray:
    """Count the steps that fit in a distance from some values, forgiving rounding as the search does."""
    return np.floor((distance + SUM_ERROR * (np.abs(values) + np.abs(distance))) / step + WHOLE_TOLERANCE)


class Referee:
    """Checks moves against a spec. It confirms the search's results from the raw values."""

    def __init__(self, slots: Slots) -> None:
        self.slots = slots
        self.spec = slots.spec
        self.columns = {name: column for column, name in enumerate(self.spec.features)}
        self.rules = self.spec.parsed_rules()  # the spec's own, and then the cases of its knock-outs
        for knockout in self.spec.refer:
            self.rules += knockout_rules(knockout.when, self.spec.features)
        followers = {name for name, feature in self.spec.features.items() if feature.follows}
        self.dragging = [rule for rule in self.rules if rule.require and rule.features & followers]
        self._followers = [self.columns[name] for name in followers] if self.dragging else []
        movable = {name for name, feature in self.spec.features.items() if feature.movable}
        self._knockouts = [own for own in self.spec.knockouts() if named_in(own) & movable]
        for name, feature in self.spec.features.items():
            if feature.disclose_cost and feature.disclose_value is not None:
                self._check_disclosed(name, feature)
        self.guarded = {name for rule in self.rules for name in rule.features}  # by a rule or a knock-out
        self.units = np.array([feature.unit_change or 0.0 for feature in slots.features])
        self.blocks = [([self.columns[n] for n in b.features], b.curvature()) for b in self.spec.cost_blocks]
        paid = [feature.actionable and not feature.categorical for feature in slots.features]
        self._per_unit = np.divide(1, self.units, out=np.zeros(len(paid)), where=paid)
        self._limits = np.array(
            [(*allowed_range(f), *allowed_change(f), f.step or 0) for f in slots.features]
        ).T
        self._switches = {
            j: switch_costs(f) for j, f in enumerate(slots.features) if f.categorical and f.actionable
        }

    def _check_disclosed(self, name: str, feature: Feature) -> None:
        value = feature.position(feature.disclose_value) if feature.categorical else feature.disclose_value
        for condition in (own for own in self._knockouts if name in named_in(own)):
            if meets(condition, self.spec.features, {name: np.array([value], float)})[0]:
                raise SpecError(f"a [[refer]] rule knocks out the disclose_value of {name}. State another.")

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
        return np.maximum(np.minimum(low, old), moved_by(old, -down)), np.minimum(
            np.maximum(high, old), moved_by(old, up)
        )

    def breaks_limits(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        """Flag the moves that break a bound, direction, step or greatest change."""
        low, high = self.bounds(old)
        steps, slack = self._limits[4], ROUNDING * (np.abs(old) + np.abs(new))
        with np.errstate(invalid="ignore", divide="ignore"):
            off_step = np.abs(new - old - np.rint((new - old) / steps) * steps) > slack
        return ((new < low - slack) | (new > high + slack) | off_step).any(axis=1)

    def breaks_rules(self, old: np.ndarray, new: np.ndarray, tolerance: float = 0.0) -> np.ndarray:
        """Flag the moves that break a rule, worsen a broken one or end in a knock-out.

        The tolerance is in cost units. Knock-outs have none: they are judged as a decision judges them.
        """
        flags = np.zeros(len(old), bool)
        if self.spec.rules:
            flags = np.logical_or.reduce(self.rulebook.breaks(old, new, tolerance), axis=1)
        return flags | self.knocked_out(new) if self._knockouts else flags

    def overdrags(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        """Flag the moves in which a follower could stop short and still keep the rules."""
        flags = np.zeros(len(old), bool)
        for column in self._followers:
            change, shorter = np.nan_to_num(new[:, column] - old[:, column]), new.copy()
            step = self._limits[4, column]
            shorter[:, column] -= step * np.sign(change) if step else DRAG_SLACK * change
            flags |= (change != 0) & ~self.rulebook.breaks(old, shorter)[:, : len(self.spec.rules)].any(
                axis=1
            )
        return flags

    def knocked_out(self, values: np.ndarray) -> np.ndarray:
        """Flag the rows that meet a knock-out on a feature that can move."""
        flags, columns = np.zeros(len(values), bool), dict(zip(self.columns, values.T, strict=True))
        for condition in self._knockouts if len(values) else ():
            flags |= meets(condition, self.spec.features, columns)
        return flags

    def broken(self, values: np.ndarray) -> np.ndarray:
        """Flag, for each row and each of the spec's rules, that it is broken as the row stands."""
        count = len(self.spec.rules)
        return self.rulebook.breaks(values)[:, :count] if count else np.zeros((len(values), 0), bool)

    @cached_property
    def rulebook(self) -> "Rulebook":
        from upstep.response.rulebook import Rulebook  # Numba is slow to import

        return Rulebook(self.slots, self.rules)
