"""Rules as arrays, judged on raw values."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from upstep.models.scorecard import Slots
from upstep.response.jit import Array, inlined, kernel
from upstep.response.search.records import CASE, FAR, STRICT_GAP, record
from upstep.spec.conditions import ROUNDING
from upstep.spec.rules import Membership, ParsedRule, Test

TERM = record(floats="factor", integers="column", flags="old")
# One test. A membership has one term, and its span of the sorted values; `blank` says that it lists a blank.
SIDE = record(
    floats="bound scale", integers="first end first_value end_value", flags="strict listed inside blank"
)
RULE = record(integers="first required end")  # its cases: `unless` first, then `require`
# One of the search's rows. Whoever breaks the rule `excuse` already need only get no worse. With a `window`,
# the row is turned around: its left side must come within that of the bound. It is `whole` if all its
# levers are.
LIMIT = record(floats="window", integers="rule excuse", flags="whole")


class Sides(NamedTuple):
    terms: Array
    sides: Array
    values: Array


class Rulebook:
    def __init__(self, slots: Slots, rules: Sequence[ParsedRule]) -> None:
        self.slots = slots
        self._columns = {name: column for column, name in enumerate(slots.spec.features)}
        cases = [case for rule in rules for case in rule.unless + rule.require]
        units = {name: f.unit_change or 1.0 for name, f in slots.spec.features.items() if f.actionable}
        self._sides = self.sides([test for case in cases for test in case], units)
        self._cases = _spans([len(case) for case in cases])
        spans = _spans([len(rule.unless) + len(rule.require) for rule in rules])
        self._rules = np.array(
            [(first, first + len(rule.unless), end) for rule, (first, end) in zip(rules, spans, strict=True)],
            RULE,
        )
        named = ({self._columns[name] for name in rule.amounts} for rule in rules)
        self._stateful = [
            (place, column) for place, own in enumerate(named) for column in own.intersection(slots.tabled)
        ]

    def sides(self, tests: Sequence[Test], units: Mapping[str, float]) -> Sides:
        """Tabulate tests. `units` holds the change that counts as one unit of cost, for all that can move."""
        terms: list[tuple[float, int, bool]] = []
        values: list[float] = []
        sides = []
        for test in tests:
            first, first_value = len(terms), len(values)
            for factors, old in ((test.new, False), (test.old, True)):
                terms += [(factor, self._columns[name], old) for name, factor in factors.items()]
            if isinstance(test, Membership):
                values += sorted(value for value in test.values if value is not None)
                bound, flags = 0.0, (False, True, test.inside, None in test.values)
            else:
                bound, flags = test.bound, (test.strict, False, False, False)
            sides.append((bound, scale(test, units), first, len(terms), first_value, len(values), *flags))
        return Sides(np.array(terms, TERM), np.array(sides, SIDE), np.array(values, float))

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
        applies = np.ones((len(values), len(self._rules)), bool)
        for rule, column in self._stateful:
            applies[:, rule] &= ~self.slots.in_state(column, values[:, column])
        return applies


def scale(test: Test, units: Mapping[str, float]) -> float:
    """Return how far one unit of cost can move a test's left side."""
    return math.hypot(*(factor * units.get(name, 0.0) for name, factor in test.new.items()))


def _spans(lengths: list[int]) -> Array:
    return np.array(
        [(end - length, end) for length, end in zip(lengths, np.cumsum(lengths), strict=True)], CASE
    )


def _plain(values: np.ndarray) -> np.ndarray:
    """Return the one kind of array that the kernels are compiled for."""
    return values if values.flags.carray else np.array(values, order="C")


@inlined
def _excess(table: Sides, place: int, old: Array, new: Array) -> tuple[float, float]:
    """Return how far a left side is above its bound, and the rounding error in that.

    A membership that fails is above by 1.
    """
    side = table.sides[place]
    total, size = -side.bound, abs(side.bound)
    for term in table.terms[side.first : side.end]:
        value = old[term.column] if term.old else new[term.column]
        if side.listed:
            return 0.0 if _is_listed(table, side, value) == side.inside else 1.0, 0.0
        if value == value:  # a blank is never judged, but it must not spread to the rows of other rules
            total += term.factor * value
            size += abs(term.factor * value)
    return total, ROUNDING * size


@inlined
def _is_listed(table: Sides, side: Array, value: float) -> bool:
    if value != value:
        return side.blank
    low, high = int(side.first_value), int(side.end_value)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if table.values[middle] < value else (low, middle)
    return low < side.end_value and table.values[low] == value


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
            limit = limits[place]
            if limit.rule >= 0 and not applies[person, limit.rule]:
                room[person, place] = np.nan
            elif limit.excuse >= 0 and not applies[person, limit.excuse]:
                room[person, place] = -FAR  # a rule that does not apply drags nobody along
            else:
                excused = limit.excuse >= 0 and broken[person, limit.excuse]
                room[person, place] = _room(table, place, limit, values[person], excused)


@inlined
def _room(table: Sides, place: int, limit: Array, values: Array, excused: bool) -> float:
    """Return one row's headroom in cost units. That of a list is 0 where the new level decides."""
    side = table.sides[place]
    excess, error = _excess(table, place, values, values)
    holds = excess < -error if side.strict else excess <= error
    if side.scale == 0 or (side.listed and np.isnan(values[table.terms[side.first].column])):
        return FAR if holds or excused else -FAR
    if side.listed:
        return FAR if excused and not holds else 0.0
    # A step that lands on the bound must not be lost to rounding, nor pass for one within a strict bound.
    spare = -max(STRICT_GAP * side.scale, 2 * error) if side.strict else limit.whole * error / 2
    room = (spare - excess) / side.scale
    if holds or excused:
        room = max(room, 0.0)
    if limit.window >= 0:  # a follower stops less than one step beyond where it must
        window = limit.window / side.scale
        return window - min(STRICT_GAP / 2, window / 1000) - room
    return room
