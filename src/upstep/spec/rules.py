"""Parse the text of a rule into linear inequalities. The text is never evaluated."""

import ast
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from keyword import iskeyword

from upstep.spec.feature import Feature
from upstep.spec.limits import MAX_RULE_CASES, MAX_RULE_CHARACTERS
from upstep.spec.names import suggest

# A linear expression: the factor of each ("new" or "old", feature) term, and of the constant.
_Sum = dict[tuple[str, str], float]
_CONSTANT = ("", "")
_OPPOSITE = {
    ast.LtE: ast.Gt,
    ast.Gt: ast.LtE,
    ast.GtE: ast.Lt,
    ast.Lt: ast.GtE,
    ast.Eq: ast.NotEq,
    ast.NotEq: ast.Eq,
}


@dataclass(frozen=True)
class Inequality:
    """`Σ new[f]·(new value of f) + Σ old[f]·(old value of f) <= bound`, or `<` if strict."""

    new: Mapping[str, float]
    old: Mapping[str, float]
    bound: float
    strict: bool


# A condition holds when all the inequalities of any one case do.
Condition = list[list[Inequality]]


@dataclass(frozen=True)
class ParsedRule:
    """A rule is kept when `unless` (the opposite of `when`) or `require` holds."""

    when: Condition
    unless: Condition
    require: Condition

    @property
    def features(self) -> set[str]:
        cases = self.when + self.require
        return {name for case in cases for inequality in case for name in (*inequality.new, *inequality.old)}


def parse_rule(when: str | None, require: str, features: Mapping[str, Feature]) -> ParsedRule:
    """Parse both parts of a rule, or raise a ValueError that quotes the faulty one."""
    required = _Parser(require, features).parse(holds=True)
    if when is None:
        return ParsedRule([[]], [], required)
    parser = _Parser(when, features)
    return ParsedRule(parser.parse(holds=True), parser.parse(holds=False), required)


def quote(name: str) -> str:
    """Write a feature's name as a rule needs it."""
    return name if name.isascii() and name.isidentifier() and not iskeyword(name) else f"`{name}`"


