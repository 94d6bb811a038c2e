"""Choose a scorecard's bins from the data."""

import numpy as np
from scipy.optimize import isotonic_regression

from upstep.people.population import Sample
from upstep.spec import Spec
from upstep.spec.decimals import roundest

MOST_BINS = 6
LEAST_SHARE, LEAST_ROWS = 0.02, 20  # of a feature's ordinary values, in one bin


def with_bins(spec: Spec, sample: Sample) -> Spec:
    """Replace each `bins = "auto"` with edges."""
    people, changes = sample.people, {}
    for column, (name, feature) in enumerate(spec.features.items()):
        if feature.bins == "auto":
            rows = ~feature.in_state(people.values[:, column])
            edges = find_edges(
                people.values[rows, column], people.favorable[rows], people.weights[rows], feature.monotone
            )
            changes[name] = {"bins": edges}
    return spec.replace_features(changes)


def find_edges(
    values: np.ndarray, favorable: np.ndarray, weights: np.ndarray, monotone: str | None
) -> tuple[float, ...]:
    """Split with a small decision tree, among round numbers near the percentiles."""
    from sklearn.tree import DecisionTreeClassifier  # slow to import

    if len(distinct := np.unique(values)) < 2:
        return ()
    places = np.unique(np.searchsorted(distinct, np.quantile(values, np.linspace(0, 1, 101), method="lower")))
    places = places[places < len(distinct) - 1]
    # Any number up to halfway to the next percentile would do as well, so take the roundest.
    ceilings = np.maximum(
        distinct[places + 1], (distinct[places] + distinct[np.append(places[1:], places[-1:] + 1)]) / 2
    )
    candidates = np.unique(
        [roundest(low, high) for low, high in zip(distinct[places], ceilings, strict=True)]
    )
    cells = np.searchsorted(candidates, values)
    good, everyone = (np.bincount(cells, own, len(candidates) + 1) for own in (weights * favorable, weights))
    used = np.flatnonzero(everyone)
    good, everyone = good[used], everyone[used]
    if monotone:
        good = (
            everyone * isotonic_regression(good / everyone, weights=everyone, increasing=monotone == "up").x
        )
    least = min(0.5, max(LEAST_SHARE, LEAST_ROWS / len(values)))
    tree = DecisionTreeClassifier(
        criterion="entropy",
        max_leaf_nodes=MOST_BINS,
        min_weight_fraction_leaf=least,
        min_impurity_decrease=2 / len(values),
        random_state=0,
    )
    tree.fit(
        np.tile(used, 2)[:, None],
        np.repeat([0, 1], len(used)),
        np.maximum(np.append(everyone - good, good), 0),
    )
    splits = np.sort(tree.tree_.threshold[tree.tree_.feature >= 0])
    return tuple(candidates[splits.astype(int)].tolist())
