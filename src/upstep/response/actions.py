"""What people may do: the spec, compiled once into actions.

Every solver, training and the audit read these. Only the `Referee` reads the spec for itself, as their check.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from upstep.spec import Feature, Spec
from upstep.spec.decimals import moved_by, whole_steps
from upstep.spec.rules import ParsedRule

Kind = Literal["improve", "manipulate"]
Using = Literal["all", "improvable", "manipulable"]

KINDS: dict[str, tuple[Kind, ...]] = {
    "all": ("improve", "manipulate"),
    "improvable": ("improve",),
    "manipulable": ("manipulate",),
}


@dataclass(frozen=True)
class Limits:
    """Where a number may go. Someone outside `low` to `high` may stay there, but not go farther out."""

    unit: float  # the change that costs 1
    step: float  # 0 if any amount will do
    low: float
    high: float
    down: float  # the greatest change each way
    up: float


@dataclass(frozen=True, eq=False)
class Shift:
    """Raise or lower a number, at a cost in proportion to the change. A blank or a code cannot be shifted."""

    column: int
    kind: Kind
    feature: Feature
    limits: Limits

    def room(self, values: np.ndarray) -> np.ndarray:
        """Return how far each person may go, in raw units and whole steps, shaped (down or up, people)."""
        limits = self.limits
        lowest = np.maximum(np.minimum(limits.low, values), moved_by(values, -limits.down))
        highest = np.minimum(np.maximum(limits.high, values), moved_by(values, limits.up))
        room = np.array([values - lowest, highest - values])
        if limits.step:
            room = whole_steps(room, values, limits.step) * limits.step
        if self.feature.missing or self.feature.special:
            room[:, self.feature.in_state(values)] = 0
        return room

    def least_cost(self, values: np.ndarray) -> np.ndarray:
        """Return the cost of each person's smallest change, which is infinite if they have none."""
        return np.where(self.room(values).any(axis=0), self.limits.step / self.limits.unit, np.inf)


@dataclass(frozen=True, eq=False)
class Jump:
    """Take one of some values at a fixed cost: switch category, disclose a value or withhold one."""

    column: int
    kind: Kind
    feature: Feature
    verb: Literal["switch", "disclose", "withhold"]
    targets: np.ndarray  # as arrays hold them: a category's position, or NaN for a blank
    table: np.ndarray  # (origins, targets): the cost, or infinity where the jump is not allowed

    def costs(self, values: np.ndarray) -> np.ndarray:
        """Return each person's cost to each target, with shape (people, targets)."""
        return self.table[origins(self.feature, values)]

    def least_cost(self, values: np.ndarray) -> np.ndarray:
        """Return the cost of each person's smallest change, which is infinite if they have none."""
        return self.table.min(axis=1)[origins(self.feature, values)]


Action = Shift | Jump


def origins(feature: Feature, values: np.ndarray) -> np.ndarray:
    """Return each value's row in a jump's table: its category, or 0 for an amount and 1 for a code.

    A blank has the last row.
    """
    blank = np.isnan(values)
    if feature.categorical:
        return np.where(blank, len(feature.levels), values).astype(np.intp)
    return np.isin(values, feature.codes) + 2 * blank


class ActionSet:
    """All actions of a resolved spec, in spec order, and what joins them. A feature may have several."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.budget = spec.budget  # for whoever has none of their own
        self.columns = {name: column for column, name in enumerate(spec.features)}
        features = list(enumerate(spec.features.values()))
        self.actions = [action for column, feature in features for action in _actions(column, feature)]
        self.followers = {column: _limits(feature) for column, feature in features if feature.follows}
        # For each block of correlated costs: its columns, and H such that cost² = zᵀHz for z in units.
        self.blocks = [([self.columns[n] for n in b.features], b.curvature()) for b in spec.cost_blocks]

    @cached_property
    def rules(self) -> list[ParsedRule]:
        """What every move must keep: the spec's rules, and then the cases of its knock-outs."""
        return self.spec.move_rules()

    def of(self, using: str) -> list[Action]:
        return [action for action in self.actions if action.kind in KINDS[using]]

    def shifts(self, using: str) -> list[Shift]:
        return [action for action in self.of(using) if isinstance(action, Shift)]

    def jumps(self, using: str) -> list[Jump]:
        return [action for action in self.of(using) if isinstance(action, Jump)]

    def changeable(self, using: str) -> list[int]:
        """List the columns that people can change by choice, and so without followers."""
        return sorted({action.column for action in self.of(using)})

    def cost_matrix(self, using: str) -> np.ndarray:
        """Return the paper's S in raw units, with zeros for the features that these people cannot shift."""
        matrix, squared_units = np.eye(len(self.columns)), np.zeros(len(self.columns))
        for columns, curvature in self.blocks:
            matrix[np.ix_(columns, columns)] = np.linalg.inv(curvature)
        for shift in self.shifts(using):
            squared_units[shift.column] += shift.limits.unit**2
        return matrix * np.outer(np.sqrt(squared_units), np.sqrt(squared_units))


def _actions(column: int, feature: Feature) -> list[Action]:
    if not feature.actionable:
        return []
    kind: Kind = "improve" if feature.role == "improvable" else "manipulate"
    values = np.arange(len(feature.levels), dtype=float) if feature.categorical else np.zeros(1)
    size = len(values) + (1 if feature.categorical else 2)
    actions: list[Action] = []
    if feature.categorical:
        table = np.vstack([feature.switch_costs(), np.full(len(values), np.inf)])
        np.fill_diagonal(table, np.inf)
        actions.append(Jump(column, kind, feature, "switch", values, table))
    else:
        actions.append(Shift(column, kind, feature, _limits(feature)))
    if feature.disclose_cost:
        table = np.full((size, 1), np.inf)
        table[-1] = feature.disclose_cost
        actions.append(Jump(column, kind, feature, "disclose", np.array([feature.disclosed]), table))
    if feature.withhold_cost:
        table = np.full((size, 1), feature.withhold_cost)
        table[origins(feature, np.array([*feature.codes, np.nan]))] = np.inf
        actions.append(Jump(column, "manipulate", feature, "withhold", np.array([np.nan]), table))
    return actions


def _limits(feature: Feature) -> Limits:
    return Limits(feature.unit_change or 1.0, feature.step or 0.0, *feature.span, *feature.greatest_change)
