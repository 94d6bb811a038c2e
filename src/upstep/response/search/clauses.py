"""Turn rules into the clauses that a move must keep, and say how far they can drag followers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from upstep.response.referee import Referee
from upstep.spec.conditions import Inequality
from upstep.spec.rules import Cases, ParsedRule, Test

UNIT_RATIO = 16.0  # followers' units are powers of this, so that most people share them
FINEST_UNIT = 1e-6  # of the values in a rule: in a finer unit, their rounding would pass for a violation


@dataclass(frozen=True)
class Row:
    test: Test
    excusable: ParsedRule | None = None  # whoever breaks this rule already need only get no worse
    window: float | None = None  # turn the row around: its left side must be within this of the bound


@dataclass(frozen=True)
class Clause:
    cases: list[list[Row]]
    rule: ParsedRule | None  # None for the clause that keeps a follower from moving farther than it must

    @property
    def features(self) -> set[str]:
        return _moved_in([[row.test for row in case] for case in self.cases])


def dragged(referee: Referee, moving: set[str]) -> list[str]:
    """List the followers that a move of these features may drag along, in spec order."""
    features, reached, known = referee.spec.features, set(moving), 0
    while known < len(reached):
        known = len(reached)
        for rule in _touched(referee, reached):
            reached |= {name for name in _moved_in(rule.require) if features[name].follows}
    return [name for name in features if name in reached and name not in moving]


def make_clauses(referee: Referee, moving: set[str]) -> list[Clause]:
    """Return a clause for each follower among these features, and for each rule that they could break."""
    rules, clauses = _touched(referee, moving), []
    for name, feature in referee.spec.features.items():
        if feature.follows and name in moving:
            cases, pushing = [], list(_pushing(rules, name))
            for rule, test in pushing:
                factor = test.new[name]
                window = abs(factor) * (feature.step or 0)
                tight = [Row(test, rule), Row(test, rule, window), Row(_change(name, np.sign(factor)))]
                # Unless another rule drags it there first, it cannot be what sets its own rule off.
                alone = all(other is rule for other, _ in pushing)
                causes = [case + _without_move(case, name) * alone for case in rule.when]
                cases += [[*map(Row, case), *tight] for case in causes]
            # Staying comes last, since the search turns to these cases only once the follower has moved.
            clauses.append(Clause([*cases, [Row(_change(name, 1)), Row(_change(name, -1))]], None))
    for rule in rules:
        required = [[Row(test, rule) for test in case] for case in rule.require]
        clauses.append(Clause(required + [list(map(Row, case)) for case in rule.unless], rule))
    return clauses


def follower_units(referee: Referee, name: str, values: np.ndarray) -> np.ndarray:
    """Return, for each person, about how far a move of cost 1 can drag a follower.

    The search's tolerances are in cost units. A follower has no cost, so this stands in for its unit.
    """
    features = referee.spec.features
    sizes = np.full(len(values), features[name].step or 0.0)
    for rule, test in _pushing(referee.rules, name):
        excess, magnitude = np.full(len(values), -test.bound), np.zeros(len(values))
        for other, factor in (*test.new.items(), *test.old.items()):
            term = factor * values[:, referee.columns[other]]
            excess, magnitude = excess + term, magnitude + np.abs(term)
        paid = (
            abs(f) * (features[n].unit_change or 1) for n, f in test.new.items() if features[n].actionable
        )
        size = np.maximum(np.maximum(excess, 0) + sum(paid), FINEST_UNIT * magnitude) / abs(test.new[name])
        for column in map(referee.columns.__getitem__, rule.amounts):
            size[referee.slots.in_state(column, values[:, column])] = 0
        sizes = np.maximum(sizes, size)
    return UNIT_RATIO ** np.ceil(np.log(np.where(sizes > 0, sizes, 1)) / np.log(UNIT_RATIO))


def _touched(referee: Referee, moving: set[str]) -> list[ParsedRule]:
    return [rule for rule in referee.rules if _moved_in(rule.when + rule.require) & moving]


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
