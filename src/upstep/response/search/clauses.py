"""Turn rules into the clauses that a move must keep, and say how far they can drag followers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from upstep.response.actions import ActionSet
from upstep.spec.conditions import Inequality
from upstep.spec.rules import Cases, ParsedRule, Test

UNIT_RATIO = 16.0  # followers' units are powers of this, so that most people share them
FINEST_UNIT = 1e-6  # of the values in a rule: in a finer unit, their rounding would pass for a violation


@dataclass(frozen=True)
class Demand:
    """What one row asks."""

    test: Test
    excusable: ParsedRule | None = None  # whoever breaks this rule already need only get no worse
    window: float | None = None  # turn the row around: its left side must be within this of the bound

    @property
    def strict(self) -> bool:
        return isinstance(self.test, Inequality) and (self.test.strict or bool(self.window))


@dataclass(frozen=True)
class Alternatives:
    """What one clause asks: all the demands of any one case."""

    cases: list[list[Demand]]
    rule: ParsedRule | None  # None for the clause that keeps a follower from moving farther than it must

    @property
    def features(self) -> set[str]:
        return _moved_in([[demand.test for demand in case] for case in self.cases])


def dragged(actions: ActionSet, using: str) -> list[int]:
    """List the columns of the followers that a move may drag along."""
    names = list(actions.columns)
    reached, known = {names[column] for column in actions.changeable(using)}, 0
    while actions.followers and known < len(reached):
        known = len(reached)
        for rule in _touched(actions, reached):
            reached |= {
                name for name in _moved_in(rule.require) if actions.columns[name] in actions.followers
            }
    return [column for column in actions.followers if names[column] in reached]


def make_clauses(actions: ActionSet, moving: set[str]) -> list[Alternatives]:
    """Return a clause for each follower among these features, and for each rule that they could break."""
    rules, clauses = _touched(actions, moving), []
    for name, column in actions.columns.items():
        if column in actions.followers and name in moving:
            cases, pushing = [], list(_pushing(rules, name))
            for rule, test in pushing:
                factor = test.new[name]
                window = abs(factor) * actions.followers[column].step
                tight = [
                    Demand(test, rule),
                    Demand(test, rule, window),
                    Demand(_change(name, np.sign(factor))),
                ]
                # Unless another rule drags it there first, it cannot be what sets its own rule off.
                alone = all(other is rule for other, _ in pushing)
                causes = [case + _without_move(case, name) * alone for case in rule.when]
                cases += [[*map(Demand, case), *tight] for case in causes]
            # Staying comes last, since the search turns to these cases only once the follower has moved.
            clauses.append(
                Alternatives([*cases, [Demand(_change(name, 1)), Demand(_change(name, -1))]], None)
            )
    for rule in rules:
        required = [[Demand(test, rule) for test in case] for case in rule.require]
        clauses.append(Alternatives(required + [list(map(Demand, case)) for case in rule.unless], rule))
    return clauses


def follower_units(actions: ActionSet, column: int, values: np.ndarray) -> np.ndarray:
    """Return, for each person, about how far a move of cost 1 can drag a follower.

    The search's tolerances are in cost units. A follower has no cost, so this stands in for its unit.
    """
    features, name = actions.spec.features, list(actions.columns)[column]
    sizes = np.full(len(values), actions.followers[column].step)
    for rule, test in _pushing(actions.rules, name):
        excess, magnitude = np.full(len(values), -test.bound), np.zeros(len(values))
        for other, factor in (*test.new.items(), *test.old.items()):
            term = factor * values[:, actions.columns[other]]
            excess, magnitude = excess + term, magnitude + np.abs(term)
        paid = (
            abs(f) * (features[n].unit_change or 1) for n, f in test.new.items() if features[n].actionable
        )
        size = np.maximum(np.maximum(excess, 0) + sum(paid), FINEST_UNIT * magnitude) / abs(test.new[name])
        for other in rule.amounts:
            size[features[other].in_state(values[:, actions.columns[other]])] = 0
        sizes = np.maximum(sizes, size)
    return UNIT_RATIO ** np.ceil(np.log(np.where(sizes > 0, sizes, 1)) / np.log(UNIT_RATIO))


def _touched(actions: ActionSet, moving: set[str]) -> list[ParsedRule]:
    return [rule for rule in actions.rules if _moved_in(rule.when + rule.require) & moving]


def _pushing(rules: list[ParsedRule], follower: str) -> Iterator[tuple[ParsedRule, Inequality]]:
    for rule in rules:
        for case in rule.require:
            yield from (
                (rule, test) for test in case if isinstance(test, Inequality) and follower in test.new
            )


def _without_move(case: list[Test], follower: str) -> list[Test]:
    """Return a case's tests of a follower, as they stand if it stays."""
    return [
        replace(
            test,
            new={name: factor for name, factor in test.new.items() if name != follower},
            old={**test.old, follower: test.old.get(follower, 0) + test.new[follower]},
        )
        for test in case
        if follower in test.new
    ]


def _moved_in(cases: Cases) -> set[str]:
    return {name for case in cases for test in case for name in test.new}


def _change(name: str, sign: float) -> Inequality:
    """Return `sign · change(name) <= 0`."""
    return Inequality({name: sign}, {name: -sign}, 0.0, strict=False)
