"""Translate a spec into the records that the search works on."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from math import gcd, lcm

import numpy as np

from upstep.response import records
from upstep.response.moves import ROLES, Referee, allowed_change, switch_costs
from upstep.response.records import FOLLOWER_CURVE, NOBODY, SEVERAL, Problem
from upstep.response.rulebook import LIMIT, Sides
from upstep.response.scorecard import Slots
from upstep.spec import Feature
from upstep.spec.conditions import Inequality
from upstep.spec.rules import ParsedRule

FINE_STEPS = 1000  # from this many steps on, a whole-number column is solved to 0.1%


@dataclass(frozen=True)
class _Row:
    inequality: Inequality
    excusable: ParsedRule | None = None  # whoever breaks this rule already need only get no worse
    window: float | None = None  # turn the row around: its left side must be within this of the bound


@dataclass(frozen=True)
class _Clause:
    cases: list[list[_Row]]
    rule: ParsedRule | None  # None for the clause that keeps a follower from moving farther than it must


class Model:
    """The moves that a spec allows with some of its features. It does not depend on the weights."""

    def __init__(self, referee: Referee, using: str) -> None:
        self.referee, slots = referee, referee.slots
        names = slots.spec.names()
        self._moving = {name for name, f in slots.spec.features.items() if f.role in ROLES[using]}
        withheld = {
            name for name, f in slots.spec.features.items() if f.withhold_cost and using != "improvable"
        }
        self._clauses = self._make_clauses()
        groups = self._make_groups()
        self._clauses.sort(key=lambda clause: self._group_of(clause, groups))
        linked = [name for group in groups for name in group]
        order = linked + [name for name in names if name in self._moving | withheld and name not in linked]
        self.columns = np.array([referee.columns[name] for name in order], np.intp)
        self._rows = [row for clause in self._clauses for case in clause.cases for row in case]

        levers, pieces, switches = self._make_levers(order, withheld)
        curvature = np.diag([FOLLOWER_CURVE if lever["follower"] else 1.0 for lever in levers[: len(linked)]])
        curvature = curvature.reshape(len(linked), len(linked))
        for columns, block in referee.blocks:
            if names[columns[0]] in self._moving:
                places = [order.index(names[column]) for column in columns]
                curvature[np.ix_(places, places)] = block
                levers["correlated"][places] = True
                levers["stretch"][places] = np.sqrt(np.diag(np.linalg.inv(block)))
        ends = np.cumsum([len(group) for group in groups], dtype=int)
        spans = [(end - len(group), end) for group, end in zip(groups, ends, strict=True)]
        clauses, cases, rows, factors = self._clause_records(groups, levers)
        self.problem = Problem(
            levers,
            pieces,
            switches,
            np.array([(*span, levers["correlated"][slice(*span)].any()) for span in spans], records.GROUP),
            clauses,
            cases,
            rows,
            factors,
            curvature,
            np.linalg.inv(curvature),
        )
        self.quantum = _quantum(levers, switches)

    def headroom(self, values: np.ndarray) -> np.ndarray:
        """Return how far each person's left side of each row may rise: NaN where the rule is not theirs."""
        if not self._rows:
            return np.empty((len(values), 0))
        return self.referee.rulebook.headroom(*self._limits, values)

    @cached_property
    def _limits(self) -> tuple[Sides, np.ndarray]:
        places = {id(rule): place for place, rule in enumerate(self.referee.rules)} | {id(None): -1}
        limits = [
            (-1 if row.window is None else row.window, places[id(clause.rule)], places[id(row.excusable)])
            for clause in self._clauses
            for case in clause.cases
            for row in case
        ]
        return self.referee.rulebook.sides([row.inequality for row in self._rows]), np.array(limits, LIMIT)

    def _make_clauses(self) -> list[_Clause]:
        """Keep the rules that some move could break, and let in the followers that those may drag."""
        features, rules = self.referee.spec.features, self.referee.rules
        reached = None
        while reached != self._moving:
            reached = set(self._moving)
            for rule in rules:
                if _moved_by(rule.when + rule.require) & self._moving:
                    self._moving |= {name for name in _moved_by(rule.require) if features[name].follows}
        rules = [rule for rule in rules if _moved_by(rule.when + rule.require) & self._moving]
        clauses = []
        for name in (name for name, f in features.items() if f.follows and name in self._moving):
            cases = []
            for rule in rules:
                for pushing in (i for case in rule.require for i in case if name in i.new):
                    factor = pushing.new[name]
                    window = abs(factor) * (features[name].step or 0)
                    tight = [
                        _Row(pushing, rule),
                        _Row(pushing, rule, window),
                        _Row(_change(name, np.sign(factor))),
                    ]
                    cases += [[*map(_Row, case), *tight] for case in rule.when]
            # Staying comes last, since the search turns to these cases only once the follower has moved.
            clauses.append(_Clause([*cases, [_Row(_change(name, 1)), _Row(_change(name, -1))]], None))
        for rule in rules:
            required = [[_Row(inequality, rule) for inequality in case] for case in rule.require]
            clauses.append(_Clause(required + [list(map(_Row, case)) for case in rule.unless], rule))
        return clauses

    def _levers_of(self, clause: _Clause) -> set[str]:
        return _moved_by([[row.inequality for row in case] for case in clause.cases]) & self._moving

    def _group_of(self, clause: _Clause, groups: list[list[str]]) -> int:
        lever = min(self._levers_of(clause))
        return next(place for place, group in enumerate(groups) if lever in group)

    def _make_groups(self) -> list[list[str]]:
        spec = self.referee.spec
        links = [set(block.features) & self._moving for block in spec.cost_blocks]
        groups: list[set[str]] = []
        for link in filter(None, links + [self._levers_of(clause) for clause in self._clauses]):
            joined = link.union(*(group for group in groups if group & link))
            groups = [group for group in groups if not group & link] + [joined]
        return [sorted(group, key=self.referee.columns.__getitem__) for group in groups]

    def _make_levers(self, order: list[str], withheld: set[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        levers = np.zeros(len(order), records.LEVER)
        pieces: list[tuple[float, float, int, bool, bool]] = []
        switches = [np.empty(0)]
        for lever, name in zip(levers, order, strict=True):
            column = self.referee.columns[name]
            feature, moves = self.referee.slots.features[column], name in self._moving
            own = _pieces(self.referee.slots, column)
            lever["column"] = column
            lever["first_piece"] = len(pieces)
            lever["end_piece"] = len(pieces) + len(own)
            lever["withhold"] = ((name in withheld and feature.withhold_cost) or np.inf) ** 2
            lever["disclose"] = ((moves and feature.disclose_cost) or np.inf) ** 2
            if feature.disclose_cost:
                value = (
                    feature.position(feature.disclose_value)
                    if feature.categorical
                    else feature.disclose_value
                )
                holder = next(place for place, piece in enumerate(own) if piece[0] <= value <= piece[1])  # type: ignore[operator]
                lever["disclosed"], lever["disclosed_piece"] = value, len(pieces) + holder
            lever["down"], lever["up"] = allowed_change(feature) if moves else (0, 0)
            _describe(lever, feature)
            if feature.categorical:
                lever["switches"] = sum(map(len, switches))
                switches.append(switch_costs(feature).ravel() ** 2)
            pieces += own
        return levers, np.array(pieces, records.PIECE), np.concatenate(switches)

    def _clause_records(self, groups: list[list[str]], levers: np.ndarray) -> tuple[np.ndarray, ...]:
        linked = {name: place for place, name in enumerate(name for group in groups for name in group)}
        factors = np.zeros((len(self._rows), len(linked)))
        rows = np.zeros(len(self._rows), records.ROW)
        for place, row in enumerate(self._rows):
            scale = self.referee.rulebook.scale(row.inequality) * (1 if row.window is None else -1)
            named = [linked[name] for name in row.inequality.new if name in linked]
            for name in row.inequality.new.keys() & linked:
                lever = levers[linked[name]]
                factors[place, linked[name]] = (
                    row.inequality.new[name] * lever["size"] / lever["scale"] / scale
                )
            rows["lever"][place] = named[0] if len(named) == 1 else SEVERAL if named else NOBODY
        clauses, cases, end = [], [(0, 0)], 0
        for clause in self._clauses:
            group = self._group_of(clause, groups)
            clauses.append((len(cases) - 1, len(cases) - 1 + len(clause.cases), group, clause.rule is None))
            for case in clause.cases:
                cases.append((end, end := end + len(case)))
        return np.array(clauses, records.CLAUSE), np.array(cases[1:], records.CASE), rows, factors


def _moved_by(cases: list[list[Inequality]]) -> set[str]:
    return {name for case in cases for inequality in case for name in inequality.new}


def _change(name: str, sign: float) -> Inequality:
    """Return `sign · change(name) <= 0`."""
    return Inequality({name: sign}, {name: -sign}, 0.0, strict=False)


def _describe(lever: records.Array, feature: Feature) -> None:
    unit = 1.0 if feature.categorical else feature.unit_change or 1.0
    lever["category"], lever["follower"] = feature.categorical, feature.follows
    lever["whole"] = feature.categorical or bool(feature.step)
    lever["size"] = feature.step or unit
    lever["scale"] = lever["size"] / unit
    lever["curve"] = (
        0 if feature.categorical else lever["scale"] ** 2 * (FOLLOWER_CURVE if feature.follows else 1)
    )
    lever["low"] = -np.inf if feature.min is None else feature.min
    lever["high"] = np.inf if feature.max is None else feature.max
    lever["stretch"] = 1.0
    many = lever["high"] - lever["low"] >= FINE_STEPS * lever["size"]
    lever["fine"] = bool(feature.step) and feature.actionable and many and lever["scale"] < 0.05


def _pieces(slots: Slots, column: int) -> list[tuple[float, float, int, bool, bool]]:
    """Cut a feature's values into closed ranges that share a weight, in rising order with missing last."""
    feature, own = slots.features[column], slots.of(column)
    if feature.categorical:
        pieces = [(float(k), float(k), own.start + k, False, False) for k in range(len(feature.levels))]
    else:
        codes = slots.codes(feature)
        ends = sorted({*feature.edges, *codes, *(float(np.nextafter(c, -np.inf)) for c in codes), np.inf})
        starts = [-np.inf, *(float(np.nextafter(end, np.inf)) for end in ends[:-1])]
        found = own.start + slots.find(column, np.array(ends))
        pieces = [
            (start, end, slot, feature.linear and end not in codes, end in codes)
            for start, end, slot in zip(starts, ends, found, strict=True)
        ]
    return pieces + [(np.nan, np.nan, own.stop - 1, False, True)] * bool(feature.missing)


def _quantum(levers: np.ndarray, switches: np.ndarray) -> float:
    """Return a number that divides every possible cost², or 0. Yes/no flips at one cost have one."""
    paid = levers[~levers["follower"]]
    if not paid["whole"].all() or paid["correlated"].any():
        return 0.0
    costs = np.unique(np.concatenate([paid["curve"], paid["withhold"], paid["disclose"], switches]))
    costs = costs[(costs > 0) & np.isfinite(costs)]
    if not 0 < len(costs) <= 100:
        return 0.0
    ratios = [Fraction(cost / costs[0]).limit_denominator(100) for cost in costs]
    if not np.allclose(np.array(ratios, float), costs / costs[0], rtol=1e-12, atol=0):
        return 0.0
    return float(costs[0] * gcd(*(r.numerator for r in ratios)) / lcm(*(r.denominator for r in ratios)))
