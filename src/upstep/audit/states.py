"""Find special codes and blanks that a rule ranks against their own bad rate."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from upstep.display import percent
from upstep.models.interface import Model
from upstep.people.encode import People
from upstep.people.population import Sample
from upstep.spec import show
from upstep.spec.feature import BLANK, Code

LEVEL = 0.05  # the chance that noise alone puts any state on the list
LEAST_GAP = 0.15  # between two bad rates, in log-odds; on a large table, less can be certain and not matter
LEAST_LEAD = 0.05  # in standard deviations of the score: terms that are closer rank nobody
LEAST_APPROVAL_GAP = 0.2
LEAST_ROWS = 30  # on each side of a comparison
SAME_ROWS = 0.9  # states that share this much of their rows are one, whose weights mean nothing apart


@dataclass(frozen=True)
class Misranked:
    """A state that the rule puts above rows with a lower bad rate, or below rows with a higher one."""

    features: tuple[str, ...]  # several, if the same rows are in a state of each
    code: Code  # of the first, as a pin names it
    rows: int  # of the sample
    bad_rate: float
    others_bad_rate: float
    # With these, the others are all other rows. Without, they are the values that the state's points pass.
    approval_rates: tuple[float, float] | None = None

    @property
    def remedy(self) -> str:
        if self.approval_rates:
            return "A [[refer]] rule in the spec sends such rows to review, and leaves them out of training."
        return "Other features may explain this. To overrule it, add the pin to the feature in the spec."

    def __str__(self) -> str:
        first, *rest = self.features
        state = f"{first} {'is blank' if self.code == BLANK else f'= {show(self.code)}'}"
        state += f" and {len(rest)} more" * bool(rest)
        state += f" ({self.rows:,} rows, {percent(self.bad_rate, 0)} bad)"
        others = f"{percent(self.others_bad_rate, 0)} bad"
        if self.approval_rates:
            own, theirs = (percent(rate, 0) for rate in self.approval_rates)
            return f"{state}: {own} are approved, against {theirs} of the rest ({others})."
        more, end = ("more", "worst") if self.bad_rate > self.others_bad_rate else ("fewer", "best")
        return f"{state}: {more} points than values that are {others}. Pin: {end} = {json.dumps([self.code])}"


class _State(NamedTuple):
    rows: np.ndarray
    columns: list[int]
    code: Code


def find_misranked(model: Model, sample: Sample) -> tuple[Misranked, ...]:
    """List the surest first."""
    people, names = sample.people, model.spec.names()
    scores, terms = model.score(people.values), model.terms(people.values)
    states, found = _states(model, people), []
    for rows, columns, code in states:
        cases = list(_by_approval(people, rows, scores >= 0))
        feature = model.spec.features[names[column := columns[0]]]
        if len(columns) == 1 and code not in feature.pins:
            ordinary = ~feature.in_state(people.values[:, column])
            lead = (terms[column, rows].mean() - terms[column]) / (scores.std() or 1)
            cases += _by_points(people, rows, lead * ordinary)
        known = tuple(names[column] for column in columns), code, int(rows.sum()), _bad_rate(people, rows)
        found += [(errors, Misranked(*known, others, rates)) for errors, others, rates in cases]
    found.sort(key=lambda item: -item[0])
    return tuple(state for errors, state in found if 4 * len(states) * ndtr(-errors) < LEVEL)  # 4 tests each


def _states(model: Model, people: People) -> list[_State]:
    states: list[_State] = []
    for column, feature in enumerate(model.spec.features.values()):
        values = people.values[:, column]
        coded = [(values == own, code) for own, code in zip(feature.codes, feature.special, strict=True)]
        for rows, code in [*coded, (np.isnan(values), BLANK)]:
            if not LEAST_ROWS <= rows.sum() <= len(rows) - LEAST_ROWS:
                continue
            alike = (own for own in states if (own.rows & rows).sum() >= SAME_ROWS * (own.rows | rows).sum())
            if same := next(alike, None):
                same.columns.append(column)
            else:
                states.append(_State(rows, [column], code))
    return states


# A case is how sure it is, in standard errors; the others' bad rate; and any approval rates.
_Case = tuple[float, float, tuple[float, float] | None]


def _by_approval(people: People, rows: np.ndarray, approved: np.ndarray) -> Iterator[_Case]:
    """Find a state that is approved far more often than the rest though it does no better, or the reverse."""
    own, theirs = (float(np.average(approved[side], weights=people.weights[side])) for side in (rows, ~rows))
    rest = _bad_rate(people, ~rows)
    for way, side in ((1, approved), (-1, ~approved)):
        if way * (own - theirs) >= LEAST_APPROVAL_GAP and way * (_bad_rate(people, rows) - rest) >= 0:
            yield way * _excess(people, rows & side, ~rows & side), rest, (own, theirs)


def _by_points(people: People, rows: np.ndarray, lead: np.ndarray) -> Iterator[_Case]:
    """Set a state against the values with fewer points than it, and those with more."""
    for way in (1, -1):
        if (others := way * lead > LEAST_LEAD).any():
            yield way * _excess(people, rows, others), _bad_rate(people, others), None


def _bad_rate(people: People, rows: np.ndarray) -> float:
    return float(np.average(~people.favorable[rows], weights=people.weights[rows]))


def _excess(people: People, first: np.ndarray, second: np.ndarray) -> float:
    """Return by how many standard errors the first rows' bad rate is higher, or 0 if the gap is trivial."""
    if min(first.sum(), second.sum()) < LEAST_ROWS:
        return 0.0
    gap, pooled = _bad_rate(people, first) - _bad_rate(people, second), _bad_rate(people, first | second)
    if abs(gap) <= LEAST_GAP * pooled * (1 - pooled):
        return 0.0
    # Each row's variance, were the two rates the same. A large table's sample weighs the classes differently.
    both = people.weights * (first | second)
    variance = np.sum((both * (~people.favorable - pooled)) ** 2) / both.sum()
    return float(gap / np.sqrt(variance * (1 / both[first].sum() + 1 / both[second].sum())))
