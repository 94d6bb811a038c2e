"""Where a trained line goes flat."""

import math
from typing import Any

import numpy as np

from upstep.errors import SpecError
from upstep.people.population import Census, Sample, head_counts
from upstep.people.survey import summarise_values
from upstep.spec import ColumnSummary, Feature, Spec
from upstep.spec.feature import UNBOUNDED
from upstep.spec.privacy import FEWEST_ROWS

CROWD_EVIDENCE = 10.0  # in chi-squared: what a line must gain by running on through its outliers


def with_caps(
    spec: Spec, census: Census, summaries: dict[str, ColumnSummary], plain: bool, sample: Sample
) -> Spec:
    """Cap each line that states no cap, but not at an end beyond which no value is valid.

    `plain` lines stay as they are, unless a pin needs them to have a best and a worst value.
    """
    people, counts = sample.people, head_counts(census, sample.people)
    changes: dict[str, dict[str, Any]] = {}
    for (name, feature), values in zip(spec.features.items(), people.values.T, strict=True):
        if not (feature.linear and summaries[name].deviation) or (plain and not feature.pins):
            continue
        if feature.cap is None:
            rows = ~feature.in_state(values)
            low, high = _cap(feature, summaries[name], values[rows], people.favorable[rows], counts[rows])
            least, most = feature.valid or UNBOUNDED
            cap = (low if low > least else -math.inf, high if high < most else math.inf)
            changes[name] = {"cap": None if cap == UNBOUNDED else cap}
        elif feature.pins and not all(map(math.isfinite, feature.line_ends)):
            raise SpecError(f"{name} has a pinned state, so its line must end. State a finite cap, or none.")
    return spec.replace_features(changes)


def _cap(
    feature: Feature, summary: ColumnSummary, values: np.ndarray, favorable: np.ndarray, counts: np.ndarray
) -> list[float]:
    """Start at the tails. Take in a far crowd that the labels follow, and the room that the spec states."""
    cap = list(summary.cap)
    for side, (way, end) in enumerate(((-1, summary.low), (1, summary.high))):
        far, bound = way * values > way * end, feature.span[side]
        may_go = feature.role == "improvable" and feature.greatest_change[side] > 0
        if counts[far].sum() >= FEWEST_ROWS:
            wider = [*cap]
            wider[side] = summarise_values(values[far], counts[far]).bounds[side]
            now, then = (
                _evidence(np.clip(values, own[0], own[1]), favorable, counts) for own in (cap, wider)
            )
            cap = wider if then > now + CROWD_EVIDENCE else cap
        elif not far.any() and may_go and way * end < way * bound < math.inf:
            cap[side] = way * max(way * cap[side], way * bound)
    return cap


def _evidence(values: np.ndarray, favorable: np.ndarray, counts: np.ndarray) -> float:
    """Return the score test's chi-squared for a line through the labels."""
    (spread, both), (_, noise) = np.cov(values, favorable, aweights=counts, ddof=0)
    return float(counts.sum() * both**2 / (spread * noise)) if spread * noise else 0.0
