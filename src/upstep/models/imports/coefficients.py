"""Read a rule from a table of coefficients or points."""

import warnings
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from upstep.errors import ModelError, UpstepWarning
from upstep.files.cells import MISSING_WORDS, YES_NO
from upstep.files.columns import header_key, listing
from upstep.models.imports.lines import Line, read_lines
from upstep.models.imports.notation import (
    JOINER,
    Interval,
    read_array,
    read_cap,
    read_formula_term,
    read_interval,
)
from upstep.models.imports.seen import Seen
from upstep.models.imports.terms import OTHER, Imported, Term, scaled_rule, unscored_levels
from upstep.models.points import AT_MOST, BASE
from upstep.models.scales import Points
from upstep.models.scorecard import MISSING, SLOPE
from upstep.spec import Level, match_key, show, suggest

_INTERCEPT = ("intercept", "const", "constant", "base", "basepoints", "bias")
_NO_BASELINE = (BASE, "basepoints")  # upstep and scorecardpy write these, and a line for every category
_BLANKS = (MISSING, "missing", *MISSING_WORDS)  # where several have a line, the first is the missing value
_HINT = (
    "Check for rounded edges, special codes that the spec does not list, and a base line that the table "
    "lacks (optbinning leaves out `intercept_`). A fitted optbinning Scorecard imports exactly."
)


def read_coefficients(
    source: Any, seen: Seen, cutoff: float | None, lower_is_better: bool, checked: bool
) -> tuple[Imported, Points]:
    """Return the rule and the scale of its totals. `checked` says that original scores will be compared."""
    features, (lines, is_points) = seen.spec.features, read_lines(source)
    by_feature: dict[str, list[Line]] = defaultdict(list)
    base, complete = 0.0, False
    for line in lines:
        plain = None if line.term in features else header_key(line.term).strip("()")
        if plain == "cutoff":
            cutoff = line.weight if cutoff is None else cutoff
            lower_is_better |= match_key(line.label) == AT_MOST
        elif plain in _INTERCEPT:
            base += line.weight
            complete |= line.term in _NO_BASELINE
        else:
            name, label = _feature_of(line, seen)
            by_feature[name].append(replace(line, label=label))
    if cutoff is None and is_points:
        raise ModelError("a points table needs the lowest score that is approved: give it with --cutoff.")

    readers = {name: _Reader(name, by_feature[name], seen, complete) for name in features}
    for reader in readers.values():
        reader.settle_baseline(is_points)
    if not checked and (grouped := {name: own for name, own in readers.items() if own.has_groups}):
        _warn_unchecked(grouped, base)
    scale = Points(base=base, cutoff=cutoff or 0.0, lower_is_better=lower_is_better)
    rule = scaled_rule({name: reader.term for name, reader in readers.items()}, scale)
    return replace(rule, points=scale if is_points else None, hint=_HINT), scale


def _feature_of(line: Line, seen: Seen) -> tuple[str, str]:
    """Match a line to a feature. A dummy may be written Job_Office, Job=Office or C(Job)[T.Office]."""
    features = seen.spec.features
    names = {header_key(name): name for name in features}
    if line.term in features or header_key(line.term) in names:
        return line.term if line.term in features else names[header_key(line.term)], line.label or SLOPE
    factor, level = read_formula_term(line.term)
    if header_key(factor) in names and not line.label:
        name = factor if factor in features else names[header_key(factor)]
        return name, SLOPE if level is None else f"[{level!r}]"
    for name in sorted(features, key=len, reverse=True):
        if not line.label and line.term.lower().startswith(name.lower()):
            rest = line.term[len(name) :]
            level = rest.lstrip("_=: ")
            # Age2 is more likely a square than the dummy of an age.
            known = seen.levels(name) if name in seen.categorical or rest[0] == "=" else []
            if match_key(level) in map(match_key, known) or (len(level) > 1 and match_key(level) in YES_NO):
                return name, f"[{level!r}]"
            if match_key(level) in _BLANKS and level:
                return name, MISSING
    raise ModelError(
        f"the table's {line.term!r} is not a feature or category of the spec.{suggest(line.term, features)}"
    )


