"""What a move costs and whether the spec allows it, judged from old and new values alone."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from upstep.errors import SpecError
from upstep.people.knockouts import meets
from upstep.spec import Feature, Spec
from upstep.spec.conditions import ROUNDING, named_in
from upstep.spec.decimals import moved_by

if TYPE_CHECKING:
    from upstep.response.rulebook import Rulebook

DRAG_SLACK = 0.02  # of a smooth follower's move: what rounding it for print may add


class Referee:
    """Checks moves against a spec. It shares nothing with the `ActionSet`, so that it can confirm solvers."""

    def __init__(self, spec: Spec) -> None:
        self.spec, features = spec, list(spec.features.values())
        self._tabled = [(j, f) for j, f in enumerate(features) if f.categorical or f.missing]
        self.columns = {name: column for column, name in enumerate(self.spec.features)}
        self.rules = self.spec.move_rules()
        followers = {name for name, feature in self.spec.features.items() if feature.follows}
        self.dragging = [rule for rule in self.rules if rule.require and rule.features & followers]
        self._followers = [self.columns[name] for name in followers] if self.dragging else []
        movable = {name for name, feature in self.spec.features.items() if feature.movable}
        self._knockouts = [own for own in self.spec.knockouts() if named_in(own) & movable]
        for name, feature in self.spec.features.items():
            if feature.disclose_cost and feature.disclose_value is not None:
                self._check_disclosed(name, feature)
        self.guarded = {name for rule in self.rules for name in rule.features}  # by a rule or a knock-out
        self.units = np.array([feature.unit_change or 0.0 for feature in features])
        self.blocks = [([self.columns[n] for n in b.features], b.curvature()) for b in self.spec.cost_blocks]
        paid = [feature.actionable and not feature.categorical for feature in features]
        self._per_unit = np.divide(1, self.units, out=np.zeros(len(paid)), where=paid)
        self._limits = np.array([(*f.span, *f.greatest_change, f.step or 0) for f in features]).T
        self._switches = {
            j: f.switch_costs() for j, f in enumerate(features) if f.categorical and f.actionable
        }

    def _check_disclosed(self, name: str, feature: Feature) -> None:
        for condition in (own for own in self._knockouts if name in named_in(own)):
            if meets(condition, self.spec.features, {name: np.array([feature.disclosed])})[0]:
                raise SpecError(f"a [[refer]] rule knocks out the disclose_value of {name}. State another.")

    def effort(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        """Split each move's squared cost among the features."""
        units = (new - old) * self._per_unit
        if self._tabled:
            np.nan_to_num(units, copy=False)
        effort = units**2
        for columns, curvature in self.blocks:
            effort[:, columns] = units[:, columns] * (units[:, columns] @ curvature)
        for column, feature in self._tabled:
            before, after = old[:, column], new[:, column]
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

        return Rulebook(self.spec, self.rules)
