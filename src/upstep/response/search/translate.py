"""Translate actions and rules into the problem that the search is given."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from fractions import Fraction
from functools import cached_property
from math import gcd, lcm
from typing import Any

import numpy as np

from upstep.models.scorecard import Slots, written_edge
from upstep.response.actions import ActionSet, Jump, Limits, origins
from upstep.response.memory import Memory
from upstep.response.referee import Referee
from upstep.response.rulebook import RowTable, scale
from upstep.response.search.clauses import Demand, make_clauses
from upstep.response.search.problem import (
    FOLLOWER_CURVE,
    LINEAR,
    Case,
    Clause,
    Lever,
    Piece,
    Problem,
    Row,
    Target,
    Term,
)
from upstep.spec.feature import UNBOUNDED
from upstep.spec.rules import Membership

FINE_STEPS, FINE_SCALE = 1000, 0.05  # a lever with so many steps, of so few cost units each, is fine
FEW_FLAGS = 16  # listing so many at once is quicker than waiting to see which of their rules bind
LEAST_QUANTUM = 1e-3  # an effort: beside a smaller one, what the search charges followers would count

Fields = dict[str, Any]


class Translation:
    """The moves that some of the actions allow. It depends on where the weights stand, but not on them."""

    def __init__(self, slots: Slots, actions: ActionSet, using: str, followers: Mapping[int, float]) -> None:
        """`followers` holds the column and the unit of each follower that these actions may drag."""
        self._slots, self._actions, names = slots, actions, list(actions.columns)
        self._limits = {shift.column: shift.limits for shift in actions.shifts(using)}
        self._limits |= {
            column: replace(actions.followers[column], unit=unit) for column, unit in followers.items()
        }
        self._jumps: dict[int, list[Jump]] = {}
        for jump in actions.jumps(using):
            self._jumps.setdefault(jump.column, []).append(jump)
        self._units = {names[column]: 1.0 for column in self._jumps}
        self._units |= {names[column]: limits.unit for column, limits in self._limits.items()}
        self._clauses = make_clauses(actions, set(self._units))
        self._rows = [
            (clause, demand) for clause in self._clauses for case in clause.cases for demand in case
        ]

        blocks = [(columns, curvature) for columns, curvature in actions.blocks if columns[0] in self._limits]
        members = [columns for columns, _ in blocks]
        correlated = [column for columns in members for column in columns]
        members += [
            sorted(actions.columns[name] for name in own.features & self._units.keys())
            for own in self._clauses
        ]
        linked = list(dict.fromkeys([*correlated, *sorted(column for own in members for column in own)]))
        self.columns = list(dict.fromkeys([*linked, *sorted(self._limits | self._jumps)]))
        self._index = {column: index for index, column in enumerate(self.columns)}

        curvature, first = np.zeros((len(correlated), len(correlated))), 0
        for columns, block in blocks:
            curvature[first : first + len(columns), first : first + len(columns)] = block
            first += len(columns)
        inverse = np.linalg.inv(curvature)
        fields = self._levers() | self._rules([[self._index[column] for column in own] for own in members])
        levers = fields["levers"]
        levers["stretch"][: len(correlated)] = np.sqrt(np.diag(inverse))
        fields["clauses"]["eager"] = _among_few_flags(members, self._limits)
        counts = np.bincount(fields["members"], minlength=len(levers))
        levers["end_link"], levers["first_link"] = counts.cumsum(), counts.cumsum() - counts
        self.problem = Memory(
            Problem,
            lever_count=len(levers),
            linked=len(linked),
            correlated=len(correlated),
            clause_count=len(members),
            features=len(names),
            quantum=0.0 if blocks else _quantum(levers, fields["fees"]),
            curvature=curvature,
            inverse=inverse,
            **fields,
        )
        self.load = len(levers) + 4 * len(linked) + 4  # about how long a person takes, for sharing out work

    def _levers(self) -> Fields:
        levers: list[Fields] = []
        pieces: list[Fields] = []
        targets: list[Fields] = []
        fees = [np.empty(0)]
        for column in self.columns:
            own, jumps = _pieces(self._slots, column), self._jumps.get(column, [])
            lever = _lever(self._limits.get(column), column in self._actions.followers)
            lever |= {"column": column, "first_piece": len(pieces), "first_target": len(targets)}
            lever["first_fee"], ends = sum(map(len, fees)), [piece["high"] for piece in own]
            for jump in jumps:
                holders = len(pieces) + np.searchsorted(ends, jump.targets)  # which sorts a blank last
                targets += [{"value": v, "piece": h} for v, h in zip(jump.targets, holders, strict=True)]
            if jumps:
                fees.append(np.hstack([jump.table for jump in jumps]).ravel() ** 2)
            pieces += own
            levers.append(lever | {"end_piece": len(pieces), "end_target": len(targets)})
        return {
            "levers": Lever.array(levers),
            "pieces": Piece.array(pieces),
            "targets": Target.array(targets),
            "fees": np.concatenate(fees),
        }

    def _rules(self, members: list[list[int]]) -> Fields:
        """Tabulate the blocks and then the clauses, whose levers are `members`."""
        clauses: list[Fields] = []
        cases: list[Fields] = []
        rows: list[Fields] = []
        terms: list[Fields] = []
        allowed: list[bool] = []
        flat: list[int] = []
        blocks = [None] * (len(members) - len(self._clauses))
        for clause, own in zip([*blocks, *self._clauses], members, strict=True):
            clauses.append({"first_case": len(cases), "first_member": len(flat), "block": clause is None})
            for case in clause.cases if clause else ():
                cases.append({"first_row": len(rows), "end_row": len(rows) + len(case)})
                for demand in case:
                    rows.append({"first_term": len(terms), "strict": demand.strict})
                    terms += self._terms(demand, allowed)
                    rows[-1]["end_term"] = len(terms)
            flat += own
            clauses[-1] |= {
                "end_case": len(cases),
                "end_member": len(flat),
                "follower": bool(clause and not clause.rule),
            }
        owners = np.repeat(np.arange(len(members)), [len(own) for own in members])
        return {
            "clauses": Clause.array(clauses),
            "cases": Case.array(cases),
            "rows": Row.array(rows),
            "terms": Term.array(terms),
            "allowed": np.array(allowed, bool),
            "members": np.array(flat, int),
            "links": owners[np.argsort(flat, kind="stable")],
        }

    def _terms(self, demand: Demand, allowed: list[bool]) -> list[Fields]:
        """Return a row's terms, and add its list of levels to `allowed` if it has one."""
        test, terms, length = demand.test, [], scale(demand.test, self._units)
        for name in (name for name, factor in test.new.items() if factor and name in self._units):
            column = self._actions.columns[name]
            term: Fields = {"lever": self._index[column], "levels": LINEAR}
            if isinstance(test, Membership):
                term["levels"], levels = len(allowed), range(len(self._slots.features[column].levels))
                allowed += [(level in test.values) == test.inside for level in levels]
            else:
                size = _size(self._limits.get(column))
                term["rise"] = test.new[name] * size / length * (1 if demand.window is None else -1)
            terms.append(term)
        return terms

    def headroom(self, referee: Referee, values: np.ndarray, inset: float = 0.0) -> np.ndarray:
        """Return how far each person's left side of each row may rise: NaN where the rule is not theirs.

        Moves that can end anywhere are kept `inset` cost units clear of knock-outs.
        """
        if not self._clauses:
            return np.empty((len(values), 0))
        room = referee.rulebook.headroom(self._row_table, values)
        if inset:
            tight = np.maximum(room - inset, np.where(room < 0, -np.inf, 0))
            room = np.where(self._smooth_knockouts, tight, room)
        return room

    @cached_property
    def _row_table(self) -> RowTable:
        places = {id(rule): place for place, rule in enumerate(self._actions.rules)} | {id(None): -1}
        names = list(self._actions.columns)
        smooth = {names[column] for column, limits in self._limits.items() if not limits.step}
        limits = [
            {
                "window": -1 if demand.window is None else demand.window,
                "rule": places[id(clause.rule)],
                "excuse": places[id(demand.excusable)],
                "whole": smooth.isdisjoint(demand.test.new),
            }
            for clause, demand in self._rows
        ]
        return RowTable(self._actions.columns, [demand.test for _, demand in self._rows], self._units, limits)

    @cached_property
    def _smooth_knockouts(self) -> list[bool]:
        levers, names = self.problem.arrays["levers"], list(self._actions.columns)
        smooth = {names[column] for column in levers["column"][~levers["whole"] | levers["fine"]]}
        return [
            bool(clause.rule and not clause.rule.require and smooth & demand.test.new.keys())
            for clause, demand in self._rows
        ]