class _Reader:
    """Makes a term of one feature's lines."""

    def __init__(self, name: str, lines: list[Line], seen: Seen, complete: bool) -> None:
        self.name, self.seen, self.term, self.complete = name, seen, Term(), complete
        self.feature = seen.spec.features[name]
        self._known = set(map(match_key, seen.levels(name))) if name in seen.categorical else set()
        self._given: dict[str, float] = {}
        self.weights = [line.weight for line in lines]
        labels = [line.label for line in lines]
        # optbinning ends each feature with its groups of special codes, and then this line.
        self._ends_as_optbinning = labels[-1:] == ["Missing"] and not complete
        # [1, 2] is a pair of categories, unless it stands among intervals.
        self._has_arrays = name in seen.categorical or any(
            read_array(label) is not None and not read_interval(label) for label in labels
        )
        self._has_arrays |= labels[-2:] == ["Special", "Missing"] and "inf" not in labels[0]
        self.has_groups, self.pairs = False, dict[Level, str]()

        bins, words = [], []
        for line in lines:
            for label in [line.label] if self._is_known(line.label) else line.label.split(JOINER):
                if (members := self._members(label)) is not None:
                    for member in members:
                        self._add(self.term.categories, member, line.weight)
                elif cap := read_cap(label):
                    self.term.cap = cap
                    words.append(replace(line, label=SLOPE))
                elif not self._is_known(label) and (interval := read_interval(label)):
                    bins.append((interval, label, line.weight))
                else:
                    words.append(replace(line, label=label))
        if bins:
            self._set_bins(sorted(bins))
        self._read_words(words)

    def settle_baseline(self, is_points: bool) -> None:
        """Give 0 to the one category that has no line, if this kind of table leaves one out."""
        name, term = self.name, self.term
        if not term.categories or term.other is not None:
            return
        (first, weight), *rest = term.categories.items()
        if not (rest or is_points or name in self.seen.categorical) and YES_NO.get(match_key(first)):
            self.term = Term(weight, missing=term.missing)  # the dummy of a yes/no column is the column
            return
        if self.complete or self.has_groups:
            # A category that only the rows hold is unseen, and is referred.
            absent = unscored_levels(name, term, self.seen) if self.feature.levels else []
        elif len(absent := unscored_levels(name, term, self.seen)) == 1:
            term.unlisted, is_private = 0.0, match_key(absent[0]) in self.seen.private(name)
            if is_points or is_private:
                pooled = f" It is rare, so the model calls it {OTHER}, which takes any unlisted value."
                _warn(f"{name} has no line for {listing(absent)}, so that gets 0.{pooled * is_private}")
            return
        if absent:
            raise ModelError(
                f"{name} has no line for {listing(absent)}. Add the lines, or list in the spec only the "
                "categories that the rule scores."
            )

    def _is_known(self, label: str) -> bool:
        return match_key(label) in self._known

    def _names_a_group(self, label: str) -> bool:
        is_category = self._is_known(label) and match_key(label) not in map(match_key, self.feature.special)
        return (label == "Special" or self._ends_as_optbinning) and not is_category

    def _members(self, label: str) -> list[str] | None:
        return read_array(label) if self._has_arrays and not self._is_known(label) else None

    def _add(self, weights: dict[Level, float], level: Level, weight: float) -> None:
        if (key := match_key(level)) not in self._given:
            weights[level] = self._given[key] = weight
        elif self._given[key] != weight:
            raise ModelError(f"the table gives {self.name} {level!r} twice, ignoring case and spacing.")

    def _read_words(self, lines: list[Line]) -> None:
        """Read the lines that are neither intervals nor arrays."""
        name, term = self.name, self.term
        is_binned = bool(term.bins or term.categories)
        if slopes := [line.weight for line in lines if line.label == SLOPE]:
            if len(slopes) > 1:
                raise ModelError(f"the table gives the coefficient of {name} twice.")
            term.slope = slopes[0]
        if bool(slopes) + bool(term.bins) + bool(term.categories) > 1:
            raise ModelError(f"{name} has more than one of a coefficient, bins and categories.")
        is_number = bool(slopes or term.bins)

        words = _BLANKS[:2] if self.complete and not is_number else _BLANKS  # there, ? may be a category
        blanks = [line for line in lines if match_key(line.label) in words]
        if not (is_binned and self._ends_as_optbinning):
            blanks = [line for line in blanks if not self._is_known(line.label)]
        blanks.sort(key=lambda line: _BLANKS.index(match_key(line.label)))
        if len({line.weight for line in blanks if is_number or line.label == blanks[0].label}) > 1:
            labels = listing(line.label for line in blanks)
            raise ModelError(f"{name} has more than one line for missing values: {labels}.")
        term.missing = blanks[0].weight if blanks else None

        groups = []
        for line in lines:
            label = line.label
            if label == SLOPE or line in (blanks if is_number else blanks[:1]):
                continue
            if is_number and (code := _number(label.removeprefix("code "))) is not None:
                self._add(term.codes, code, line.weight)
            elif label == OTHER and not is_number:
                term.other = line.weight
            elif is_binned and self._names_a_group(label):
                groups.append(line)
            elif is_number:
                raise ModelError(f"the line {label!r} of {name} is neither an interval nor a special code.")
            else:
                self._add(term.categories, label, line.weight)
        if groups:
            self._read_groups(groups)

    def _read_groups(self, groups: list[Line]) -> None:
        """Give the spec's special codes the points of lines that name a group of codes, and no code."""
        self.has_groups = True
        codes = [code for code in self.feature.special if match_key(code) not in self._given]
        for line in [line for line in groups if match_key(line.label) in map(match_key, codes)]:
            self._add(self.term.codes, line.label, line.weight)
            groups, codes = [own for own in groups if own is not line], _without(codes, line.label)
        used = [line for line in groups if line.rows > 0]
        if len(groups) != len(codes):
            groups = used or groups
        if len({line.weight for line in groups}) == 1 and codes:
            groups = groups[:1] * len(codes)
        elif len(groups) == len(codes):
            self.pairs = {code: line.label for code, line in zip(codes, groups, strict=True)}
        elif groups and (codes or used):
            raise ModelError(
                f"the table does not say which values of {self.name} are {listing(g.label for g in groups)}. "
                f"List one `special` code for each such line in the spec, write the codes in place of the "
                f"name (-9{JOINER}-8), or pass the fitted Scorecard."
            )
        for code, line in zip(codes, groups, strict=False):
            self._add(self.term.codes, code, line.weight)

    def _set_bins(self, bins: list[tuple[Interval, str, float]]) -> None:
        """Check that the intervals cover every number once."""
        for interval, label, _ in bins:
            if interval.low >= interval.high:
                raise ModelError(
                    f"the bin {label!r} of {self.name} is empty. Write its edges with more digits."
                )
        for (left, first, _), (right, second, _) in pairwise(bins):
            if left.high != right.low:
                raise ModelError(f"the bins {first!r} and {second!r} of {self.name} overlap or leave a gap.")
        if (bins[0][0].low, bins[-1][0].high) != (-np.inf, np.inf):
            raise ModelError(
                f"the bins of {self.name} must run from -inf to inf, so that every value has points."
            )
        self.term.edges = tuple(interval.high for interval, _, _ in bins[:-1])
        self.term.bins = [weight for _, _, weight in bins]


