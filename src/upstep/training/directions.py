"""Hold each improvable feature's weight to its own trend, so that no advice is a change for the worse."""

import numpy as np

from upstep.people.population import Census, Sample, head_counts
from upstep.people.trends import trend
from upstep.spec import ColumnSummary, Spec

KINDRED = 0.5  # the correlation from which a feature with no trend goes the way of one that has


def with_trends(spec: Spec, census: Census, summaries: dict[str, ColumnSummary], sample: Sample) -> Spec:
    """Fill in `monotone` where the clear trend and the stated `direction` give one way between them."""
    people, counts = sample.people, head_counts(census, sample.people)
    ways: dict[str, str | bool | None] = {}
    unclear, standardised = [], {}
    for (name, feature), values in zip(spec.features.items(), people.values.T, strict=True):
        # "any" calls either way an improvement.
        if feature.role != "improvable" or not feature.in_order or feature.direction == "any":
            continue
        rows = ~feature.in_state(values) & summaries[name].takes_in(values)
        standardised[name] = _standardised(values, counts * rows)
        if feature.monotone is not None:
            ways[name] = feature.monotone
        elif not (
            found := {trend(values[rows], people.favorable[rows], counts[rows]), feature.direction} - {None}
        ):
            unclear.append(name)
        elif len(found) == 1:
            ways[name] = found.pop()
    # A balance with no trend of its own would be rewarded for offsetting its utilisation.
    better = [standardised[name] * (1 if way == "up" else -1) for name, way in ways.items() if way]
    for name in unclear:
        if abs(nearest := max((own @ standardised[name] for own in better), key=abs, default=0)) >= KINDRED:
            ways[name] = "up" if nearest > 0 else "down"
    return spec.replace_features({name: {"monotone": way} for name, way in ways.items()})


def _standardised(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Scale a column so that the product of two is their correlation."""
    values = np.where(weights > 0, values, 0)
    centred = (values - weights @ values / (weights.sum() or 1)) * np.sqrt(weights)
    return centred / (np.linalg.norm(centred) or 1)
