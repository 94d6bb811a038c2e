"""Train a policy: explore on a sample, then finish on all rows."""

import warnings
from dataclasses import dataclass
from functools import partial

from upstep import progress
from upstep.errors import DataError, UpstepError, UpstepWarning
from upstep.files.columns import listing
from upstep.people.labels import check_class_weight, class_factors
from upstep.people.population import Census, Population, Sample
from upstep.policy.objective import Objective
from upstep.policy.policy import Policy
from upstep.response.interface import unbounded_features
from upstep.spec import Spec
from upstep.threads import one_blas_thread
from upstep.training.binning import with_bins
from upstep.training.caps import with_caps
from upstep.training.directions import with_trends
from upstep.training.finishing import Solution, finish
from upstep.training.publishing import publish
from upstep.training.ranges import with_valid_ranges, without_empty_states
from upstep.training.selection import EXTREME
from upstep.training.settings import Settings
from upstep.training.stages import explore
from upstep.training.trainer import Trainer


@dataclass(frozen=True)
class Fit:
    """A trained policy, and how it did on its training rows."""

    policy: Policy
    objective: float
    approval_rate: float
    threshold_gap: float  # the most that another threshold could add to the objective, beyond the scan's


def fit(population: Population, settings: Settings) -> Fit:
    """Train, and warn if the rule treats nearly everyone alike."""
    result = train(population, settings)
    if not EXTREME < result.approval_rate < 1 - EXTREME:
        warnings.warn(_why_extreme(result, population, settings), UpstepWarning, stacklevel=3)
    return result


def train(population: Population, settings: Settings) -> Fit:
    spec = trainable_spec(population, settings)
    with one_blas_thread:
        with progress.task("Training"):
            best = population.sample.apply(partial(_solve_on_sample, spec, population.census, settings))
        if not population.complete:
            best = finish(best, population)
        card = best.criterion.design.scorecard(best.problem.parameters[:-1], -best.cut)
        policy = population.sample.apply(partial(publish, card, settings, population.census))
    return Fit(policy, best.objective, best.approval_rate, best.threshold_gap)


def trainable_spec(population: Population, settings: Settings, plain: bool = False) -> Spec:
    """Check that there is something to learn, and return the spec with all that it leaves to training.

    A `plain` rule, like one for ideal people, has only the caps and trends that the spec states.
    """
    spec, census = population.spec, population.census
    if not census.rows.all():
        kind = "favorable" if census.rows[1] else "unfavorable"
        raise DataError(
            f"the label has only one class: every row with any weight is {kind}. The labels are "
            f"{listing(sorted(census.label_keys))}, and favorable is {spec.favorable!r}."
        )
    check_class_weight(settings.class_weight, spec, census.label_keys)
    if settings.responsive_share is not None:
        spec = spec.replace(responsive_share=settings.responsive_share)
    plain = plain or settings.response == "ideal"
    if not plain:
        spec = population.sample.apply(partial(with_trends, spec, census, population.summaries))
    if any(feature.bins == "auto" for feature in spec.features.values()):
        spec = population.sample.apply(partial(with_bins, spec, census))
    spec = without_empty_states(spec, population)
    rows = max(census.rows.sum(), census.weight.sum() * census.whole_weights)
    spec = with_valid_ranges(spec, population.summaries, rows, unbounded_features(settings.response, spec))
    return population.sample.apply(partial(with_caps, spec, census, population.summaries, plain))


def _solve_on_sample(spec: Spec, census: Census, settings: Settings, sample: Sample) -> Solution:
    if settings.goal.max_recourse_gap is not None and not sample.people.groups:
        raise UpstepError("max_recourse_gap needs `groups` in the spec, and those columns in the table.")
    with one_blas_thread:
        trainer = Trainer(spec, census, sample.people, settings)
        best, place = trainer.pick(explore(trainer))
    objective, rate = (float(trainer.figures(best)[name][place]) for name in ("objective", "approval_rate"))
    return Solution(
        trainer.criterion,
        best.problem,
        trainer.observations,
        best.counts.cuts[place],
        objective,
        rate,
    )


def _why_extreme(result: Fit, population: Population, settings: Settings) -> str:
    weight = population.census.weight
    favorable = (class_factors(settings.class_weight, population.spec, weight) * weight)[1]
    balance = f"With {favorable:.0%} of the weight favorable"
    if result.approval_rate > 0.5:
        said = f"The rule approves nearly everyone ({result.approval_rate:.1%} once people respond)."
        reward = settings.recourse_weight
        score = Objective(reward)(wrongly_approved=1 - favorable, wrongly_denied=0.0, improved=1.0)
        why = f"{balance} and λ = {reward:g}, approving all scores {score:.3f}"
        remedy = "Lower recourse_weight, balance the classes, or add features that predict the label."
    else:
        said = f"The rule denies nearly everyone ({1 - result.approval_rate:.1%} once people respond)."
        why = f"{balance}, denying all scores {1 - favorable:.3f}"
        remedy = "Raise recourse_weight, balance the classes, or add features that predict the label."
    return f"{said} {why}, and no more selective rule did better. {remedy}"
