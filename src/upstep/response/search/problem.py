"""Translate a spec into the records that the search works on."""

from collections.abc import Mapping
from fractions import Fraction
from functools import cached_property
from math import gcd, lcm

import numpy as np

from upstep.models.scorecard import Slots, written_edge
from upstep.response.jit import Array
from upstep.response.referee import Referee
from upstep.response.rulebook import LIMIT, Sides, scale
from upstep.response.search import records
from upstep.response.search.clauses import Clause, make_clauses
from upstep.response.search.records import FOLLOWER_CURVE, LINEAR, NOBODY, SEVERAL, Problem
from upstep.spec import Feature
from upstep.spec.rules import Membership

ROLES: dict[str, tuple] = {
    "all": ("improvable", "manipulable"),
    "improvable": ("improvable",),
    "manipulable": ("manipulable",),
}
FINE_STEPS = 1000  # from this many steps on, a lever is fine; see FINE_GAP
LEAST_QUANTUM = 1e-3  # a cost²: beside a smaller one, what the search charges followers would count

Piece = tuple[float, float, int, bool, bool, bool, bool]


class Model:
    """The moves that a spec allows with some of its features. It does not depend on the weights."""

    def __init__(self, referee: Referee, using: str, followers: Mapping[str, float]) -> None:
        """`followers` holds the unit of each follower that these features may drag."""
        self.referee, slots = referee, referee.slots
        names, features = slots.spec.names(), slots.spec.features
        self._units = {
            name: 1.0 if features[name].categorical else features[name].unit_change or 1.0
            for name in slots.spec.names(*ROLES[using])
        } | dict(followers)
        self._moving = set(self._units)
        withheld = {
            name for name, f in slots.spec.features.items() if f.withhold_cost and using != "improvable"
        }
        self._clauses = make_clauses(referee, self._moving)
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
        rows, levels, factors = self._row_records(linked)
        self.problem = Problem(
            levers,
            pieces,
            switches,
            np.array([(*span, levers["correlated"][slice(*span)].any()) for span in spans], records.GROUP),
            *self._clause_records(groups),
            rows,
            levels,
            factors,
            curvature,
            np.linalg.inv(curvature),
        )
        self.quantum = _quantum(levers, switches)

    def headroom(self, values: np.ndarray, inset: float = 0.0) -> np.ndarray:
        """Return how far each person's left side of each row may rise: NaN where the rule is not theirs.

        Moves that can end anywhere are kept `inset` cost units clear of knock-outs.
        """
        if not self._rows:
            return np.empty((len(values), 0))
        room = self.referee.rulebook.headroom(*self._limits, values)
        if inset:
            levers = self.problem.levers[: len(self.problem.curvature)]
            smooth = self.problem.factors[:, ~levers["whole"] | levers["fine"]].any(axis=1)
            knockout = [
                c.rule is not None and not c.rule.require for c in self._clauses for k in c.cases for _ in k
            ]
            room = np.where(smooth & knockout, np.maximum(room - inset, np.where(room < 0, -np.inf, 0)), room)
        return room

    @cached_property
    def _limits(self) -> tuple[Sides, np.ndarray]:
        places = {id(rule): place for place, rule in enumerate(self.referee.rules)} | {id(None): -1}
        smooth = {name for name in self._moving if self.referee.spec.features[name].step == 0}
        limits = [
            (
                -1 if row.window is None else row.window,
                places[id(clause.rule)],
                places[id(row.excusable)],
                smooth.isdisjoint(row.test.new),
            )
            for clause in self._clauses
            for case in clause.cases
            for row in case
        ]
        sides = self.referee.rulebook.sides([row.test for row in self._rows], self._units)
        return sides, np.array(limits, LIMIT)

    def _levers_of(self, clause: Clause) -> set[str]:
        return clause.features & self._moving

    def _group_of(self, clause: Clause, groups: list[list[str]]) -> int:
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
        pieces: list[Piece] = []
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
            lever["down"], lever["up"] = feature.greatest_change if moves else (0, 0)
            _describe(lever, feature, self._units.get(name, 1.0))
            if feature.categorical:
                lever["switches"] = sum(map(len, switches))
                switches.append(feature.switch_costs().ravel() ** 2)
            pieces += own
        return levers, np.array(pieces, records.PIECE), np.concatenate(switches)

    def _row_records(self, linked: list[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        indices = {name: index for index, name in enumerate(linked)}
        factors = np.zeros((len(self._rows), len(linked)))
        rows = []
        levels: list[bool] = []
        for place, row in enumerate(self._rows):
            test, start = row.test, LINEAR
            named = [name for name in test.new if name in indices]
            for name in named:
                if isinstance(test, Membership):
                    start, count = len(levels), len(self.referee.spec.features[name].levels)
                    levels += [(level in test.values) == test.inside for level in range(count)]
                else:
                    factor = test.new[name] * self._units[name] / scale(test, self._units)
                    factors[place, indices[name]] = factor if row.window is None else -factor
            strict = not isinstance(test, Membership) and (test.strict or bool(row.window))
            rows.append(
                (indices[named[0]] if len(named) == 1 else SEVERAL if named else NOBODY, start, strict)
            )
        return np.array(rows, records.ROW), np.array(levels, bool), factors

    def _clause_records(self, groups: list[list[str]]) -> tuple[np.ndarray, np.ndarray]:
        clauses, cases, end = [], [(0, 0)], 0
        for clause in self._clauses:
            group = self._group_of(clause, groups)
            clauses.append((len(cases) - 1, len(cases) - 1 + len(clause.cases), group, clause.rule is None))
            for case in clause.cases:
                cases.append((end, end := end + len(case)))
        return np.array(clauses, records.CLAUSE), np.array(cases[1:], records.CASE)


def _describe(lever: Array, feature: Feature, unit: float) -> None:
    lever["category"], lever["follower"] = feature.categorical, feature.follows
    lever["whole"] = feature.categorical or bool(feature.step)
    lever["size"] = feature.step or unit
    lever["scale"] = lever["size"] / unit
    lever["curve"] = (
        0 if feature.categorical else lever["scale"] ** 2 * (FOLLOWER_CURVE if feature.follows else 1)
    )
    lever["low"], lever["high"] = feature.span
    lever["stretch"] = 1.0
    many = lever["high"] - lever["low"] >= FINE_STEPS * lever["size"]
    lever["fine"] = bool(feature.step) and feature.actionable and many and lever["scale"] < 0.05


def _pieces(slots: Slots, column: int) -> list[Piece]:
    """Cut a feature's values into closed ranges that share a weight, in rising order with missing last."""
    feature, own = slots.features[column], slots.of(column)
    if feature.categorical:
        pieces = [
            (float(k), float(k), own.start + k, False, False, False, False)
            for k in range(len(feature.levels))
        ]
    else:
        codes = slots.codes(feature)
        ends = sorted({*feature.edges, *codes, *(float(np.nextafter(c, -np.inf)) for c in codes), np.inf})
        starts = [-np.inf, *(float(np.nextafter(end, np.inf)) for end in ends[:-1])]
        found = own.start + slots.find(column, np.array(ends))
        closed = [written_edge(end)[1] for end in ends]
        pieces = [
            (start, end, slot, feature.linear and end not in codes, end in codes, open_low, not closed_high)
            for start, end, slot, open_low, closed_high in zip(
                starts, ends, found, [False, *closed[:-1]], closed, strict=True
            )
        ]
    return pieces + [(np.nan, np.nan, own.stop - 1, False, True, False, False)] * bool(feature.missing)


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
    quantum = float(costs[0] * gcd(*(r.numerator for r in ratios)) / lcm(*(r.denominator for r in ratios)))
    return 0.0 if len(paid) < len(levers) and quantum < LEAST_QUANTUM else quantum
