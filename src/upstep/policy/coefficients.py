"""Read a rule from a table of coefficients or points."""

import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from upstep.errors import ModelError
from upstep.files.cells import MISSING_WORDS
from upstep.files.columns import Columns, header_key, listing
from upstep.files.part import Part
from upstep.people.frames import column_names
from upstep.people.partitions import open_table
from upstep.response.scorecard import MISSING, SLOPE
from upstep.spec import Feature, Spec, match_key, suggest

_FEATURE = ("feature", "variable", "term", "name", "characteristic", "predictor")
_WEIGHT = ("points", "coefficient", "coef", "weight", "estimate", "beta", "score")
_VALUE = ("value", "bin", "level", "category", "attribute", "range")
_INTERCEPT = ("intercept", "const", "constant", "base", "basepoints", "bias")
_END = r"\s*([+-]?(?:inf(?:inity)?|[\d.]+(?:e[+-]?\d+)?))\s*"
_INTERVAL = re.compile(rf"([(\[]){_END},{_END}([)\]])|([<>]=?){_END}", re.IGNORECASE)


@dataclass(frozen=True)
class Imported:
    """A rule as its source states it: the keys that it sets on each feature, and its weights in order."""

    keys: dict[str, dict[str, Any]]
    weights: dict[str, list[float]]
    intercept: float


def read_coefficients(source: Any, spec: Spec, cutoff: float | None, lower_is_better: bool) -> Imported:
    entries: dict[str, dict[str, float]] = defaultdict(dict)
    intercept, stated_cutoff, is_points = 0.0, None, False
    for term, value, weight, is_points in _lines(source):  # noqa: B007
        plain = header_key(term).strip("()")
        if plain == "cutoff" and term not in spec.features:
            stated_cutoff = weight
        elif plain in _INTERCEPT and term not in spec.features:
            intercept += weight
        else:
            name, label = _feature_of(term, value, spec)
            if label in entries[name]:
                raise ModelError(f"the table gives {name} {label!r} twice.")
            entries[name][label] = weight
    cutoff = stated_cutoff if cutoff is None else cutoff
    if cutoff is None and is_points:
        raise ModelError("a points table needs the lowest score that is approved: give it with --cutoff.")
    sign = -1 if lower_is_better else 1
    keys, weights = {}, {}
    for name, feature in spec.features.items():
        signed = {label: sign * weight for label, weight in entries[name].items()}
        keys[name], weights[name] = _interpret(name, feature, signed)
    return Imported(keys, weights, sign * (intercept - (cutoff or 0.0)))


def _lines(source: Any) -> list[tuple[str, str, float, bool]]:
    is_frame = hasattr(source, "columns")
    names = tuple(map(str, column_names(source))) if is_frame else _FEATURE + _WEIGHT + _VALUE
    part: Part = open_table(source, Columns(optional=names, everything=True)).apply(lambda part: part)
    found = {header_key(name): name for name in part.columns}
    term, weight, value = (
        next((found[k] for k in keys if k in found), None) for keys in (_FEATURE, _WEIGHT, _VALUE)
    )
    term = term or next(iter(part.columns))  # R and pandas leave the column of names unnamed
    if weight is None:
        raise ModelError(
            f"the table needs a column named one of {listing(_WEIGHT)}. It has {listing(part.columns)}."
        )
    terms, cells = part.series(term).cast(pl.String).fill_null(""), part.series(weight)
    numbers = part.numbers(weight)[0]
    values = part.series(value).cast(pl.String).fill_null("") if value else [""] * part.rows
    lines: list[tuple[str, str, float, bool]] = []
    for row, (name, label, number) in enumerate(zip(terms, values, numbers, strict=True)):
        if number is None or number != number:
            raise ModelError(f"row {row}, column {weight!r}: {cells[row]!r} is not a number.")
        # A scorecard often names a feature only on its first line.
        name = name.strip().removeprefix("'") or (lines[-1][0] if lines else "")
        lines.append(
            (name, label.strip().removeprefix("'"), float(number), header_key(weight) in ("points", "score"))
        )
    return lines


