"""Rules as records, judged on raw values."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from upstep.response.jit import helper, inlined, kernel
from upstep.response.memory import Memory, Record, Vector, row_of
from upstep.response.tolerances import FAR, STRICT_GAP
from upstep.spec import Spec
from upstep.spec.conditions import ROUNDING
from upstep.spec.rules import Membership, ParsedRule, Test


class Factor(Record):
    factor: float
    column: int
    old: bool


class Side(Record):
    """One test. A membership is `listed`: it has one factor, and a range of the sorted values."""

    bound: float
    scale: float
    first: int
    end: int
    first_value: int
    end_value: int
    strict: bool
    listed: bool
    inside: bool
    blank: bool  # it lists a blank


class Span(Record):
    """A case's sides, or a rule's cases: those of `unless` and then, from `required` on, of `require`."""

    first: int
    required: int
    end: int


class Limit(Record):
    """One of the search's rows."""

    window: float  # if at least 0, the row is turned around: its left side must come within this of the bound
    rule: int
    excuse: int  # whoever breaks this rule already need only get no worse
    whole: bool  # all its levers are


class Tests(Record):
    factors: Vector[Factor]
    sides: Vector[Side]
    values: Vector[float]
    cases: Vector[Span]  # these two in a rulebook, and the last in a table of rows
    rules: Vector[Span]
    limits: Vector[Limit]


class RowTable:
    """The search's rows: a test and the fields of a `Limit` for each."""

    def __init__(
        self,
        columns: Mapping[str, int],
        tests: Sequence[Test],
        units: Mapping[str, float],
        limits: list[dict[str, Any]],
    ) -> None:
        self.tests, self.count = (
            Memory(Tests, limits=Limit.array(limits), **_sides(columns, tests, units)),
            len(limits),
        )


class Rulebook:
    def __init__(self, spec: Spec, rules: Sequence[ParsedRule]) -> None:
        columns, self._count = {name: column for column, name in enumerate(spec.features)}, len(rules)
        tests: list[Test] = []
        cases: list[dict[str, Any]] = []
        spans = []
        for rule in rules:
            first = len(cases)
            for case in rule.unless + rule.require:
                cases.append({"first": len(tests), "end": len(tests) + len(case)})
                tests += case
            spans.append({"first": first, "required": first + len(rule.unless), "end": len(cases)})
        units = {name: f.unit_change or 1.0 for name, f in spec.features.items() if f.actionable}
        self._tests = Memory(
            Tests, cases=Span.array(cases), rules=Span.array(spans), **_sides(columns, tests, units)
        )
        self._stateful = [
            (place, columns[name], feature)
            for place, rule in enumerate(rules)
            for name in rule.amounts
            if (feature := spec.features[name]).missing or feature.special
        ]

    def breaks(self, old: np.ndarray, new: np.ndarray | None = None, tolerance: float = 0.0) -> np.ndarray:
        """Flag each rule that each move breaks or worsens or, without `new`, that is broken already."""
        old, flags = _plain(old), self._applies(old)
        _breaks(
            self._tests.address,
            old,
            old if new is None else _plain(new),
            new is not None,
            float(tolerance),
            flags,
        )
        return flags

    def headroom(self, rows: RowTable, values: np.ndarray) -> np.ndarray:
        """Return how far each person's left side of each row may rise: NaN where the rule is not theirs."""
        values, room = _plain(values), np.empty((len(values), rows.count))
        _headroom(rows.tests.address, values, self._applies(values), self.breaks(values), room)
        return room

    def _applies(self, values: np.ndarray) -> np.ndarray:
        applies = np.ones((len(values), self._count), bool)
        for rule, column, feature in self._stateful:
            applies[:, rule] &= ~feature.in_state(values[:, column])
        return applies


def scale(test: Test, units: Mapping[str, float]) -> float:
    """Return how far one unit of cost can move a test's left side."""
    return math.hypot(*(factor * units.get(name, 0.0) for name, factor in test.new.items()))