def _among_few_flags(members: list[list[int]], limits: Mapping[int, Limits]) -> np.ndarray:
    """Flag the clauses in each small set of yes/no features that rules join, such as a one-hot code."""
    sets: dict[int, set[int]] = {}
    for own in members:
        joined = set(own).union(*(sets.get(column, ()) for column in own))
        sets |= dict.fromkeys(joined, joined)
    flags = {column for column, own in limits.items() if 0 < own.step == own.high - own.low}
    return np.array([len(sets[own[0]]) <= FEW_FLAGS and sets[own[0]] <= flags for own in members], bool)


def _size(limits: Limits | None) -> float:
    return limits.step or limits.unit if limits else 1.0


def _lever(limits: Limits | None, follower: bool) -> Fields:
    if limits is None:
        return {"size": 1.0, "scale": 1.0, "whole": True}
    size = _size(limits)
    scale = size / limits.unit
    many = limits.high - limits.low >= FINE_STEPS * size
    return asdict(limits) | {
        "size": size,
        "scale": scale,
        "curve": scale**2 * (FOLLOWER_CURVE if follower else 1),
        "stretch": 1.0,
        "shifts": True,
        "whole": bool(limits.step),
        "fine": bool(limits.step) and not follower and many and scale < FINE_SCALE,
        "follower": follower,
    }


