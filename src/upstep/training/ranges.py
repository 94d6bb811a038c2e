"""What a trained rule refers by default: values far beyond its training data, and states it never met."""

import math
from functools import partial
from itertools import groupby
from typing import Any

from upstep.people.encode import People
from upstep.people.population import Population
from upstep.spec import ColumnSummary, Feature, Spec, resolve
from upstep.spec.decimals import round_toward
from upstep.spec.privacy import OTHER

MOST_STRETCH = 12  # the margin, in distances from the mean to the extreme, of the longest tails
SURE_ROWS = 1000  # a sample of fewer rows shows less of a tail, so its margins are wider
SIGN_ROWS = 200  # from this many on, it shows that a column is never negative, or only yes or no


def with_valid_ranges(
    spec: Spec, summaries: dict[str, ColumnSummary], rows: float, unbounded: list[str]
) -> Spec:
    """Give a range to each number that states none. Those that are `unbounded` may be anything."""
    changes: dict[str, dict[str, Any]] = {}
    for name, feature in spec.features.items():
        if not (feature.valid or feature.categorical or name in unbounded) and summaries[name].deviation:
            changes[name] = {"valid": _valid_range(feature, summaries[name], rows)}
    return resolve(spec.replace_features(changes), None)  # which keeps moves within the ranges


def without_empty_states(spec: Spec, population: Population) -> Spec:
    """Refer a code that no training row had, and drop a pool that none fell in: neither has a weight."""
    states = [
        (column, state)
        for column, feature in enumerate(spec.features.values())
        for state in (
            (len(feature.levels) - 1.0,) * _ends_in_pool(feature)
            if feature.categorical
            else [code for code in feature.codes if code not in feature.pins]
        )
    ]
    if states:
        states = population.sample.apply(lambda sample: _absent(states, sample.people))
    if states and not population.complete:
        states = sorted(set(states).intersection(*population.people.map(partial(_absent, states))))
    changes: dict[str, dict[str, Any]] = {}
    for name, own in groupby(states, lambda state: spec.names()[state[0]]):
        levels = spec.features[name].levels
        changes[name] = (
            {"categories": levels[:-1], "other": None} if levels else {"untrained": [code for _, code in own]}
        )
    return spec.replace_features(changes) if changes else spec


def _ends_in_pool(feature: Feature) -> bool:
    return feature.other == OTHER == feature.levels[-1]


def _absent(states: list[tuple[int, float]], people: People) -> list[tuple[int, float]]:
    return [(column, state) for column, state in states if not (people.values[:, column] == state).any()]


def _valid_range(feature: Feature, summary: ColumnSummary, rows: float) -> tuple[float, float]:
    """Go past each extreme by its distance from the mean, times a stretch that grows with the tail.

    An extreme of z standard deviations gets a stretch of z / 2: about 1 for a bounded or normal column,
    and `MOST_STRETCH` for a heavy tail, whose next record may be many times the last.
    """
    ends, (lowest, highest) = [], summary.farthest
    for way, extreme in ((-1, lowest), (1, highest)):
        distance = abs(extreme - summary.mean)
        stretch = min(max(distance / summary.deviation / 2, 0.75), MOST_STRETCH)
        margin = max(distance, summary.deviation) * stretch * max(1, math.sqrt(SURE_ROWS / rows))
        margin = max(margin, (summary.high - summary.low) / 3)
        end = round_toward(extreme + way * margin, way, margin / 3)
        ends.append(float(way * math.floor(way * end)) + 0.0 if summary.whole else end)
    low, high = ends
    if lowest == 0 or (lowest > 0 and rows >= SIGN_ROWS):
        low = max(low, 0.0)
    if (lowest, highest, summary.whole) == (0, 1, True) and rows >= SIGN_ROWS:
        high = 1.0
    # Whatever the spec names as a bound, an edge, a cap or a disclosed value is possible.
    named = [feature.min, feature.max, feature.disclose_value, *feature.edges, *(feature.cap or ())]
    stated = [value for value in named if isinstance(value, int | float) and math.isfinite(value)]
    return min([low, *stated]), max([high, *stated])
