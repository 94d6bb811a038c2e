"""Carry the best rule on a sample over to all rows of a table that is too large to hold."""

from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from upstep.people.encode import People, take
from upstep.people.labels import class_factors
from upstep.people.population import Population, Sample, scramble
from upstep.training.criterion import Criterion
from upstep.training.loss import Loss
from upstep.training.optimiser import minimise
from upstep.training.regularisation import observations
from upstep.training.scan import Counts, Cuts, Scan
from upstep.training.selection import Preference, appraised, select
from upstep.training.surrogate import Batch
from upstep.training.trainer import Problem

STEPS, STRIDE = 6, 0.02  # the sample's optimum is near, so a few steps of this share of θ reach the table's
BATCH_ROWS = 2**15  # so that a batch's columns stay in the cache


@dataclass(frozen=True)
class Solution:
    """The best rule on some rows. It is all that has to leave the machine that holds the sample."""

    criterion: Criterion
    problem: Problem
    observations: float  # what the sample was worth, for which the ridge was set
    cut: float
    objective: float
    approval_rate: float
    threshold_gap: float = 0.0


def finish(solution: Solution, population: Population) -> Solution:
    """Take a few steps on all rows, then count all rows at each of the sample's thresholds."""
    criterion, problem = solution.criterion, solution.problem
    factors = class_factors(criterion.settings.class_weight, population.spec, population.census.weight)
    worth = observations(population.census, None, factors * population.census.weight)
    # Weights that meet a limit, or lock out few, are not always those that the loss would go on to.
    versions = [] if criterion.limits else [_step_on_all_rows(solution, population, factors, worth)]
    if criterion.limits or problem.loss.penalties:
        versions.append(problem.parameters)
    counts = [_count_all_rows(criterion, parameters[:-1], population, factors) for parameters in versions]
    scans = [appraised(own, own["objective"], problem.loss, worth) for own in map(criterion.figures, counts)]
    preference = Preference.of(criterion.settings.recourse_weight, worth)
    winner, place = select(
        criterion, preference, [parameters[:-1] for parameters in versions], scans, population.people
    )
    return replace(
        solution,
        problem=problem._replace(parameters=versions[winner]),
        cut=counts[winner].cuts[place],
        objective=float(scans[winner]["objective"][place]),
        approval_rate=float(scans[winner]["approval_rate"][place]),
        threshold_gap=criterion.threshold_gap(counts[winner]),
    )


def _step_on_all_rows(
    solution: Solution, population: Population, factors: np.ndarray, worth: float
) -> np.ndarray:
    loss, start, region = solution.problem
    loss = replace(loss, ridge=loss.ridge * solution.observations / worth)
    batches = population.people.derive(partial(_in_batches, solution.criterion, factors))

    def value_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        sums = batches.map(partial(_sum_batches, loss, point.copy()), "Training on all rows")
        return loss.total(point, reduce(np.add, sums))

    # A fixed number of steps, since a test for convergence could go either way on the order of a sum.
    stride = STRIDE * max(float(np.linalg.norm(start[:-1])), 1)
    return minimise(value_and_gradient, start, region, STEPS, tolerance=0, stride=stride)


def _in_batches(criterion: Criterion, factors: np.ndarray, people: People) -> list[Batch]:
    turns, batches = (scramble(people.row_numbers) * 2**32).astype(int), []
    for start in range(0, max(len(people), 1), BATCH_ROWS):
        rows = slice(start, start + BATCH_ROWS)
        own, deal = take(people, rows), criterion.deal(turns[rows])
        batches.append(Batch.of(criterion.design, criterion.response, factors, own, deal))
    return batches


def _sum_batches(loss: Loss, point: np.ndarray, batches: list[Batch]) -> np.ndarray:
    return np.sum([loss.sums(point, batch) for batch in batches], axis=0)


def _count_all_rows(
    criterion: Criterion, theta: np.ndarray, population: Population, factors: np.ndarray
) -> Counts:
    cuts = population.sample.apply(partial(_sample_cuts, criterion, theta))
    parts = population.people.map(partial(_count, criterion, theta, cuts, factors), "Setting the threshold")
    return reduce(Counts.__add__, parts)


def _sample_cuts(criterion: Criterion, theta: np.ndarray, sample: Sample) -> Cuts:
    return criterion.exact_cuts(criterion.margins(theta, sample.people))


def _count(
    criterion: Criterion, theta: np.ndarray, cuts: Cuts, factors: np.ndarray, people: People
) -> Counts:
    return criterion.count(Scan(people, theta, criterion.margins(theta, people), cuts), factors)