def _sides(columns: Mapping[str, int], tests: Sequence[Test], units: Mapping[str, float]) -> dict[str, Any]:
    """Tabulate tests. `units` holds the change that counts as one unit of cost, for all that can move."""
    factors: list[dict[str, Any]] = []
    values: list[float] = []
    sides = []
    for test in tests:
        side = {"scale": scale(test, units), "first": len(factors), "first_value": len(values)}
        for own, old in ((test.new, False), (test.old, True)):
            factors += [
                {"factor": factor, "column": columns[name], "old": old} for name, factor in own.items()
            ]
        if isinstance(test, Membership):
            values += sorted(value for value in test.values if value is not None)
            side |= {"listed": True, "inside": test.inside, "blank": None in test.values}
        else:
            side |= {"bound": test.bound, "strict": test.strict}
        sides.append(side | {"end": len(factors), "end_value": len(values)})
    return {"factors": Factor.array(factors), "sides": Side.array(sides), "values": np.array(values, float)}


def _plain(values: np.ndarray) -> np.ndarray:
    """Return the one kind of array that the kernels are compiled for."""
    return values if values.flags.carray else np.array(values, order="C")


@inlined
def _excess(table: Tests, side: Side, old: Vector[float], new: Vector[float]) -> tuple[float, float]:
    """Return how far a left side is above its bound, and the rounding error in that.

    A membership that fails is above by 1.
    """
    total, size = -side.bound, abs(side.bound)
    for place in range(side.first, side.end):
        term = table.factors[place]
        value = old[term.column] if term.old else new[term.column]
        if side.listed:
            return 0.0 if _is_listed(table, side, value) == side.inside else 1.0, 0.0
        if value == value:  # a blank is never judged, but it must not spread to the rows of other rules
            total += term.factor * value
            size += abs(term.factor * value)
    return total, ROUNDING * size


@helper
def _is_listed(table: Tests, side: Side, value: float) -> bool:
    if value != value:
        return side.blank
    low, high = side.first_value, side.end_value
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if table.values[middle] < value else (low, middle)
    return low < side.end_value and table.values[low] == value


@inlined
def _kept(
    table: Tests, rule: Span, old: Vector[float], new: Vector[float], tolerance: float, excused: bool
) -> bool:
    for case in range(rule.first, rule.end):
        met = True
        for place in range(table.cases[case].first, table.cases[case].end):
            side = table.sides[place]
            excess, error = _excess(table, side, old, new)
            slack = error + tolerance * side.scale
            within = excess < -error if side.strict else excess <= slack
            if excused and case >= rule.required:
                within |= excess <= _excess(table, side, old, old)[0] + slack
            met &= within
        if met:
            return True
    return False


@kernel
def _breaks(
    address: int, old: np.ndarray, new: np.ndarray, moved: bool, tolerance: float, flags: np.ndarray
) -> None:
    table = Tests(address)
    for person in range(len(old)):
        before, own = row_of(old, person), row_of(flags, person)
        for place in range(flags.shape[1]):
            if own[place]:
                own[place] = not _kept(table, table.rules[place], before, before, 0.0, False)
                if moved:
                    own[place] = not _kept(
                        table, table.rules[place], before, row_of(new, person), tolerance, own[place]
                    )


@kernel
def _headroom(
    address: int, values: np.ndarray, applies: np.ndarray, broken: np.ndarray, room: np.ndarray
) -> None:
    table = Tests(address)
    for person in range(len(values)):
        own, applying = row_of(room, person), row_of(applies, person)
        for place in range(room.shape[1]):
            limit = table.limits[place]
            if limit.rule >= 0 and not applying[limit.rule]:
                own[place] = np.nan
            elif limit.excuse >= 0 and not applying[limit.excuse]:
                own[place] = -FAR  # a rule that does not apply drags nobody along
            else:
                excused = limit.excuse >= 0 and row_of(broken, person)[limit.excuse]
                own[place] = _room(table, table.sides[place], limit, row_of(values, person), excused)


@inlined
def _room(table: Tests, side: Side, limit: Limit, values: Vector[float], excused: bool) -> float:
    """Return one row's headroom in cost units. That of a list is 0 where the new level decides."""
    excess, error = _excess(table, side, values, values)
    holds = excess < -error if side.strict else excess <= error
    if side.scale == 0 or (side.listed and np.isnan(values[table.factors[side.first].column])):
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
