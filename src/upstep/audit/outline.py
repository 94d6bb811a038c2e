"""A scorecard at a glance: a line a feature, the weightiest first."""

from functools import partial

import numpy as np

from upstep.audit.sentences import advice_directions, score_direction
from upstep.display import Grid, percent
from upstep.models.scorecard import SLOPE, Scorecard
from upstep.people.population import Census, Population, Sample, head_counts
from upstep.people.trends import trend
from upstep.policy.policy import Policy
from upstep.spec import ColumnSummary


def outline(policy: Policy, population: Population) -> Grid:
    """A feature's influence is the standard deviation of its term, as a share of them all."""
    return population.sample.apply(partial(_outline, policy, population.census, population.summaries))


def _outline(policy: Policy, census: Census, summaries: dict[str, ColumnSummary], sample: Sample) -> Grid:
    card, advice, names = policy.card, dict(advice_directions(policy)), policy.spec.names()
    spreads = card.terms(sample.people.values[sample.plain]).std(axis=1)
    shown = [j for j, name in enumerate(names) if card.weights[card.slots.of(j)].any() or name in advice]
    against = _against_trends(card, census, summaries, sample)
    rows = [
        [
            names[column],
            card.slots.features[column].role,
            percent(spreads[column] / (spreads.sum() or 1), 0),
            "* " * (names[column] in against) + _shape(card, column),
            advice.get(names[column], ""),
        ]
        for column in sorted(shown, key=lambda column: -spreads[column])
    ]
    unused = ", ".join(np.delete(names, shown))
    header = ["Feature", "Role", "Influence", "Weight", "Which way it will advise" * bool(advice)]
    remedies = (
        f'monotone = "{way}" on {listed}'
        for way in ("up", "down")
        if (listed := ", ".join(name for name in against if against[name] == way))
    )
    notes = [
        "* Runs against the feature's own trend, so a good value can be a reason for denial. "
        f"To forbid that, set {'; '.join(remedies)}." * bool(against),
        unused and f"No weight: {unused}.",
        "Lines go flat past their caps, which the points table shows."
        * any(card.slots.features[j].capped for j in shown),
    ]
    return Grid("The rule", header, rows, "\n".join(filter(None, notes)))


def _against_trends(
    card: Scorecard, census: Census, summaries: dict[str, ColumnSummary], sample: Sample
) -> dict[str, str]:
    """Return the clear trend of each feature that is scored the other way, unless the spec allows it."""
    people, counts = sample.people, head_counts(census, sample.people)
    found: dict[str, str] = {}
    for column, (name, feature) in enumerate(card.spec.features.items()):
        way, values = score_direction(card, column), people.values[:, column]
        if way and feature.role != "improvable" and feature.monotone is None:
            rows = ~feature.in_state(values) & summaries[name].takes_in(values)
            if (own := trend(values[rows], people.favorable[rows], counts[rows])) and own != way:
                found[name] = own
    return found


def _shape(card: Scorecard, column: int) -> str:
    feature, weights = card.slots.features[column], card.ordinary_weights(column)
    if feature.linear:
        return (
            f"{weights[0]:+z.3g} {SLOPE}"
            if weights[0] or not card.weights[card.slots.of(column)].any()
            else "codes or blanks only"
        )
    if not np.diff(weights).any():
        return "the same for all values"
    if way := score_direction(card, column):
        return f"{'rises' if way == 'up' else 'falls'} in steps"
    return f"highest for {card.slots.labels(column)[int(weights.argmax())]}"
