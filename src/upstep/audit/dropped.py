"""Find the predictive features that a rule does without because they are cheap to game."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from upstep.models.design import Design
from upstep.people.encode import People
from upstep.people.population import Census
from upstep.people.ranking import auc_and_ks
from upstep.policy.policy import Policy
from upstep.training.baselines import regression

MOST_KEPT = 1 / 3  # of its pull in logistic regression: a feature with less is all but dropped
LEVEL = 0.01  # of the likelihood-ratio test that a feature predicts anything
LEAST_AUC = 0.001  # a feature that adds less is not worth naming


@dataclass(frozen=True)
class Dropped:
    """The held-out AUC that dropped features add to a logistic regression on the rest, if nobody games."""

    each: dict[str, float]  # the predictive ones, the costliest first
    together: float
    states_kept: tuple[str, ...] = ()  # those of `each` whose codes or blanks still count


def find_dropped(policy: Policy, census: Census, training: People, held_out: People) -> Dropped:
    if not (gamed := policy.game.actions.changeable("manipulable")):
        return Dropped({}, 0.0)
    design, labels = Design(policy.card.slots, census.moments, training), training.favorable
    matrices = [design.matrix(people.values).T.astype(float) for people in (training, held_out)]
    # Each class weighs one half, and the sum is the number of equally weighted rows that these are worth.
    weights = training.weights / np.bincount(labels, training.weights)[labels.astype(int)]
    weights *= weights.sum() / (weights @ weights)

    def scores_on(columns: list[np.ndarray]) -> list[np.ndarray]:
        parameters = regression(columns[0], labels, weights)
        return [own @ parameters[:-1] + parameters[-1] for own in columns]

    def merits(scores: list[np.ndarray]) -> np.ndarray:
        """Return the log-likelihood on the training rows, and the AUC on those and the held-out ones."""
        likelihood = -weights @ np.logaddexp(0, np.where(labels, -scores[0], scores[0]))
        sides = zip(scores, (training, held_out), strict=True)
        return np.array(
            [likelihood, *(auc_and_ks(own, side.favorable, side.weights)[0] for own, side in sides)]
        )

    plain = design.scorecard(regression(matrices[0], labels, weights)[:-1])
    terms = np.stack([card.terms(training.values) for card in (policy.card, plain)], axis=1)
    parts = {j: _dropped_part(design, j, training.values[:, j], *terms[j]) for j in gamed}
    kept = scores_on([matrix * ~np.any(list(parts.values()), axis=0) for matrix in matrices])
    without, each = merits(kept), {}
    for column, own in ((column, own) for column, own in parts.items() if own.any()):
        columns = [np.column_stack([score, all_[:, own]]) for score, all_ in zip(kept, matrices, strict=True)]
        likelihood, *aucs = merits(scores_on(columns)) - without
        freedom = np.linalg.matrix_rank(matrices[0][:, own].astype(np.float32))
        if chdtrc(freedom, 2 * likelihood) < LEVEL and max(aucs) >= LEAST_AUC:
            each[policy.spec.names()[column]] = max(float(aucs[1]), 0.0)
    together = merits([plain.score(people.values) for people in (training, held_out)]) - without
    partly = {policy.spec.names()[j] for j, own in parts.items() if (own != design.of_columns([j])).any()}
    each = dict(sorted(each.items(), key=lambda item: -item[1]))
    return Dropped(each, max(float(together[2]), 0.0), tuple(name for name in each if name in partly))


def _dropped_part(
    design: Design, column: int, values: np.ndarray, ours: np.ndarray, plain: np.ndarray
) -> np.ndarray:
    """Flag a feature's dropped coordinates, given its terms. Its codes and blanks may keep their weights."""
    flags, feature = design.of_columns([column]), design.slots.features[column]
    if ours.std() < MOST_KEPT * plain.std():
        return flags
    flags[np.flatnonzero(flags)[design.slots.ordinary(feature) :]] = False
    ordinary = ~feature.in_state(values)
    return flags & (ordinary.any() and ours[ordinary].std() < MOST_KEPT * plain[ordinary].std())
