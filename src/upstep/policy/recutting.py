"""What moving a cutoff takes: the number asked for, the score for an approval rate, and a new reference."""

import warnings
from functools import partial

import numpy as np

from upstep.errors import UpstepError, UpstepWarning
from upstep.models.interface import SAME_SCORE, Model
from upstep.models.reference import Reference, describe_sample
from upstep.people.population import Population, Sample
from upstep.spec.decimals import roundest

NOTABLE_MISS = 0.005  # of an approval rate


def asked_cutoff(score: float | None, points: float | None, approval_rate_as_is: float | None) -> float:
    """Return the one of these that was given."""
    asked = [own for own in (score, points, approval_rate_as_is) if own is not None]
    if len(asked) != 1 or not abs(asked[0]) < 1e100:
        raise UpstepError("give the cutoff as one finite number: a score, points or an approval rate as is.")
    if approval_rate_as_is is not None and not 0 < approval_rate_as_is < 1:
        raise UpstepError(f"the approval rate must be a share between 0 and 1, not {approval_rate_as_is}.")
    return asked[0]


def new_reference(model: Model, population: Population) -> Reference:
    """Describe the applicants under the moved rule, and warn if it treats them all alike."""
    reference = population.sample.apply(partial(describe_sample, model, census=population.census))
    if reference.approved in (0, reference.rows):
        warnings.warn(
            f"The new cutoff approves {'all' if reference.approved else 'none'} of these rows. A score "
            "counts from the present cutoff, which is 0. Give a total of the points table as points.",
            UpstepWarning,
            stacklevel=3,
        )
    return reference


def score_that_approves(model: Model, rate: float, population: Population) -> float:
    """Return the cutoff that approves nearest to this share of people as they stand."""
    cutoff, reached = population.sample.apply(partial(_nearest_cutoff, model, rate))
    if abs(reached - rate) > NOTABLE_MISS:
        warnings.warn(
            f"No cutoff approves {rate:.1%} of these rows, since it cannot part equal scores. "
            f"The nearest approves {reached:.1%}.",
            UpstepWarning,
            stacklevel=3,
        )
    return cutoff


def _nearest_cutoff(model: Model, rate: float, sample: Sample) -> tuple[float, float]:
    """Return the roundest number in the best gap between scores, and the share that it approves."""
    scores = model.score(sample.people.values)
    order = np.argsort(-scores)
    falling = np.concatenate([[scores.max() + 1], scores[order], [scores.min() - 1]])
    shares = np.append(0, sample.people.weights[order].cumsum()) / sample.people.weights.sum()
    gaps = np.flatnonzero(np.diff(falling) < -SAME_SCORE)
    best = gaps[np.abs(shares[gaps] - rate).argmin()]
    return 0.0 - roundest(-falling[best], -falling[best + 1] - SAME_SCORE / 2), float(shares[best])
