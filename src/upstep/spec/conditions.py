"""Parse the text of a condition into a tree of tests. The text is never evaluated."""

import ast
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from keyword import iskeyword

from upstep.spec.feature import Feature
from upstep.spec.limits import MAX_RULE_CHARACTERS
from upstep.spec.names import suggest

ROUNDING = 1e-13  # the relative error allowed when raw values are compared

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
    """`Σ new[f]·(new value of f) + Σ old[f]·(old value of f) <= bound`, or `<` if strict.

    It is about amounts, so it is false where one of its features is missing or a special code.
    """

    new: Mapping[str, float]
    old: Mapping[str, float]
    bound: float
    strict: bool

    def opposite(self) -> "Inequality":
        new, old = ({name: -factor for name, factor in own.items()} for own in (self.new, self.old))
        return Inequality(new, old, -self.bound, not self.strict)


@dataclass(frozen=True)
class Among:
    """A feature has one of some values or, if not `inside`, none of them.

    A value is a number, a category's position, or None for a missing one.
    """

    name: str
    values: frozenset[float | None]
    inside: bool = True
    old: bool = False  # the value before the move


@dataclass(frozen=True)
class Joined:
    """All of the parts hold or, if not `every`, at least one."""

    parts: tuple["Condition", ...]
    every: bool


Condition = Inequality | Among | Joined


def parse_condition(text: str, features: Mapping[str, Feature], holds: bool = True) -> Condition:
    """Parse a condition, or its opposite. A fault raises a ValueError that quotes the text."""
    if len(text) > MAX_RULE_CHARACTERS:
        raise ValueError(f"a rule is over the limit of {MAX_RULE_CHARACTERS:,} characters")
    parser = _Parser(features)
    source = " ".join(re.sub(r"`([^`]+)`", parser.stand_in, text).splitlines()).strip()
    try:
        return parser.condition(ast.parse(source, mode="eval").body, holds)
    except (SyntaxError, RecursionError, MemoryError, OverflowError):
        hint = "Compare with <=, >=, ==, !=, < or >, and put `backticks` around names with spaces"
        raise ValueError(f"cannot read the rule {text!r}. {hint}") from None
    except ValueError as error:
        raise ValueError(f"in the rule {text!r}: {error}") from None


def tests(condition: Condition) -> Iterator[Inequality | Among]:
    """Yield the leaves of a condition."""
    if isinstance(condition, Joined):
        for part in condition.parts:
            yield from tests(part)
    else:
        yield condition


def named_in(condition: Condition) -> set[str]:
    """Return the features that a condition names."""
    names = ([test.name] if isinstance(test, Among) else [*test.new, *test.old] for test in tests(condition))
    return {name for own in names for name in own}


def quote(name: str) -> str:
    """Write a feature's name as a rule needs it."""
    return name if name.isascii() and name.isidentifier() and not iskeyword(name) else f"`{name}`"


