"""What a model remembers of the people it was made for: enough for reasons and monitoring, and no row."""

from typing import Annotated, Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, FiniteFloat, NonNegativeInt

from upstep.errors import ModelError
from upstep.models.evidence import are_counts, effective_counts, total, weigh
from upstep.models.interface import Model
from upstep.models.performance import Performance, Share, measure_performance
from upstep.people.encode import People, take
from upstep.people.population import Census, Sample, classes_and_weights
from upstep.spec import Feature, Spec
from upstep.spec.document import Document
from upstep.spec.privacy import FEWEST_ROWS, blurred

ReasonMethod = Literal["cutoff", "all"]
# People. Those of weighted rows are scaled to the size of a plain sample that would be as sure.
Count = NonNegativeInt | Annotated[float, Field(ge=0, allow_inf_nan=False)]

NEAR_CUTOFF = 0.1  # the lowest tenth of the approved count as "at or slightly above" the cutoff
BANDS = (0.02, 0.1, 0.3)  # shares of the approved in which monitoring looks for bunching
DECILES = np.linspace(0.1, 0.9, 9)
SCORE = Feature(role="unactionable", missing=False)  # for monitoring, the score is one more number
FEWEST_AVERAGED = 3  # people in a mean, which would otherwise give away their values


class Cells(Document):
    edges: tuple[FiniteFloat, ...]
    counts: tuple[Count, ...]  # by decile or category, then special codes, then missing


class Profile(Cells):
    """One feature among the reference rows."""

    mean_term: FiniteFloat
    cutoff_term: FiniteFloat


class Referred(Document):
    """The shares of the table that were referred. Where rows have weights, these are upper bounds."""

    bad_values: Share = 0
    knocked_out: Share = 0
    features: dict[str, Share] = Field(default_factory=dict)  # for a bad value in each column


class Reference(Document):
    """The rows that were admitted, and how many were not."""

    rows: Count
    approved: Count
    band_tops: tuple[FiniteFloat, ...]
    band_counts: tuple[Count, ...]  # the rows with a score from 0 to each top
    features: dict[str, Profile]
    referred: Referred | None = None  # None if that is unknown
    counted: bool = False  # whether the weights were counts of people
    scores: Cells | None = None
    performance: Performance | None = None  # None if the rows had no labels

    def score_cells(self) -> Cells:
        """Return the scores by decile. Format 1 has only the denied, the bands and the rest."""
        below = np.array([0, 0, *self.band_counts, self.approved, self.approved], float)
        below[1:] += self.rows - self.approved
        edges = (np.nextafter(0, -1), *self.band_tops)
        return self.scores or Cells(edges=edges, counts=_written(np.diff(below)))


def describe_sample(model: Model, sample: Sample, census: Census | None = None) -> Reference:
    """Summarise the population that a sample stands for. The census of its table adds the referrals."""
    people = sample.people
    ones = census is not None and census.whole_weights and np.array_equal(census.weight, census.rows)
    if ones or not len(people.weights) or not np.ptp(people.weights):
        people = people if sample.plain.all() else take(people, np.flatnonzero(sample.plain))
        values, counted, weighed = people.values, False, None
    else:
        values, counted = people.values, are_counts(people)
        weighed = weigh(values, people.weights, counted)

    terms, scores = model.terms(values), model.score(values)
    weights = np.ones(len(values)) if weighed is None else weighed[0]
    passing, everyone = (_Ranked(scores, weighed, rows) for rows in (scores >= 0, np.isfinite(scores)))
    near = weights * _near_cutoff(scores, passing, everyone)
    means, cutoffs = terms @ weights / weights.sum(), terms @ near / near.sum()
    profiles = {}
    for column, (name, feature) in enumerate(model.spec.features.items()):
        own = np.ascontiguousarray(values[:, column])
        ordinary = ~feature.in_state(own)
        edges = () if feature.categorical else _edges(_Ranked(own, weighed, ordinary))
        counts = _written(effective_counts(count_cells(feature, edges, own, weighed)))
        # Where a blank or a code outscores every real value, the best real one must not pass for a shortfall.
        best = (
            () if ordinary.all() else _Ranked(terms[column], weighed, ordinary).discreet(np.array([np.inf]))
        )
        mean, at_cutoff = (min([own[column], *best]) for own in (means, cutoffs))
        profiles[name] = Profile(edges=edges, counts=counts, mean_term=mean, cutoff_term=at_cutoff)
    tops = everyone.discreet(passing.quantiles(BANDS))
    tops = tops[tops >= 0]
    bands = effective_counts(count_bands(tuple(tops), scores, weighed))
    rows, approved, *band_counts = _written(np.r_[bands.sum(), bands[1:].sum(), np.cumsum(bands[1:-1])])
    deciles = _edges(everyone)
    labels = people.favorable if len(people.favorable) else people.outcomes
    performance = measure_performance(scores, labels, weighed) if len(labels) else None
    return Reference(
        rows=rows,
        approved=approved,
        band_tops=tuple(tops.tolist()),
        band_counts=tuple(band_counts),
        features=profiles,
        referred=None if census is None else _referred(model.spec, census, sample.people),
        counted=counted,
        scores=Cells(
            edges=deciles, counts=_written(effective_counts(count_cells(SCORE, deciles, scores, weighed)))
        ),
        performance=performance if performance and performance.auc is not None else None,
    )


