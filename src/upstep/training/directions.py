"""Hold each improvable feature's weight to its own trend, so that no advice is a change for the worse."""

from upstep.people.population import Census, Sample, head_counts
from upstep.people.trends import trend
from upstep.spec import ColumnSummary, Spec


def with_trends(spec: Spec, census: Census, summaries: dict[str, ColumnSummary], sample: Sample) -> Spec:
    """Fill in `monotone` where the clear trend and the stated `direction` give one way between them."""
    people, counts, changes = sample.people, head_counts(census, sample.people), {}
    for (name, feature), values in zip(spec.features.items(), people.values.T, strict=True):
        if feature.role != "improvable" or feature.monotone is not None or not feature.in_order:
            continue
        if feature.direction == "any":  # the spec calls either way an improvement
            continue
        rows = ~feature.in_state(values) & summaries[name].takes_in(values)
        found = trend(values[rows], people.favorable[rows], counts[rows])
        if len(ways := {found, feature.direction} - {None}) == 1:
            changes[name] = {"monotone": ways.pop()}
    return spec.replace_features(changes)
