"""A rule as its source states it, and how each of its terms fits a feature of the spec."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from upstep.errors import ModelError
from upstep.files.columns import listing
from upstep.models.imports.seen import Seen
from upstep.models.scales import Points
from upstep.people.encode import People
from upstep.people.knockouts import meets
from upstep.people.labels import label_key
from upstep.spec import Feature, Level, Spec, match_key
from upstep.spec.conditions import Inequality, named_in, parse_condition, tests
from upstep.spec.feature import NUMERIC_KEYS, UNBOUNDED
from upstep.spec.privacy import OTHER


@dataclass
class Term:
    """One feature's part of the score: a slope, bins or categories. With none, the source ignores it."""

    slope: float | None = None
    cap: tuple[float, float] | None = None
    edges: tuple[float, ...] = ()  # a bin includes its upper end
    bins: list[float] = field(default_factory=list)
    categories: dict[Level, float] = field(default_factory=dict)
    codes: dict[Level, float] = field(default_factory=dict)
    missing: float | None = None
    other: float | None = None  # of a pooled category, which takes any value that is not listed
    unlisted: float | None = None  # of each category that the source scores without naming it


@dataclass(frozen=True)
class Verdicts:
    """What the original makes of some rows."""

    scores: np.ndarray  # on the imported rule's scale, or NaN where unknown
    approved: np.ndarray
    precision: float = 0.0  # the relative error of one step of its arithmetic, if coarser than a double's
    rounding: float = 0.0  # how far its scores may have been rounded in writing


@dataclass(frozen=True)
class Imported:
    """A rule whose terms point toward approval."""

    terms: dict[str, Term]
    intercept: float
    points: Points | None = None
    original: Callable[[Spec, People], Verdicts] | None = None
    hint: str = ""  # why the import may differ from the original, and what to do then


def scaled_rule(terms: dict[str, Term], scale: Points) -> Imported:
    """Turn terms that add up to a total into a rule that approves from 0.

    A total that equals the cutoff is approved, so the intercept allows for the rounding of their sum.
    """
    fixed = [[abs(weight) for weight in _fixed_weights(term)] for term in terms.values()]
    numbers = np.array([scale.base, scale.cutoff, *(weight for own in fixed for weight in own)])
    exact = (numbers * 1024 % 1 == 0).all() and not any(term.slope for term in terms.values())
    size = abs(scale.base) + abs(scale.cutoff) + sum(max(own, default=0) for own in fixed)
    slack = 0.0 if exact else (len(terms) + 2) * size * float(np.finfo(float).eps)
    signed = {name: _times(term, scale.sign) for name, term in terms.items()}
    return Imported(signed, scale.sign * (scale.base - scale.cutoff) + slack, scale)


def _fixed_weights(term: Term) -> list[float]:
    return [*term.bins, *term.categories.values(), *term.codes.values(), term.missing or 0, term.other or 0]


def _times(term: Term, factor: int) -> Term:
    single = {key: getattr(term, key) for key in ("slope", "missing", "other", "unlisted")}
    return replace(
        term,
        bins=[factor * weight for weight in term.bins],
        categories={level: factor * weight for level, weight in term.categories.items()},
        codes={code: factor * weight for code, weight in term.codes.items()},
        **{key: weight and factor * weight for key, weight in single.items()},
    )


def fit_term(name: str, term: Term, seen: Seen) -> tuple[dict[str, Any], list[float]]:
    """Return the keys that a term sets on its feature, and its weights in slot order."""
    if term.slope is None and not (term.bins or term.categories or term.codes):
        missing = term.missing or 0.0
        if name in seen.categorical or term.other is not None:
            term = Term(missing=missing, other=term.other, unlisted=term.unlisted or 0.0)
        else:
            term = Term(0.0, missing=missing)
    is_number = term.slope is not None or term.bins
    keys, weights = (_numbers if is_number else _categories)(name, term, seen)
    keys |= {"best": (), "worst": ()}  # the source has scored these already
    blank = [] if term.missing is None else [term.missing]
    return keys | {"missing": bool(blank)}, weights + blank


def unscored_levels(name: str, term: Term, seen: Seen) -> list[Level]:
    """List the categories of the spec or the rows that need a weight, and that the term does not name."""
    named = set(map(match_key, [*term.categories, *term.codes]))
    levels = seen.levels(name)
    absent = [level for level in levels if match_key(level) not in named]
    if not seen.spec.features[name].levels and len(named) <= 2:  # the encoder takes yes for true and 1
        absent = [level for level in absent if label_key(level) not in map(label_key, named)]
    referred = _knocked_out(name, [*term.categories, *term.codes, *levels], seen.spec)
    return [level for level in absent if match_key(level) not in referred]


