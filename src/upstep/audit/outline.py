"""A scorecard at a glance: a line a feature, the weightiest first."""

import numpy as np

from upstep.audit.sentences import advice_directions
from upstep.display import Grid, percent
from upstep.models.scorecard import SLOPE, Scorecard
from upstep.people.population import Sample
from upstep.policy.policy import Policy


def outline(policy: Policy, sample: Sample) -> Grid:
    """A feature's influence is the standard deviation of its term, as a share of them all."""
    card, advice, names = policy.card, dict(advice_directions(policy)), policy.spec.names()
    spreads = card.terms(sample.people.values[sample.plain]).std(axis=1)
    shown = [j for j, name in enumerate(names) if card.weights[card.slots.of(j)].any() or name in advice]
    rows = [
        [
            names[column],
            card.slots.features[column].role,
            percent(spreads[column] / (spreads.sum() or 1), 0),
            _shape(card, column),
            advice.get(names[column], ""),
        ]
        for column in sorted(shown, key=lambda column: -spreads[column])
    ]
    unused = ", ".join(np.delete(names, shown))
    header = ["Feature", "Role", "Influence", "Weight", "Which way it will advise" * bool(advice)]
    notes = [
        unused and f"No weight: {unused}.",
        "Lines go flat past their caps, which the points table shows."
        * any(card.slots.features[j].capped for j in shown),
    ]
    return Grid("The rule", header, rows, "\n".join(filter(None, notes)))


def _shape(card: Scorecard, column: int) -> str:
    feature, weights = card.slots.features[column], card.ordinary_weights(column)
    if feature.linear:
        return f"{weights[0]:+z.3g} {SLOPE}"
    rises = np.diff(weights)
    if not rises.any():
        return "the same for all values"
    if (feature.ordered or not feature.categorical) and ((rises >= 0).all() or (rises <= 0).all()):
        return f"{'rises' if rises.sum() > 0 else 'falls'} in steps"
    return f"highest for {card.slots.labels(column)[int(weights.argmax())]}"
