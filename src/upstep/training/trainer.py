"""Optimise, scan and compare candidates on a sample that is held in memory."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from upstep.models.design import Design
from upstep.models.scorecard import Slots
from upstep.people.encode import People, take
from upstep.people.partitions import Kept
from upstep.people.population import Census, scramble
from upstep.policy.evaluation import group_codes
from upstep.response.interface import make_response
from upstep.response.relaxed.reach import SMOOTHING
from upstep.spec import Spec
from upstep.threads import parallel_map
from upstep.training.criterion import Criterion, Figures
from upstep.training.loss import Loss
from upstep.training.margins import NO_DEAL, NOBODY_MOVES, Deal, Margins
from upstep.training.optimiser import Region, minimise
from upstep.training.regularisation import (
    Anchor,
    evidence_ridge,
    label_noise,
    observations,
    optimism,
    smoothed_labels,
)
from upstep.training.scan import Counts, Scan, even_cuts
from upstep.training.selection import Preference, appraised, select
from upstep.training.settings import Settings
from upstep.training.surrogate import Batch
from upstep.training.terms import AccuracyAndRecourse

STEPS, TOLERANCE = 60, 4e-5  # of the optimiser; the tolerance is a relative fall in the loss
RANKING_GAP = 0.01  # to rank candidates, reach to within this share is enough and takes far fewer nodes
DEALT_ROWS = 12_000  # from this many on, the search gives each person one of the kinds' budgets
ROUGH_ERROR = 0.003  # of an objective that is counted in those two ways, on a grid of cuts
THREADED_CELLS = 1_000_000  # for each loss; on fewer, threads only wait for each other


class Problem(NamedTuple):
    """A loss to minimise within a region, and the parameters (θ, offset) reached so far."""

    loss: Loss
    parameters: np.ndarray
    region: Region


@dataclass(frozen=True, eq=False)
class Candidate:
    """Weights, the problem that they solve, and whom they approve at each cut once people respond."""

    problem: Problem
    margins: Margins
    counts: Counts
    smoothed: Counts  # the same, with smoothed labels
    figures: dict[float, Figures] = field(default_factory=dict)  # by λ, filled by `Trainer.figures`


class Trainer:
    """What the stages work with. It ranks candidates on a grid of cuts, and scans the finalists exactly."""

    def __init__(self, spec: Spec, census: Census, sample: People, settings: Settings) -> None:
        self.design = design = Design(Slots(spec), census.moments, sample)
        self.criterion = Criterion(
            settings, design, response := make_response(settings.response, design.slots)
        )
        self.people, matrix = _in_standard_order(sample, design)
        totals = np.bincount(self.people.favorable, self.people.weights, 2)
        self.class_factors = self.criterion.class_factors(self.people)
        self.observations = observations(census, sample, self.class_factors * totals)
        self.batch = Batch.of(design, response, self.class_factors, self.people, NO_DEAL, matrix)
        self.region = Region.of(design.bounds(), self.criterion.constraints)
        self.improvable, self.manipulable = (
            design.of_columns(response.actions.changeable(using)) for using in ("improvable", "manipulable")
        )
        self._always_exact = bool(self.criterion.limits) or settings.goal.max_accuracy_loss is not None

        accuracy = AccuracyAndRecourse(replace(self.criterion.main_term.objective, recourse_weight=0))
        as_if_nobody_moved = Loss((accuracy,), (NOBODY_MOVES,), ridge=1 / self.observations)
        self.regression = self._minimised(Problem(as_if_nobody_moved, np.zeros(design.size + 1), self.region))
        self.ridge = evidence_ridge(self.batch, self.regression.parameters, self.observations)
        theta, offset = self.regression.parameters[:-1], self.regression.parameters[-1]
        log_odds = theta.astype(np.float32) @ matrix + offset
        self.noise, self.anchor = label_noise(self.batch, log_odds), Anchor.to(theta, self.batch)
        evidence = self.observations / design.size / self.noise
        self._labels = smoothed_labels(log_odds, self.people.favorable, self.class_factors, evidence)
        self.batch = replace(self.batch, deal=deal_in_order(self.criterion, self._labels))
        classes = np.array([1 - self._labels, self._labels]) * self.people.weights
        self._smoothed = self.batch.with_classes(self.class_factors[:, None] * classes)

    @property
    def settings(self) -> Settings:
        return self.criterion.settings

    @property
    def preference(self) -> Preference:
        return Preference.of(self.settings.recourse_weight, self.observations)

    def at(self, recourse_weight: float) -> Self:
        """Return a trainer for another λ, which can rank this one's candidates and go on from them."""
        other = copy(self)
        other.criterion = replace(
            self.criterion, settings=replace(self.settings, recourse_weight=recourse_weight)
        )
        return other

    def solve(self, problems: list[Problem]) -> list[Candidate]:
        return self._each(lambda problem: self._assessed(self._minimised(problem)), problems)

    def assess(self, problems: list[Problem]) -> list[Candidate]:
        """Make candidates of parameters as they are."""
        return self._each(self._assessed, problems)

    def figures(self, candidate: Candidate) -> Figures:
        """Return the true figures at each cut, and what `choose` needs to see through their noise."""
        if (weight := self.settings.recourse_weight) not in candidate.figures:
            figures, (loss, parameters, _) = self.criterion.figures(candidate.counts), candidate.problem
            excess = optimism(parameters, self.observations, figures["accuracy"].max()) * (
                loss.link == "sigmoid"
            )
            smoothed = self.criterion.objective(candidate.smoothed) - excess
            candidate.figures[weight] = appraised(figures, smoothed, loss, self.observations)
        return candidate.figures[weight]

    def leader(self, candidates: list[Candidate]) -> Candidate:
        """Return the one with the best objective to be expected on new rows."""
        return max(candidates, key=lambda own: round(float(self.figures(own)["expected"].max()), 10))

    def best_place(self, candidate: Candidate) -> int:
        return int(self.figures(candidate)["expected"].argmax())

    def centred(self, candidate: Candidate) -> np.ndarray:
        """Return a candidate's parameters with its best cut as the offset, short of approving all or none."""
        cuts = candidate.counts.cuts
        place = min(max(self.best_place(candidate), 1), len(cuts) - 2)
        return np.append(candidate.problem.parameters[:-1], -cuts[place])

    def pick(self, candidates: list[Candidate], exact: bool = True) -> tuple[Candidate, int]:
        """Return the candidate that best meets the goal, and the place of its cut."""
        winner, place = self._select(candidates)
        if self._always_exact or not exact:
            return winner, place
        # Rough counts can flatter a rule, so it must beat its near rivals again on exact ones.
        near = self.figures(winner)["objective"][place] - ROUGH_ERROR
        baselines = (own for own in candidates if not own.problem.loss.is_strategic)
        finalists = {winner, self.leader(candidates)}
        finalists.update(own for own in baselines if self.figures(own)["objective"].max() > near)
        problems = [own.problem for own in candidates if own in finalists]
        return self._select(self._each(partial(self._assessed, exact=True), problems))

    def _select(self, candidates: list[Candidate]) -> tuple[Candidate, int]:
        thetas, scans = (
            [own.problem.parameters[:-1] for own in candidates],
            list(map(self.figures, candidates)),
        )
        winner, place = select(self.criterion, self.preference, thetas, scans, Kept([self.people]))
        return candidates[winner], place

    def _each(self, make: Callable[[Problem], Candidate], problems: list[Problem]) -> list[Candidate]:
        large = self.batch.matrix.size * self.batch.reach.passes > THREADED_CELLS
        return parallel_map(make, problems) if large else list(map(make, problems))

    def _minimised(self, problem: Problem) -> Problem:
        loss = replace(problem.loss, can_be_gamed=bool(problem.region.bounds[:-1][self.manipulable].any()))

        batch = self._smoothed if loss.is_strategic else self.batch

        def value_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            return loss.total(parameters, loss.sums(parameters, batch))

        parameters = minimise(value_and_gradient, problem.parameters, problem.region, STEPS, TOLERANCE)
        if loss.link == "sigmoid" and not len(problem.region.rows):
            # Where reach has its kink, a weight would be zero but for the smoothing. Advice would use it.
            parameters[:-1][(self.improvable | self.manipulable) & (np.abs(parameters[:-1]) < SMOOTHING)] = 0
        return Problem(loss, parameters, problem.region)

    def _assessed(self, problem: Problem, exact: bool = False) -> Candidate:
        criterion, theta = self.criterion, problem.parameters[:-1]
        if exact or self._always_exact:
            margins = criterion.margins(theta, self.people)
            cuts = criterion.exact_cuts(margins)
        else:
            scores = None if self.design.slots.pinned else theta.astype(np.float32) @ self.batch.matrix
            margins = criterion.margins(theta, self.people, scores, RANKING_GAP, self.batch.deal)
            cuts = even_cuts(margins, criterion.deciding)
        scan = Scan(self.people, theta, margins, cuts)
        smoothed = criterion.count(scan.with_labels(self._labels), self.class_factors)
        return Candidate(problem, margins, criterion.count(scan, self.class_factors), smoothed)


def deal_in_order(criterion: Criterion, labels: np.ndarray) -> Deal:
    """Deal budgets to a large sample in the order of its labels, so that the hands are alike."""
    return criterion.deal(labels.argsort(kind="stable").argsort()) if len(labels) >= DEALT_ROWS else NO_DEAL


def _in_standard_order(people: People, design: Design) -> tuple[People, np.ndarray]:
    """Sort rows by their contents and merge equal ones, so that order and repetition cannot matter."""
    matrix = design.matrix(people.values)
    contents = [*matrix, *design.overshoots(people.values)]
    mixers = (scramble(np.arange(len(contents))) * 2.0**64).astype(np.uint64) | np.uint64(1)
    keys = people.favorable.astype(np.uint64)
    for row, mixer in zip(contents, mixers, strict=True):
        keys += row.view(np.uint32) * mixer
    for column in people.groups.values():
        keys = keys * np.uint64(1_000_003) + group_codes(column)[1].astype(np.uint64)
    order = np.argsort(keys)
    keys = keys[order]
    firsts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    merged = replace(take(people, order[firsts]), weights=np.add.reduceat(people.weights[order], firsts))
    return merged, matrix.take(order[firsts], axis=1)
