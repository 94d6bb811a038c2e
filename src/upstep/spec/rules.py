"""Rules and knock-outs as the search needs them: alternative cases, each a set of simple tests."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product

from upstep.spec.conditions import Among, Condition, Inequality, Joined, named_in, parse_condition, tests
from upstep.spec.feature import Feature
from upstep.spec.limits import MAX_RULE_CASES


@dataclass(frozen=True)
class Membership:
    """A feature has one of some values or, if not `inside`, none of them. None is a missing value.

    As in an inequality, the feature stands in `new` or in `old`. Only a category stands in `new`.
    """

    new: Mapping[str, float]
    old: Mapping[str, float]
    values: frozenset[float | None]
    inside: bool

    def opposite(self) -> "Membership":
        return replace(self, inside=not self.inside)


Test = Inequality | Membership
Cases = list[list[Test]]  # a condition holds when all the tests of any one case do


@dataclass(frozen=True)
class ParsedRule:
    """A rule is kept when `unless` (the opposite of `when`) or `require` holds.

    One case of a knock-out is a rule whose `require` has no case, and so never holds.
    """

    when: Cases
    unless: Cases
    require: Cases

    @property
    def features(self) -> set[str]:
        return {name for case in self.when + self.require for test in case for name in (*test.new, *test.old)}

    @property
    def amounts(self) -> set[str]:
        """The rule says nothing of a person for whom one of these is missing or a special code."""
        if self.require:
            return self.features
        return {
            name for case in self.when for test in case if isinstance(test, Inequality) for name in test.new
        }


def parse_rule(when: str | None, require: str, features: Mapping[str, Feature]) -> ParsedRule:
    """Parse both parts of a rule, or raise a ValueError that quotes the faulty one."""
    required = _parse(require, features, True)
    if when is None:
        return ParsedRule([[]], [], required)
    return ParsedRule(_parse(when, features, True), _parse(when, features, False), required)


def knockout_rules(text: str, features: Mapping[str, Feature]) -> list[ParsedRule]:
    """Return the rules that keep a move out of a knock-out, or raise a ValueError that quotes it."""
    condition = parse_condition(text, features)
    movable = {name for name in named_in(condition) if features[name].movable}
    try:
        cases = _cases(condition, features, states=True) if movable else []
    except ValueError as error:
        raise ValueError(f"in the rule {text!r}: {error}") from None
    return [
        ParsedRule([case], [[test.opposite()] for test in case], [])
        for case in cases
        if any(movable & test.new.keys() for test in case)
    ]


def _parse(text: str, features: Mapping[str, Feature], holds: bool) -> Cases:
    condition = parse_condition(text, features, holds)
    try:
        if any(isinstance(test, Among) and None in test.values for test in tests(condition)):
            raise ValueError("only a [[refer]] rule can test for a missing value")
        return _cases(condition, features, states=False)
    except ValueError as error:
        raise ValueError(f"in the rule {text!r}: {error}") from None


def _cases(condition: Condition, features: Mapping[str, Feature], states: bool) -> Cases:
    """Multiply a condition out. With `states`, it also judges those who have a blank or a code."""
    if isinstance(condition, Joined):
        return _join([_cases(part, features, states) for part in condition.parts], condition.every)
    if isinstance(condition, Among):
        return _listed(condition, features[condition.name], states)
    return [[condition]]


def _listed(test: Among, feature: Feature, states: bool) -> Cases:
    """Make a list one test, however long it is. Only a number that moves needs a case for each value."""
    term, unmoving = {test.name: 1.0}, frozenset([None, *feature.codes])
    values = sorted(value for value in test.values - unmoving if value is not None)
    if test.old or not values or not feature.movable:  # nobody in a rule moves into a blank or a code
        return [[Membership({}, term, test.values, test.inside)]]
    at_most = [Inequality(term, {}, value, strict=False) for value in values]
    below = [Inequality(term, {}, value, strict=True) for value in values]
    if feature.categorical:
        # Where levels have an order, someone outside the list makes it worse by going farther from it.
        span = [at_most[-1], below[0].opposite()] if feature.ordered and test.inside and not states else []
        return [[Membership(term, {}, test.values, test.inside), *span]]
    cases: Cases
    if test.inside:
        cases = [[upper, lower.opposite()] for upper, lower in zip(at_most, below, strict=True)]
    else:
        between: Cases = [[last.opposite(), upper] for last, upper in zip(at_most, below[1:], strict=False)]
        cases = [[below[0]], *between, [at_most[-1].opposite()]]
    if states and (passing := unmoving & test.values if test.inside else unmoving - test.values):
        cases.append([Membership({}, term, passing, inside=True)])
    return cases


def _join(parts: list[Cases], every: bool) -> Cases:
    sizes = [len(part) for part in parts]
    if (math.prod(sizes) if every else sum(sizes)) > MAX_RULE_CASES:
        raise ValueError(f"it has more than the limit of {MAX_RULE_CASES} cases; split it into several rules")
    if every:
        return [[test for case in cases for test in case] for cases in product(*parts)]
    return [case for part in parts for case in part]