def _warn_unchecked(readers: dict[str, _Reader], base: float) -> None:
    """Say what an optbinning table leaves open."""
    doubts = ["its edges are rounded"] * any(reader.term.edges for reader in readers.values())
    if plain := [name for name, reader in readers.items() if not reader.term.codes]:
        doubts.append(f"the spec lists no special codes of {listing(plain)}, so those lines are unused")
    if coded := [name for name, reader in readers.items() if reader.term.codes and not reader.pairs]:
        doubts.append(
            f"the spec's special codes of {listing(coded)} got the points of the Special line, which is "
            "wrong if the card was fitted without those codes"
        )
    for name, reader in readers.items():
        if pairs := ", ".join(f"{show(code)} as {label!r}" for code, label in reader.pairs.items()):
            doubts.append(f"the codes of {name} were taken in the spec's order ({pairs})")
    if not base and all(min(reader.weights) == 0 for reader in readers.values()):
        doubts.append("it seems to be intercept_based, and has no base line")
    if doubts:
        _warn(
            f"The table may not score as the original does: {'; '.join(doubts)}. Check it against a column "
            "of original scores (--scores), or import the fitted Scorecard."
        )


def _without(codes: list[Any], label: str) -> list[Any]:
    return [code for code in codes if match_key(code) != match_key(label)]


def _number(text: str) -> float | None:
    try:
        return float(text) if np.isfinite(float(text)) else None
    except ValueError:
        return None


def _warn(message: str) -> None:
    warnings.warn(message, UpstepWarning, stacklevel=2)
