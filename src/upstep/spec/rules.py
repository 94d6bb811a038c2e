"""Rules as the search needs them: alternative cases, each a set of linear inequalities."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

from upstep.spec.conditions import Among, Condition, Inequality, parse_condition, tests
from upstep.spec.feature import Feature
from upstep.spec.limits import MAX_RULE_CASES

# A condition holds when all the inequalities of any one case do.
Cases = list[list[Inequality]]


@dataclass(frozen=True)
class ParsedRule:
    """A rule is kept when `unless` (the opposite of `when`) or `require` holds."""

    when: Cases
    unless: Cases
    require: Cases

    @property
    def features(self) -> set[str]:
        cases = self.when + self.require
        return {name for case in cases for inequality in case for name in (*inequality.new, *inequality.old)}


def parse_rule(when: str | None, require: str, features: Mapping[str, Feature]) -> ParsedRule:
    """Parse both parts of a rule, or raise a ValueError that quotes the faulty one."""
    required = _parse(require, features, True)
    if when is None:
        return ParsedRule([[]], [], required)
    return ParsedRule(_parse(when, features, True), _parse(when, features, False), required)


def _parse(text: str, features: Mapping[str, Feature], holds: bool) -> Cases:
    condition = parse_condition(text, features, holds)
    try:
        if any(isinstance(test, Among) and None in test.values for test in tests(condition)):
            raise ValueError("only a [[refer]] rule can test for a missing value")
        return _cases(condition)
    except ValueError as error:
        raise ValueError(f"in the rule {text!r}: {error}") from None


def _cases(condition: Condition) -> Cases:
    if isinstance(condition, Inequality):
        return [[condition]]
    if isinstance(condition, Among):
        terms = ({}, {condition.name: 1.0}) if condition.old else ({condition.name: 1.0}, {})
        values = sorted(value for value in condition.values if value is not None)
        ends = [(Inequality(*terms, value, False), Inequality(*terms, value, True)) for value in values]
        if condition.inside:
            return [[at_most, below.opposite()] for at_most, below in ends]
        return _join([[[below], [at_most.opposite()]] for at_most, below in ends], every=True)
    return _join([_cases(part) for part in condition.parts], condition.every)


def _join(parts: list[Cases], every: bool) -> Cases:
    sizes = [len(part) for part in parts]
    if (math.prod(sizes) if every else sum(sizes)) > MAX_RULE_CASES:
        raise ValueError(f"it has more than the limit of {MAX_RULE_CASES} cases; split it into several rules")
    if every:
        return [[inequality for case in cases for inequality in case] for cases in product(*parts)]
    return [case for part in parts for case in part]