class _Parser:
    def __init__(self, text: str, features: Mapping[str, Feature]) -> None:
        self.text = text
        self.features = features
        self.quoted: dict[str, str] = {}

    def parse(self, holds: bool) -> Condition:
        if len(self.text) > MAX_RULE_CHARACTERS:
            raise ValueError(f"a rule is over the limit of {MAX_RULE_CHARACTERS:,} characters")
        source = " ".join(re.sub(r"`([^`]+)`", self._stand_in, self.text).splitlines()).strip()
        try:
            return self._condition(ast.parse(source, mode="eval").body, holds)
        except (SyntaxError, RecursionError, MemoryError, OverflowError):
            hint = "Compare with <=, >=, ==, !=, < or >, and put `backticks` around names with spaces"
            raise ValueError(f"cannot read the rule {self.text!r}. {hint}") from None
        except ValueError as error:
            raise ValueError(f"in the rule {self.text!r}: {error}") from None

    def _stand_in(self, match: re.Match[str]) -> str:
        name = f"__quoted_{len(self.quoted)}"
        self.quoted[name] = match[1]
        return name

    def _condition(self, node: ast.expr, holds: bool) -> Condition:
        match node:
            case ast.UnaryOp(ast.Not(), inner):
                return self._condition(inner, not holds)
            case ast.BoolOp(operator, values):
                parts = [self._condition(value, holds) for value in values]
                return _join(parts, every=isinstance(operator, ast.And) == holds)
            case ast.Compare(left, [ast.In() | ast.NotIn() as test], [ast.List(items) | ast.Tuple(items)]):
                inside = isinstance(test, ast.In) == holds
                parts = [self._compare(left, ast.Eq if inside else ast.NotEq, item) for item in items]
                return _join(parts, every=not inside)
            case ast.Compare(first, tests, rest) if all(type(test) in _OPPOSITE for test in tests):
                kinds = [type(test) if holds else _OPPOSITE[type(test)] for test in tests]
                links = zip([first, *rest], kinds, rest, strict=False)
                return _join([self._compare(*link) for link in links], every=holds)
        raise ValueError(f"{ast.unparse(node)!r} is not a comparison")

    def _compare(self, left: ast.expr, test: type, right: ast.expr) -> Condition:
        difference = _add(self._side(left, right), self._side(right, left), -1)
        for _, name in difference.keys() - {_CONSTANT}:
            feature = self.features[name]
            if feature.categorical and not feature.ordered and test not in (ast.Eq, ast.NotEq):
                raise ValueError(f"{name} has no order, so compare it with ==, != or in")
        strict = test in (ast.Lt, ast.Gt, ast.NotEq)
        below, above = _inequality(difference, 1, strict), _inequality(difference, -1, strict)
        if test in (ast.Eq, ast.NotEq):
            return [[below], [above]] if strict else [[below, above]]
        return [[below if test in (ast.Lt, ast.LtE) else above]]

    def _side(self, node: ast.expr, other: ast.expr) -> _Sum:
        """Read one side of a comparison, in which a literal facing a category is that category's level."""
        facing = self._lone_feature(other)
        if facing and isinstance(node, ast.Constant | ast.UnaryOp):
            level = ast.literal_eval(node)
            if facing.levels:
                return {_CONSTANT: facing.position(level)}
            if isinstance(level, str) and facing.step is None:
                return {_CONSTANT: 0}  # the data has yet to say what the categories are
        return self._sum(node, lone=self._lone_feature(node) is not None)

    def _lone_feature(self, node: ast.expr) -> Feature | None:
        match node:
            case ast.Name(name) | ast.Call(ast.Name("old"), [ast.Name(name)]):
                return self.features[self._name(name)]
        return None

    def _sum(self, node: ast.expr, lone: bool = False) -> _Sum:
        match node:
            case ast.Constant(int() | float() as number) if math.isfinite(number):
                return {_CONSTANT: float(number)}
            case ast.Call(ast.Name("change"), [ast.Name(name)], []):
                return {("new", self._name(name)): 1, ("old", self._name(name)): -1}
            case ast.Name(name) | ast.Call(ast.Name("old"), [ast.Name(name)], []):
                name = self._name(name)
                if self.features[name].categorical and not lone:
                    raise ValueError(f"{name} is a category, so it cannot be added or multiplied")
                return {("new" if isinstance(node, ast.Name) else "old", name): 1}
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, inner):
                return _add({}, self._sum(inner), -1 if isinstance(sign, ast.USub) else 1)
            case ast.BinOp(left, ast.Add() | ast.Sub() as sign, right):
                return _add(self._sum(left), self._sum(right), -1 if isinstance(sign, ast.Sub) else 1)
            case ast.BinOp(left, ast.Mult() | ast.Div() as operator, right):
                first, second = self._sum(left), self._sum(right)
                multiplies = isinstance(operator, ast.Mult)
                if second.keys() == {_CONSTANT} and (multiplies or second[_CONSTANT]):
                    return _add({}, first, second[_CONSTANT] if multiplies else 1 / second[_CONSTANT])
                if first.keys() == {_CONSTANT} and multiplies:
                    return _add({}, second, first[_CONSTANT])
        raise ValueError(f"{ast.unparse(node)!r} is not linear in features, change(...) and old(...)")

    def _name(self, written: str) -> str:
        name = self.quoted.get(written, written)
        if name not in self.features:
            raise ValueError(f"{name!r} is not a feature of the spec.{suggest(name, self.features)}")
        return name


def _add(left: _Sum, right: _Sum, factor: float) -> _Sum:
    return {term: left.get(term, 0) + factor * right.get(term, 0) for term in left | right}


def _inequality(difference: _Sum, sign: int, strict: bool) -> Inequality:
    new, old = (
        {name: sign * factor for (time, name), factor in difference.items() if time == wanted and factor}
        for wanted in ("new", "old")
    )
    return Inequality(new, old, float(-sign * difference.get(_CONSTANT, 0)), strict)


def _join(parts: list[Condition], every: bool) -> Condition:
    sizes = [len(part) for part in parts]
    if (math.prod(sizes) if every else sum(sizes)) > MAX_RULE_CASES:
        raise ValueError(f"it has more than the limit of {MAX_RULE_CASES} cases; split it into several rules")
    if every:
        return [[inequality for case in cases for inequality in case] for cases in product(*parts)]
    return [case for part in parts for case in part]