def count_cells(
    feature: Feature, edges: tuple[float, ...], values: np.ndarray, weighed: np.ndarray | None = None
) -> np.ndarray:
    """Total a feature's values in the cells of its profile, with shape (2, cells)."""
    missing = np.isnan(values)
    if feature.categorical:
        cells = np.where(missing, len(feature.levels), values).astype(np.intp)
        if weighed is None:
            return np.tile(np.bincount(cells, minlength=len(feature.levels) + 1).astype(float), (2, 1))
        return np.array([np.bincount(cells, own, len(feature.levels) + 1) for own in weighed], float)
    ordinary = np.where(feature.in_state(values), np.nan, values) if feature.special else values
    below = np.array([total(ordinary <= edge, weighed) for edge in (*edges, np.inf)]).T
    codes = [total(values == code, weighed) for code in feature.codes]
    return np.column_stack([np.diff(below, prepend=0), *codes, total(missing, weighed)])


def count_bands(tops: tuple[float, ...], scores: np.ndarray, weighed: np.ndarray | None) -> np.ndarray:
    """Total the denied, the scores up to each top in turn, and those above, with shape (2, cells)."""
    below = [total(scores < 0, weighed), *(total(scores <= top, weighed) for top in (*tops, np.inf))]
    return np.diff(np.column_stack(below), prepend=0)


def check_reference(reference: Reference, model: Model) -> None:
    if list(reference.features) != model.spec.names():
        raise ModelError("its reference and its spec do not list the same features in the same order")
    if len(reference.band_tops) != len(reference.band_counts):
        raise ModelError("its reference does not have one count for each band of scores")
    if not reference.rows or max([reference.approved, *reference.band_counts]) > reference.rows:
        raise ModelError("its reference has no rows, or fewer than it approves")
    profiles = [(name, model.spec.features[name], own) for name, own in reference.features.items()]
    for name, feature, profile in [*profiles, ("the score", SCORE, reference.score_cells())]:
        cells = count_cells(feature, profile.edges, np.empty(0)).shape[1]
        if len(profile.counts) != cells or not any(profile.counts):
            raise ModelError(f"the reference counts of {name} do not fit its edges or categories")


class _Ranked:
    """Some rows' values in order, with running totals of their weight and of the people behind them."""

    def __init__(self, values: np.ndarray, weighed: np.ndarray | None, rows: np.ndarray) -> None:
        if weighed is None:
            self.values = np.sort(values[rows])
            self.weight = self.people = np.arange(len(self.values) + 1.0)
            return
        order = np.flatnonzero(rows)[np.argsort(values[rows])]
        weights, squares = weighed[:, order]
        self.values = values[order]
        self.weight, self.people = (np.append(0, np.cumsum(own)) for own in (weights, weights**2 / squares))

    def quantiles(self, shares: ArrayLike) -> np.ndarray:
        places = np.searchsorted(self.weight[1:], np.multiply(shares, self.weight[-1]), "right")
        return self.values[places] if len(self.values) else self.values

    def discreet(self, edges: np.ndarray) -> np.ndarray:
        """Move edges in from the extremes and off anyone's own value. With too few people, return none."""
        fewest = FEWEST_ROWS - 1e-6
        if self.people[-1] < fewest:
            return edges[:0]
        low = self.values[np.searchsorted(self.people, fewest) - 1]
        high = self.values[np.searchsorted(self.people, self.people[-1] - fewest) - 1]
        inside = np.clip(edges, low, high) if low <= high else edges[:0]
        return np.array(sorted(set(blurred(inside, self.values, self.people).tolist())))


def _edges(ranked: _Ranked) -> tuple[float, ...]:
    """Cut at the deciles. A value that fills a whole decile gets its own cell, so that a fall shows too."""
    edges = ranked.discreet(ranked.quantiles(DECILES))
    starts, ends = (np.searchsorted(ranked.values, edges, side) for side in ("left", "right"))
    common = ranked.weight[ends] - ranked.weight[starts] >= DECILES[0] * ranked.weight[-1]
    alone = starts == [-1, *ends][:-1]  # the edge before already closes its cell
    return tuple(sorted({*edges.tolist(), *np.nextafter(edges[common & ~alone], -np.inf).tolist()}))


def _near_cutoff(scores: np.ndarray, approved: _Ranked, everyone: _Ranked) -> np.ndarray:
    """Flag the lowest of the approved. Where they are too few, those who come nearest stand in."""
    fewest = FEWEST_AVERAGED - 1e-6
    if approved.people[-1] >= fewest:
        enough = approved.values[np.searchsorted(approved.people, fewest) - 1]
        return (scores >= 0) & (scores <= max(approved.quantiles(NEAR_CUTOFF), enough))
    enough = everyone.values[max(np.searchsorted(everyone.people, everyone.people[-1] - fewest) - 1, 0)]
    return scores >= min(everyone.quantiles(1 - NEAR_CUTOFF), enough)


def _referred(spec: Spec, census: Census, people: People) -> Referred:
    """The census counts referred rows without their weights, so take each to be as heavy as any other."""
    referrals, heaviest = census.referrals, 1.0
    if referrals.count and len(people.weights):
        classes = classes_and_weights(people)[0]
        drawn = np.bincount(classes, minlength=2)[classes] / census.rows[classes]
        heaviest = np.max(people.weights * drawn) * census.rows.sum() / census.weight.sum()

    def share(rows: int) -> float:
        return min(float(f"{heaviest * rows / max(referrals.rows, 1):.6g}"), 1)

    # A batch has no labels, so rows that were referred for nothing else do not count.
    others = {spec.label, "label", *(knockout.reason for knockout in spec.refer)} - set(spec.features)
    faults = sum(rows for cause, rows in referrals.causes.items() if cause not in others)
    return Referred(
        bad_values=share(min(referrals.bad_values, faults)),
        knocked_out=share(referrals.knocked_out),
        features={name: share(referrals.causes[name]) for name in spec.features if referrals.causes[name]},
    )


def _written(counts: np.ndarray) -> tuple[float, ...]:
    return tuple(int(count) if count.is_integer() else count for count in np.round(counts, 3).tolist())
