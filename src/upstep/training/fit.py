"""Train a policy: explore on a sample, then finish on all rows."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from upstep import progress
from upstep.errors import DataError, UpstepError, UpstepWarning
from upstep.files.columns import listing
from upstep.models.design import Design
from upstep.models.reference import describe_sample
from upstep.models.scales import Calibration
from upstep.models.scorecard import Scorecard
from upstep.people.encode import People, take
from upstep.people.labels import check_class_weight, class_factors
from upstep.people.population import Census, Population, Sample
from upstep.policy.game import Game
from upstep.policy.policy import Policy
from upstep.response.interface import make_response, unbounded_features
from upstep.spec import Spec
from upstep.threads import one_blas_thread
from upstep.training import scan
from upstep.training.binning import with_bins
from upstep.training.exploration import explore
from upstep.training.goal import limits
from upstep.training.optimiser import minimise
from upstep.training.ranges import with_valid_ranges, without_empty_states
from upstep.training.regularisation import observations
from upstep.training.selection import EXTREME, select, with_cut
from upstep.training.settings import Settings
from upstep.training.surrogate import Batch, Loss, partial_sums, sigmoid, total
from upstep.training.workbench import Job, Workbench

FINISHING_STEPS = 6
BATCH_ROWS = 2**15  # so that a batch's columns stay in the cache


@dataclass(frozen=True)
class Fit:
    """A trained policy, and how it did on its training rows."""

    policy: Policy
    objective: float
    approval_rate: float
    threshold_gap: float  # the most that another threshold could add to the objective, beyond the scan's


@dataclass(frozen=True)
class _Lead:
    """The sample's best rule: all that has to leave the machine that holds the sample."""

    design: Design
    job: Job
    observations: float
    cut: float
    objective: float
    approval_rate: float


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
            lead = population.sample.apply(partial(_explore, spec, population.census, settings))
        gap = 0.0
        if not population.complete:
            lead, gap = _finish(lead, population, settings)
        game = with_cut(Game(lead.design.scorecard(lead.job.parameters[:-1]), settings.response), lead.cut)
        policy = population.sample.apply(partial(publish, game.card, settings, population.census))
    return Fit(policy, lead.objective, lead.approval_rate, gap)


def trainable_spec(population: Population, settings: Settings) -> Spec:
    """Check that there is something to learn, and return the spec with its bins and valid ranges chosen."""
    spec, census = population.spec, population.census
    if not census.rows.all():
        kind = "favorable" if census.rows[1] else "unfavorable"
        raise DataError(
            f"the label has only one class: every row with any weight is {kind}. The labels are "
            f"{listing(sorted(census.label_keys))}, and favorable is {spec.favorable!r}."
        )
    check_class_weight(settings.class_weight, spec, census.label_keys)
    if any(feature.bins == "auto" for feature in spec.features.values()):
        spec = population.sample.apply(partial(with_bins, spec))
    spec = without_empty_states(spec, population)
    rows = max(census.rows.sum(), census.weight.sum() * census.whole_weights)
    return with_valid_ranges(
        spec, census.moments.summaries(spec), rows, unbounded_features(settings.response, spec)
    )


def publish(card: Scorecard, settings: Settings, census: Census, sample: Sample) -> Policy:
    """Scale a score so that one point is one unit of log-odds, and record what serving needs."""
    slope, intercept = calibrate(card.score(sample.people.values), sample.people)
    scale = float(np.clip(slope, 0.01, 100))
    weights = card.weights * scale
    weights.flags.writeable = False
    card = Scorecard(card.slots, weights, card.intercept * scale)
    calibration = Calibration(slope=slope / scale, intercept=intercept)
    reference = describe_sample(card, sample, census)
    return Policy(card, settings.response, settings.recourse_weight, calibration, reference)


def calibrate(scores: np.ndarray, people: People) -> tuple[float, float]:
    """Fit a logistic curve to the labels by Newton's method. A slight pull to slope 1 keeps it finite."""
    weights = people.weights / people.weights.sum()
    centre, rate = weights @ scores, weights @ people.favorable
    scores = scores - centre
    point, pull = np.array([0.0, np.log(rate / (1 - rate))]), np.array([1e-5, 1e-12])
    for _ in range(50):
        chance = sigmoid(point[0] * scores + point[1])
        error, spread = weights * (chance - people.favorable), weights * chance * (1 - chance)
        cross = spread * scores
        hessian = np.array([[cross @ scores, cross.sum()], [cross.sum(), spread.sum()]]) + np.diag(pull)
        step = np.linalg.solve(hessian, np.array([error @ scores, error.sum()]) + pull * (point - [1, 0]))
        point -= step / max(1, np.abs(step).max() / 2)
        if np.abs(step).max() < 1e-5:
            break
    return float(point[0]), float(point[1] - point[0] * centre)