class _Parser:
    def __init__(self, features: Mapping[str, Feature]) -> None:
        self.features = features
        self.quoted: dict[str, str] = {}

    def stand_in(self, match: re.Match[str]) -> str:
        name = f"__quoted_{len(self.quoted)}"
        self.quoted[name] = match[1]
        return name

    def condition(self, node: ast.expr, holds: bool) -> Condition:
        match node:
            case ast.UnaryOp(ast.Not(), inner):
                return self.condition(inner, not holds)
            case ast.BoolOp(operator, values):
                parts = tuple(self.condition(value, holds) for value in values)
                return Joined(parts, every=isinstance(operator, ast.And) == holds)
            case ast.Call(ast.Name("missing"), [ast.Name(name)], []):
                return Among(self._name(name), frozenset([None]), holds)
            case ast.Compare(left, [ast.In() | ast.NotIn() as test], [ast.List(items) | ast.Tuple(items)]):
                inside = isinstance(test, ast.In) == holds
                if among := self._among(left, items, inside):
                    return among
                parts = tuple(self._compare(left, ast.Eq if inside else ast.NotEq, item) for item in items)
                return Joined(parts, every=not inside)
            case ast.Compare(first, operators, rest) if all(type(own) in _OPPOSITE for own in operators):
                kinds = [type(own) if holds else _OPPOSITE[type(own)] for own in operators]
                links = zip([first, *rest], kinds, rest, strict=False)
                return Joined(tuple(self._compare(*link) for link in links), every=holds)
        raise ValueError(f"{ast.unparse(node)!r} is not a comparison, or a test such as missing(Name)")

    def _among(self, subject: ast.expr, items: list[ast.expr], inside: bool) -> Among | None:
        """Read a test of one feature against literal values, if that is what this is."""
        name = self._lone_name(subject)
        if name is None or not all(map(_is_literal, items)):
            return None
        values = frozenset(self._side(item, subject)[_CONSTANT] for item in items)
        return Among(name, values, inside, old=isinstance(subject, ast.Call))

    def _compare(self, left: ast.expr, test: type, right: ast.expr) -> Condition:
        equality = test in (ast.Eq, ast.NotEq)
        for subject, other in ((left, right), (right, left)) if equality else ():
            if among := self._among(subject, [other], test is ast.Eq):
                return among
        difference = _add(self._side(left, right), self._side(right, left), -1)
        for _, name in difference.keys() - {_CONSTANT}:
            feature = self.features[name]
            if feature.categorical and not feature.ordered and not equality:
                raise ValueError(f"{name} has no order, so compare it with ==, != or in")
        strict = test in (ast.Lt, ast.Gt, ast.NotEq)
        below, above = _inequality(difference, 1, strict), _inequality(difference, -1, strict)
        if equality:
            return Joined((below, above), every=not strict)
        return below if test in (ast.Lt, ast.LtE) else above

    def _side(self, node: ast.expr, other: ast.expr) -> _Sum:
        """Read one side of a comparison, in which a literal facing a category is that category's level."""
        if (name := self._lone_name(other)) and _is_literal(node):
            facing, level = self.features[name], ast.literal_eval(node)
            if facing.levels:
                return {_CONSTANT: float(facing.position(level))}
            if isinstance(level, str) and level.casefold() in ("no", "yes"):
                return {_CONSTANT: float(level.casefold() == "yes")}
            if facing.categorical or (isinstance(level, str) and facing.may_have_levels):
                return {_CONSTANT: 0.0}  # the data has yet to say what the categories are
        return self._sum(node, lone=self._lone_name(node) is not None)

    def _lone_name(self, node: ast.expr) -> str | None:
        match node:
            case ast.Name(name) | ast.Call(ast.Name("old"), [ast.Name(name)]):
                return self._name(name)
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
        hint = ". Write a ratio as Loan > 0.9 * Value" * ("/" in ast.unparse(node))
        raise ValueError(f"{ast.unparse(node)!r} is not linear in features, change(...) and old(...){hint}")

    def _name(self, written: str) -> str:
        name = self.quoted.get(written, written)
        if name not in self.features:
            raise ValueError(f"{name!r} is not a feature of the spec.{suggest(name, self.features)}")
        return name


def _is_literal(node: ast.expr) -> bool:
    match node:
        case ast.Constant() | ast.UnaryOp(ast.USub() | ast.UAdd(), ast.Constant(int() | float())):
            return True
    return False


def _add(left: _Sum, right: _Sum, factor: float) -> _Sum:
    return {term: left.get(term, 0) + factor * right.get(term, 0) for term in left | right}


def _inequality(difference: _Sum, sign: int, strict: bool) -> Inequality:
    new, old = (
        {name: sign * factor for (time, name), factor in difference.items() if time == wanted and factor}
        for wanted in ("new", "old")
    )
    return Inequality(new, old, float(-sign * difference.get(_CONSTANT, 0)), strict)