def _pieces(slots: Slots, column: int) -> list[Fields]:
    """Cut a feature's values into closed ranges that share a weight, in rising order with a blank last."""
    feature, own = slots.features[column], slots.of(column)
    if feature.categorical:
        pieces: list[Fields] = [
            {"low": k, "high": k, "slot": own.start + k} for k in range(len(feature.levels))
        ]
    else:
        codes, (least, most) = slots.codes(feature), feature.cap or UNBOUNDED
        starts = [start for start in (*codes, least) if start > -np.inf]
        ends = sorted({*feature.edges, *codes, *np.nextafter(starts, -np.inf).tolist(), most, np.inf})
        pieces, low, open_low = [], -np.inf, False
        for end, slot in zip(ends, own.start + slots.find(column, np.array(ends)), strict=True):
            closed, state = written_edge(end)[1], end in codes
            piece = {"low": low, "high": end, "slot": slot, "open_low": open_low, "open_high": not closed}
            if state or least <= end <= most:
                pieces.append(piece | {"linear": feature.linear and not state, "state": state})
            else:
                cap = least if end < least else most
                pieces.append(piece | {"amount": cap, "past_cap": cap not in codes})
            low, open_low = float(np.nextafter(end, np.inf)), closed
    if feature.missing:
        pieces.append({"low": np.nan, "high": np.nan, "slot": own.stop - 1, "state": True})
    found = origins(feature, np.array([piece["high"] for piece in pieces], float))
    return [{"amount": 1.0, "origin": origin} | piece for piece, origin in zip(pieces, found, strict=True)]


def _quantum(levers: np.ndarray, fees: np.ndarray) -> float:
    """Return a number that divides every possible effort, or 0. Yes/no flips at one cost have one."""
    paid = levers[~levers["follower"]]
    efforts = np.unique(np.concatenate([paid["curve"], fees]))
    efforts = efforts[(efforts > 0) & np.isfinite(efforts)]
    if not paid["whole"].all() or not 0 < len(efforts) <= 100:
        return 0.0
    ratios = [Fraction(effort / efforts[0]).limit_denominator(100) for effort in efforts]
    if not np.allclose(np.array(ratios, float), efforts / efforts[0], rtol=1e-12, atol=0):
        return 0.0
    quantum = float(efforts[0] * gcd(*(r.numerator for r in ratios)) / lcm(*(r.denominator for r in ratios)))
    return 0.0 if len(paid) < len(levers) and quantum < LEAST_QUANTUM else quantum
