"""Rules as arrays, judged on raw values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from upstep.response.jit import inlined, kernel
from upstep.response.records import CASE, FAR, Array, record
from upstep.response.scorecard import Slots
from upstep.spec.conditions import ROUNDING, Inequality
from upstep.spec.rules import ParsedRule

STRICT_GAP = 1e-7  # how far inside a strict inequality a move lands, in cost units

TERM = record(floats="factor", integers="column", flags="old")
SIDE = record(floats="bound scale", integers="first end", flags="strict")  # one inequality
RULE = record(integers="first required end")  # its cases: `unless` first, then `require`
# One of the search's rows. Whoever breaks the rule `excuse` already need only get no worse. With a `window`,
# the row is turned around: its left side must come within that of the bound.
LIMIT = record(floats="window", integers="rule excuse")


class Sides(NamedTuple):
    terms: Array
    sides: Array


class Rulebook:
    def __init__(self, slots: Slots, rules: Sequence[ParsedRule]) -> None:
        self.slots = slots
        self._columns = {name: column for column, name in enumerate(slots.spec.features)}
        cases = [case for rule in rules for case in rule.unless + rule.require]
        self._sides = self.sides([inequality for case in cases for inequality in case])
        self._cases = _spans([len(case) for case in cases])
        spans = _spans([len(rule.unless) + len(rule.require) for rule in rules])
        self._rules = np.array(
            [(first, first + len(rule.unless), end) for rule, (first, end) in zip(rules, spans, strict=True)],
            RULE,
        )
        named = ({self._columns[name] for name in rule.features} for rule in rules)
        self._stateful = [
            (place, column) for place, own in enumerate(named) for column in own.intersection(slots.tabled)
        ]

    def scale(self, inequality: Inequality) -> float:
        """Return how far one unit of cost can move the left side."""
        features = self.slots.spec.features
        sizes = [factor * (features[name].unit_change or 1.0) for name, factor in inequality.new.items()]
        return float(np.hypot.reduce(np.abs(sizes), initial=0.0)) or 1.0

    def sides(self, inequalities: Sequence[Inequality]) -> Sides:
        terms = [
            (factor, self._columns[name], factors is own.old)
            for own in inequalities
            for factors in (own.new, own.old)
            for name, factor in factors.items()
        ]
        spans = _spans([len(own.new) + len(own.old) for own in inequalities])
        sides = [
            (own.bound, self.scale(own), *span, own.strict)
            for own, span in zip(inequalities, spans, strict=True)
        ]
        return Sides(np.array(terms, TERM), np.array(sides, SIDE))

    def breaks(self, old: np.ndarray, new: np.ndarray | None = None, tolerance: float = 0.0) -> np.ndarray:
        """Flag each rule that each move breaks or worsens or, without `new`, that is broken already."""
        old = _plain(old)
        flags = self._applies(old)
        _breaks(
            self._sides,
            self._cases,
            self._rules,
            old,
            old if new is None else _plain(new),
            new is not None,
            float(tolerance),
            flags,
        )
        return flags

    def headroom(self, rows: Sides, limits: Array, values: np.ndarray) -> np.ndarray:
        """Return how far each person's left side of each row may rise: NaN where the rule is not theirs."""
        values, room = _plain(values), np.empty((len(values), len(limits)))
        _headroom(rows, limits, values, self._applies(values), self.breaks(values), room)
        return room

    def _applies(self, values: np.ndarray) -> np.ndarray:
        """A rule says nothing of a person for whom one of its features is missing or a special code."""
        applies = np.ones((len(values), len(self._rules)), bool)
        for rule, column in self._stateful:
            applies[:, rule] &= ~self.slots.in_state(column, values[:, column])
        return applies


def _spans(lengths: list[int]) -> Array:
    return np.array(
        [(end - length, end) for length, end in zip(lengths, np.cumsum(lengths), strict=True)], CASE
    )


def _plain(values: np.ndarray) -> np.ndarray:
    """Return the one kind of array that the kernels are compiled for."""
    return values if values.flags.carray else np.array(values, order="C")


@inlined
def _excess(table: Sides, place: int, old: Array, new: Array) -> tuple[float, float]:
    """Return how far a left side is above its bound, and the rounding error in that."""
    side = table.sides[place]
    total, size = -side.bound, abs(side.bound)
    for term in table.terms[side.first : side.end]:
        part = term.factor * (old[term.column] if term.old else new[term.column])
        total += part
        size += abs(part)
    return total, ROUNDING * size


@inlined
def _kept(
    table: Sides, cases: Array, rule: Array, old: Array, new: Array, tolerance: float, excused: bool
) -> bool:
    for case in range(rule.first, rule.end):
        met = True
        for place in range(cases[case].first, cases[case].end):
            excess, error = _excess(table, place, old, new)
            slack = error + tolerance * table.sides[place].scale
            within = excess < -error if table.sides[place].strict else excess <= slack
            if excused and case >= rule.required:
                within |= excess <= _excess(table, place, old, old)[0] + slack
            met &= within
        if met:
            return True
    return False


@kernel
def _breaks(
    table: Sides,
    cases: Array,
    rules: Array,
    old: Array,
    new: Array,
    moved: bool,
    tolerance: float,
    flags: Array,
) -> None:
    for person in range(len(old)):
        for place in range(len(rules)):
            if flags[person, place]:
                broken = not _kept(table, cases, rules[place], old[person], old[person], 0.0, False)
                if moved:
                    broken = not _kept(
                        table, cases, rules[place], old[person], new[person], tolerance, broken
                    )
                flags[person, place] = broken


@kernel
def _headroom(table: Sides, limits: Array, values: Array, applies: Array, broken: Array, room: Array) -> None:
    for person in range(len(values)):
        for place in range(len(limits)):
            limit, side = limits[place], table.sides[place]
            excess, error = _excess(table, place, values[person], values[person])
            holds = excess < -error if side.strict else excess <= error
            own = -excess / side.scale - STRICT_GAP * side.strict
            if holds or (limit.excuse >= 0 and broken[person, limit.excuse]):
                own = max(own, 0.0)
            elif side.strict:
                own = min(own, -STRICT_GAP)
            if limit.window >= 0:
                own = max(limit.window / side.scale - STRICT_GAP / 2, 0.0) - own
            if limit.excuse >= 0 and not applies[person, limit.excuse]:
                own = -FAR  # a rule that does not apply drags nobody along
            room[person, place] = np.nan if limit.rule >= 0 and not applies[person, limit.rule] else own
