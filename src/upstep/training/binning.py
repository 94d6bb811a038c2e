"""Choose a scorecard's bins from the data."""

from itertools import pairwise

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import entr

from upstep.people.population import Census, Sample, head_counts
from upstep.spec import Spec
from upstep.spec.decimals import roundest

MOST_BINS = 6
LEAST_SHARE, LEAST_PEOPLE = 0.02, 20  # of a feature's ordinary values, in one bin
LEAST_GAIN = 2.0  # in log-likelihood, for a split: about what a chi-squared test at 5% asks
# An edge may stand between each two of these quantiles. Coarse edges alone are steadiest, but lost 0.009 of
# AUC on adult, so a fine one is taken where it gains this much more. Without the 2% tails, HMEQ lost 0.004.
COARSE = np.array([0, LEAST_SHARE, 0.05, 0.15, 1 / 3, 2 / 3, 0.85, 0.95, 1 - LEAST_SHARE, 1])
FINE, FINE_HANDICAP = np.sort([*np.linspace(0, 1, 21), LEAST_SHARE, 1 - LEAST_SHARE]), 30.0
MIDDLE = (0.35, 0.65)  # the quantiles between which an edge halves the people
HEAVIEST = 0.25  # the most that one value counts for in them, so that a column of mostly zeros has a choice
SLACK = 1e-6  # in people or log-likelihood: sums this close are equal, whatever the scale of the weights


def with_bins(spec: Spec, census: Census, sample: Sample) -> Spec:
    """Replace each `bins = "auto"` with edges. Whole weights count people; of others only ratios matter."""
    people, changes = sample.people, {}
    counts = head_counts(census, people) * (len(people) / census.rows.sum())  # a sample is less evidence
    for column, (name, feature) in enumerate(spec.features.items()):
        if feature.bins == "auto":
            rows = ~feature.in_state(people.values[:, column])
            own = people.values[rows, column], people.favorable[rows], counts[rows]
            edges = find_edges(*own, feature.monotone, halved=feature.role == "improvable")
            changes[name] = {"bins": edges}
    return spec.replace_features(changes)


def find_edges(
    values: np.ndarray,
    favorable: np.ndarray,
    counts: np.ndarray,
    monotone: str | bool | None,
    halved: bool = False,
) -> tuple[float, ...]:
    """Choose among a few round numbers. `counts` is how many people each row is worth.

    `halved` puts an edge near the median, whatever the labels say. An improvable feature needs it as
    somewhere to climb to: on HMEQ the rule changed shape with whether a sample happened to give one.
    """
    distinct, places = np.unique(values, return_inverse=True)
    if len(distinct) < 2:
        return ()
    people = np.bincount(places, counts)
    low, high = distinct[np.searchsorted(np.cumsum(people), np.multiply(MIDDLE, people.sum()) - SLACK)]
    middle = [roundest(low, high)] if halved and low < high else []
    coarse = _candidates(distinct, people, COARSE)
    candidates = np.unique([*_candidates(distinct, people, FINE), *coarse, *middle])
    used, cells = np.unique(np.searchsorted(candidates, distinct), return_inverse=True)
    good, everyone = (np.bincount(cells[places], own) for own in (counts * favorable, counts))
    if monotone:
        rates = isotonic_regression(good / everyone, weights=everyone, increasing=monotone == "up").x
        good = everyone * rates
    fixed = np.searchsorted(used, np.searchsorted(candidates, middle), "right")
    edges = candidates[used[:-1]]  # above each cell but the last
    handicaps = np.where(np.isin(edges, coarse), 0, FINE_HANDICAP)
    return tuple(edges[_splits(good, everyone, fixed, handicaps) - 1].tolist())


def _candidates(distinct: np.ndarray, counts: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """Take the roundest number between each two quantiles, and just above each value that could fill a bin.

    Round numbers stay put when the sample changes a little, and the quantiles themselves do not.
    """
    running = np.cumsum(np.minimum(counts, HEAVIEST * counts.sum()))
    marks = np.unique(np.searchsorted(running[:-1], quantiles * running[-1] - SLACK))
    common = np.flatnonzero(counts[:-1] >= LEAST_SHARE * counts.sum() - SLACK)
    spans = [*pairwise(marks), *zip(common, common + 1, strict=True)]
    return np.unique([roundest(distinct[low], distinct[high]) for low, high in spans])


def _splits(good: np.ndarray, everyone: np.ndarray, fixed: np.ndarray, handicaps: np.ndarray) -> np.ndarray:
    """Return the cells at which a new bin starts, from those `fixed`, for as long as a split pays."""
    below = np.cumsum([np.append(0, good), np.append(0, everyone)], axis=1)
    least = max(LEAST_SHARE * everyone.sum(), min(LEAST_PEOPLE, everyone.sum() / 2)) - SLACK
    starts, bounds = np.arange(1, len(good)), np.array([0, *fixed, len(good)])
    while len(bounds) <= MOST_BINS and len(starts):
        after = np.searchsorted(bounds, starts)
        left, right = (
            below[:, starts] - below[:, bounds[after - 1]],
            below[:, bounds[after]] - below[:, starts],
        )
        gains = _entropy(*(left + right)) - _entropy(*left) - _entropy(*right) - handicaps
        gains[np.minimum(left[1], right[1]) < least] = 0
        if gains.max() < LEAST_GAIN:
            break
        bounds = np.union1d(bounds, starts[np.argmax(gains >= gains.max() - SLACK)])
    return bounds[1:-1]


def _entropy(good: np.ndarray, everyone: np.ndarray) -> np.ndarray:
    """Return minus the log-likelihood of each bin's labels, at the bin's own rate."""
    return entr(good) + entr(np.maximum(everyone - good, 0)) - entr(everyone)