def _numbers(name: str, term: Term, seen: Seen) -> tuple[dict[str, Any], list[float]]:
    special = seen.spec.features[name].special
    if words := [code for code in special if isinstance(code, str)]:
        raise ModelError(f"the rule scores {name} as a number, so {listing(words)} cannot be a special code.")
    codes = {float(code): weight for code, weight in term.codes.items()}
    for code in map(float, special):  # the source scores these as the numbers that they look like
        capped = float(np.clip(code, *term.cap or UNBOUNDED))
        amount = term.bins[np.searchsorted(term.edges, code)] if term.slope is None else term.slope * capped
        codes.setdefault(code, amount)
    keys = dict.fromkeys(("categories", "other", "switch_cost")) | {
        "ordered": False,
        "cap": term.cap,
        "bins": term.edges if term.bins else None,
        "special": tuple(codes),
    }
    return keys, [*(term.bins or [term.slope or 0.0]), *codes.values()]


def _categories(name: str, term: Term, seen: Seen) -> tuple[dict[str, Any], list[float]]:
    feature, named = seen.spec.features[name], term.categories | term.codes
    spellings: dict[str, Level] = {}
    for level in [*seen.levels(name), *named]:
        spellings.setdefault(match_key(level), level)
    weights = {match_key(level): weight for level, weight in named.items()}

    pooled, private = term.other, seen.private(name)
    default = term.unlisted if term.other is None else term.other
    for key in map(match_key, unscored_levels(name, term, seen) if default is not None else ()):
        if key in private:
            pooled = default
        elif default is not None:
            weights[key] = default
    other = feature.other if feature.other is not None and match_key(feature.other) in weights else None
    if pooled is not None and (other is None or weights[match_key(other)] != pooled):
        other = spellings.setdefault(OTHER, OTHER)
        weights[OTHER] = pooled
    lowest = min(weights.values(), default=0.0)
    for key in _knocked_out(name, list(spellings.values()), seen.spec) - private:
        weights.setdefault(key, lowest)  # whoever has it is referred, so the source need not score it

    levels = [level for key, level in spellings.items() if key in weights]
    if not levels:
        raise ModelError(f"nothing names the categories of {name}. List them, or give reference rows.")
    codes = set(map(match_key, [*feature.special, *term.codes, *[OTHER] * feature.ordered]))
    stated = set(map(match_key, feature.categories if isinstance(feature.categories, tuple) else ()))
    special = [level for level in levels if match_key(level) in codes]
    listed = [level for level in levels if match_key(level) not in codes - stated]
    if feature.ordered and listed != list(feature.categories or ()):
        raise ModelError(
            f"the spec orders the categories {listing(feature.categories or ())} of {name}, but the rule "
            f"scores {listing(listed)}. Make them the same."
        )
    keys: dict[str, Any] = dict.fromkeys(NUMERIC_KEYS)
    if not feature.categorical and _needs_order(name, seen.spec):
        listed, keys["ordered"] = _in_order_of_size(name, listed), True
    keys |= {"categories": tuple(listed), "special": tuple(special), "other": other}
    in_slots = [*listed, *(code for code in special if code not in listed)]
    return keys, [weights[match_key(level)] for level in in_slots]


def _needs_order(name: str, spec: Spec) -> bool:
    """Whether the spec says of a number what only ordered categories can keep."""
    feature, leaves = spec.features[name], (test for own in spec.knockouts() for test in tests(own))
    compared = any(isinstance(test, Inequality) and name in test.new for test in leaves)
    return compared or feature.direction in ("up", "down") or bool(feature.monotone)


def _in_order_of_size(name: str, levels: list[Level]) -> list[Level]:
    try:
        return sorted(levels, key=lambda level: float(label_key(level)))
    except ValueError:
        raise ModelError(
            f"the spec needs {name} in order, but the rule scores the categories {listing(levels)}. "
            "List them, lowest first, with ordered = true."
        ) from None


def _knocked_out(name: str, levels: list[Level], spec: Spec) -> set[str]:
    """Return the keys of the categories that a `[[refer]]` rule refers, whatever the rest of the row."""
    if not (spec.refer and levels):
        return set()
    feature = spec.features[name]
    if not feature.ordered:
        distinct = tuple({match_key(level): level for level in levels}.values())
        feature = Feature.model_construct(role=feature.role, categories=distinct)
    features, referred = spec.features | {name: feature}, set()
    for knockout in spec.refer:
        try:
            condition = parse_condition(knockout.when, features)
        except ValueError:
            continue  # the finished spec is checked, and says what is wrong
        if named_in(condition) == {name}:
            flags = meets(condition, features, {name: np.arange(len(feature.levels), dtype=float)})
            referred |= {match_key(feature.levels[place]) for place in np.flatnonzero(flags)}
    return referred
