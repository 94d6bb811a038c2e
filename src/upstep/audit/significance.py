"""Tests of whether two samples differ, which hold their level however few people a cell has."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from scipy.special import chdtrc, gammaln

from upstep.spec import Feature

PEARSON_CELL = 10  # the people that Pearson's test must expect in each cell of both samples
SURE_CATEGORY = 25  # one that is expected this often in the reference was not named or pooled by luck
PRIOR_PEOPLE = 2  # added to each sample, spread as both are together, so that an empty cell has a finite PSI
TERMS = np.arange(64)  # of a tail, added at a time
# A rise in a share matters once it is by a fifth of what the share was, or by two points.
RISE_RATIO, RISE_POINTS = 1.2, 0.02


class Outcome(NamedTuple):
    """Of one test. A significant change is an alarm if it matters, and else `minor`."""

    p_value: float | None
    alarm: bool | None
    tested: bool
    minor: bool | None

    def cells(self, word: str) -> list[str]:
        if not self.tested:
            return ["–", "not tested"]
        return [f"{self.p_value:.2g}", word if self.alarm else "minor" if self.minor else ""]


UNTESTED = Outcome(None, None, False, None)
OUTCOME = dict(zip(Outcome._fields, (pl.Float64, pl.Boolean, pl.Boolean, pl.Boolean), strict=True))


def judge(p_value: float, least: float, level: float, matters: bool) -> Outcome:
    """Judge a p-value, given the least that a batch of this size could have had."""
    if not min(p_value, least) < level:
        return UNTESTED
    significant = bool(p_value < level)
    return Outcome(float(p_value), significant and bool(matters), True, significant and not matters)


def judge_rise(before: float, of_before: float, now: float, of_now: float, level: float) -> Outcome:
    """Judge a rise from one share to another, each of so many people."""
    p_value, least = rise(before * of_before, of_before, [now * of_now, of_now], of_now)
    return judge(p_value, least, level, rise_matters(before, now))


def rise_matters(before: float, now: float) -> bool:
    return now >= min(RISE_RATIO * before, before + RISE_POINTS)


def rise(before: ArrayLike, of_before: float, now: ArrayLike, of_now: float) -> np.ndarray:
    """Return the p-value of Fisher's one-sided test that a share has risen. Fractions count against that."""

    def whole(counts: ArrayLike, way: int) -> np.ndarray:
        return way * np.ceil(way * np.maximum(counts, 0) - 1e-6)

    old, old_rest = whole(before, 1), whole(np.subtract(of_before, before), -1)
    new, new_rest = whole(now, -1), whole(np.subtract(of_now, now), 1)
    return hypergeometric_tail(new, new_rest, old, old_rest)


def hypergeometric_tail(a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray) -> np.ndarray:
    """Return the chance of `a` or more in the first cell of the table [[a, b], [c, d]], given its margins.

    This is `scipy.stats.hypergeom.sf`, which takes 50 µs a value and is slow to import.
    """
    table = np.array(np.broadcast_arrays(a, b, c, d), float)
    # Terms fall away from the mean, so below it add up the other tail: that of one more in the second cell.
    below = table[0] * table[3] <= table[1] * table[2]
    a, b, c, d = np.where(below, [table[1] + 1, table[0] - 1, table[3] - 1, table[2] + 1], table)[..., None]
    ways = gammaln(np.array([a + b, c + d, a + c, b + d]) + 1).sum(axis=0)
    total = term = np.exp(ways - gammaln(np.array([a, b, c, d, a + b + c + d]) + 1).sum(axis=0))
    steps = TERMS
    while (term > total * np.finfo(float).eps).any():
        ratios = (b - steps) * (c - steps) / ((a + steps + 1) * (d + steps + 1))
        terms = term * np.cumprod(ratios, axis=-1)
        total, term, steps = total + terms.sum(axis=-1, keepdims=True), terms[..., -1:], steps + len(TERMS)
    return np.where(below, 1 - total[..., 0], total[..., 0])


def difference(feature: Feature, before: np.ndarray, now: np.ndarray) -> float:
    """Return the p-value that two samples fill a feature's cells alike.

    Fisher's test looks at each cell, and at all up to each cell, which finds a change in a sparse cell or in
    a small sample. Pearson's finds one that is spread thinly. Bonferroni's bound joins them. The cells are
    chosen by their counts in both samples together, on which both tests are conditional.
    """
    counts = np.array([before, now])
    sizes, together = counts.sum(axis=1), counts.sum(axis=0)
    # What the pooled category holds was chosen for being scarce in the reference, so it is only judged
    # together with the categories that came near to being pooled.
    pooled = np.zeros(len(together), bool)
    if feature.other is not None:
        pooled[feature.position(feature.other)] = True
    scarce = (pooled | (together * sizes[0] / sizes.sum() < SURE_CATEGORY)) & pooled.any()
    counts, pooled, scarce = counts[:, together > 0], pooled[together > 0], scarce[together > 0]
    merged = np.column_stack([counts[:, scarce].sum(axis=1), counts[:, ~scarce]])[:, 1 - scarce.any() :]
    by_size = merged[:, np.argsort(merged.sum(axis=0), kind="stable")]
    in_order = by_size if feature.categorical and not feature.ordered else merged
    # A group and all the rest are one test, so the shortest and longest runs would repeat single cells.
    singles = np.column_stack([counts[:, ~pooled], merged[:, : int(scarce.any())]])
    runs = np.cumsum(in_order, axis=1)[:, 1:-2]
    groups = counts[:, :1] if counts.shape[1] == 2 else np.column_stack([singles, runs])
    old, new = np.column_stack([groups, sizes[:, None] - groups])
    p_values = [len(old) * rise(old, sizes[0], new, sizes[1]).min(), *_pearson(by_size)]
    return min(float(len(p_values) * min(p_values)), 1)


def stability_index(before: np.ndarray, now: np.ndarray) -> float:
    """Return the population stability index, the sum of (new - old) · ln(new / old) over the shares."""
    counts = np.array([before, now])[:, before + now > 0]
    counts = counts + PRIOR_PEOPLE * counts.sum(axis=0) / counts.sum()
    old, new = counts / counts.sum(axis=1, keepdims=True)
    return float((new - old) @ np.log(new / old))


def _pearson(counts: np.ndarray) -> list[float]:
    """Pool the first and smallest cells until the test holds. With two left, Fisher's has said it all."""
    expected = counts.sum(axis=0) * counts.sum(axis=1).min() / counts.sum()
    small = max(np.count_nonzero(expected < PEARSON_CELL), 1)
    small += expected[:small].sum() < PEARSON_CELL
    counts = np.column_stack([counts[:, :small].sum(axis=1), counts[:, small:]])
    if counts.shape[1] < 3:
        return []
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    return [float(chdtrc(counts.shape[1] - 1, ((counts - expected) ** 2 / expected).sum()))]