def _feature_of(term: str, value: str, spec: Spec) -> tuple[str, str]:
    """Match a term to a feature. A dummy may be written Job_Office, Job=Office or C(Job)[T.Office]."""
    names = {header_key(name): name for name in spec.features}
    if header_key(term) in names:
        return term if term in spec.features else names[header_key(term)], value or SLOPE
    dummy = re.sub(r"^(?:C\((.+)\)|(.+))\[(?:T\.)?(.+)\]$", r"\1\2=\3", term)
    for name in sorted(spec.features, key=len, reverse=True):
        level = dummy[len(name) :].lstrip("_=: ")
        known = match_key(level) in (*map(match_key, spec.features[name].levels), *MISSING_WORDS[1:])
        if not value and dummy.lower().startswith(name.lower()) and known:
            return name, level
    raise ModelError(
        f"the table's {term!r} is not a feature or category of the spec.{suggest(term, spec.features)}"
    )


def _interpret(name: str, feature: Feature, entries: dict[str, float]) -> tuple[dict[str, Any], Any]:
    """Return the keys that a feature's lines imply, and its weights in slot order."""
    own = set(map(match_key, feature.levels))
    absent = [
        k for k in entries if match_key(k) in (MISSING, "missing", *MISSING_WORDS) and match_key(k) not in own
    ]
    missing = [entries.pop(label) for label in absent]
    if len(missing) > 1:
        raise ModelError(f"{name} has more than one line for missing values: {listing(absent)}.")
    intervals = {
        label: match
        for label in entries
        if match_key(label) not in own and (match := _INTERVAL.fullmatch(label))
    }
    if not intervals and SLOPE not in entries and (entries or feature.categorical):
        given = {match_key(label): weight for label, weight in entries.items()}
        levels = [*feature.levels, *(label for label in entries if match_key(label) not in own)]
        if len(levels) - len(given) > 1 and given:  # one level may be the baseline, which has no line
            raise ModelError(
                f"{name} has no line for {listing(k for k in levels if match_key(k) not in given)}."
            )
        listed = tuple(
            level for level in levels if level not in feature.special or level in (feature.categories or ())
        )
        keys = {"categories": listed, "missing": bool(missing), "min": None, "max": None, "step": None}
        ordered = Feature(role="unactionable", categories=listed, special=feature.special).levels
        return keys, [given.get(match_key(level), 0.0) for level in ordered] + missing

    edges, weights = _bins(name, intervals, entries) if intervals else (None, [entries.get(SLOPE, 0.0)])
    if intervals and SLOPE in entries:
        raise ModelError(f"{name} has both a coefficient and bins.")
    try:
        codes = {
            float(k.removeprefix("code ")): w for k, w in entries.items() if k not in intervals and k != SLOPE
        }
    except ValueError:
        raise ModelError(
            f"{name} has lines that are neither intervals nor codes, among {listing(entries)}."
        ) from None
    for code in map(float, feature.special):  # the source scores these as the numbers that they look like
        codes.setdefault(code, weights[0] * code if edges is None else weights[np.searchsorted(edges, code)])
    missing = missing if entries else [0.0]
    keys = {"bins": edges, "special": tuple(codes), "missing": bool(missing), "categories": None}
    return keys, [*weights, *codes.values(), *missing]


def _bins(
    name: str, intervals: dict[str, re.Match[str]], entries: dict[str, float]
) -> tuple[tuple[float, ...], list[float]]:
    """Hold each interval as (low, high], in floats, and check that together they cover every number."""
    bins = []
    for label, match in intervals.items():
        opening, low, high, closing, test, end = match.groups()
        if test:
            opening, closing = ("[", "]") if "=" in test else ("(", ")")
            low, high = (end, "inf") if ">" in test else ("-inf", end)
        ends = [(float(low), opening == "["), (float(high), closing == ")")]
        low, high = (float(np.nextafter(v, -np.inf)) if lower and np.isfinite(v) else v for v, lower in ends)
        bins.append((low, high, label))
    bins.sort()
    for (_, high, first), (low, _, second) in pairwise(bins):
        if high != low:
            raise ModelError(f"the bins {first!r} and {second!r} of {name} overlap or leave a gap.")
    if (bins[0][0], bins[-1][1]) != (-np.inf, np.inf):
        raise ModelError(f"the bins of {name} must run from -inf to inf, so that every value has points.")
    return tuple(high for _, high, _ in bins[:-1]), [entries[label] for _, _, label in bins]