def _explore(spec: Spec, census: Census, settings: Settings, sample: Sample) -> _Lead:
    if settings.goal.max_recourse_gap is not None and not sample.people.groups:
        raise UpstepError("max_recourse_gap needs `groups` in the spec, and those columns in the table.")
    with one_blas_thread:
        bench = Workbench(spec, census, sample.people, settings)
        best, cut = bench.pick(explore(bench), settings)
    place = np.searchsorted(best.cuts, cut)
    objective, rate = (float(best.figures[name][place]) for name in ("objective", "approval_rate"))
    return _Lead(bench.design, best.job, bench.observations, cut, objective, rate)


def _finish(lead: _Lead, population: Population, settings: Settings) -> tuple[_Lead, float]:
    """Take a few steps on all rows, then count all rows at each of the sample's thresholds."""
    factors = class_factors(settings.class_weight, population.spec, population.census.weight)
    # Weights that meet a limit, or lock out few, are not always those that the loss would go on to.
    versions = [] if limits(settings.goal) else [_on_all_rows(lead, population, settings, factors)]
    if limits(settings.goal) or lead.job.loss.lock_penalty:
        versions.append(lead.job.parameters)
    games = [Game(lead.design.scorecard(parameters[:-1]), settings.response) for parameters in versions]
    cuts = [population.sample.apply(partial(_sample_cuts, game, settings)) for game in games]
    counts, scans = [], []
    for game, own in zip(games, cuts, strict=True):
        parts = population.people.map(partial(_count, game, settings, own), "Setting the threshold")
        counts.append(reduce(scan.Counts.__add__, parts))
        scans.append(
            scan.figures(counts[-1], own, game, settings, factors) | {"optimism": np.zeros(len(own))}
        )
    winner, cut = select(settings.goal, games, cuts, scans, population.people)
    place = np.searchsorted(cuts[winner], cut)
    objective, rate = (float(scans[winner][name][place]) for name in ("objective", "approval_rate"))
    job = lead.job._replace(parameters=versions[winner])
    finished = replace(lead, job=job, cut=cut, objective=objective, approval_rate=rate)
    return finished, scan.gap(counts[winner], settings, factors)


def _on_all_rows(lead: _Lead, population: Population, settings: Settings, factors: np.ndarray) -> np.ndarray:
    census, design = population.census, lead.design
    shrink = lead.observations / observations(census, None, factors * census.weight)
    loss = replace(lead.job.loss, ridge=lead.job.loss.ridge * shrink)
    make = partial(Batch.of, design, make_response(settings.response, design.slots), factors)
    batches = population.people.derive(partial(_in_batches, make))

    def value_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        sums = batches.map(partial(_sum_batches, loss, point.copy()), "Training on all rows")
        return total(loss, point, reduce(np.add, sums))

    # A fixed number of steps, since a test for convergence could go either way on the order of a sum.
    return minimise(
        value_and_gradient, lead.job.parameters, lead.job.region, FINISHING_STEPS, tolerance=0, stride=0.03
    )


def _in_batches(make: Callable[[People], Batch], people: People) -> list[Batch]:
    starts = range(0, max(len(people), 1), BATCH_ROWS)
    return [make(take(people, slice(start, start + BATCH_ROWS))) for start in starts]


def _sum_batches(loss: Loss, point: np.ndarray, batches: list[Batch]) -> np.ndarray:
    return np.sum([partial_sums(loss, point, batch) for batch in batches], axis=0)


def _sample_cuts(game: Game, settings: Settings, sample: Sample) -> np.ndarray:
    return scan.find_cuts(scan.exact_margins(game, settings, sample.people.values), settings)


def _count(game: Game, settings: Settings, cuts: np.ndarray, people: People) -> scan.Counts:
    return scan.count(
        scan.exact_margins(game, settings, people.values), cuts, people, settings, game.spec.budget
    )


def _why_extreme(result: Fit, population: Population, settings: Settings) -> str:
    weight = population.census.weight
    favorable = (class_factors(settings.class_weight, population.spec, weight) * weight)[1]
    balance = f"With {favorable:.0%} of the weight favorable"
    if result.approval_rate > 0.5:
        said = f"The rule approves nearly everyone ({result.approval_rate:.1%} once people respond)."
        reward = settings.recourse_weight
        why = f"{balance} and λ = {reward:g}, approving all scores {favorable + reward:.3f}"
        remedy = "Lower recourse_weight, balance the classes, or add features that predict the label."
    else:
        said = f"The rule denies nearly everyone ({1 - result.approval_rate:.1%} once people respond)."
        why = f"{balance}, denying all scores {1 - favorable:.3f}"
        remedy = "Raise recourse_weight, balance the classes, or add features that predict the label."
    return f"{said} {why}, and no more selective rule did better. {remedy}"
