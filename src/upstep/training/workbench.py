"""A sample made ready for training, on which candidates are optimised, scanned and compared."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from upstep.models.design import Design
from upstep.models.scorecard import Slots
from upstep.people.encode import People, take
from upstep.people.labels import class_factors
from upstep.people.partitions import Kept
from upstep.people.population import Census, scramble
from upstep.policy.evaluation import group_codes
from upstep.policy.game import Game
from upstep.response.interface import make_response
from upstep.spec import Spec
from upstep.threads import parallel_map
from upstep.training import scan
from upstep.training.goal import limits
from upstep.training.optimiser import Region, minimise
from upstep.training.regularisation import evidence_ridge, observations, optimism
from upstep.training.selection import choose, select
from upstep.training.settings import Settings
from upstep.training.surrogate import Batch, Loss, partial_sums, total

STEPS, TOLERANCE = 60, 4e-5
RANKING_GAP = 0.01  # to rank candidates, reach to within this share is enough and takes far fewer nodes
THREADED_CELLS = 100_000  # on less, threads only wait for each other


class Job(NamedTuple):
    """A loss to minimise, from a point, within a region. The result is a job that would go on from there."""

    loss: Loss
    parameters: np.ndarray
    region: Region


@dataclass(frozen=True)
class Candidate:
    """Weights, how they were found, and their figures at each threshold under exact responses."""

    job: Job
    game: Game
    margins: scan.Margins
    cuts: np.ndarray
    counts: scan.Counts
    figures: dict[str, np.ndarray]

    @cached_property
    def best(self) -> int:
        return int(self.figures["objective"].argmax())

    def centred(self) -> np.ndarray:
        """Return the parameters with the best threshold as their offset."""
        return np.append(self.job.parameters[:-1], -self.cuts[min(max(self.best, 1), len(self.cuts) - 2)])


class Workbench:
    def __init__(self, spec: Spec, census: Census, sample: People, settings: Settings) -> None:
        self.settings, self.spec = settings, spec
        self.design = Design(Slots(spec), census.moments, sample)
        self.response = make_response(settings.response, self.design.slots)
        self.people, matrix = _in_standard_order(sample, self.design.matrix(sample.values))
        totals = np.bincount(self.people.favorable, self.people.weights, 2)
        self.factors = class_factors(settings.class_weight, spec, totals)
        self.observations = observations(census, sample, self.factors * totals)
        self.is_ideal = settings.response == "ideal"
        self.batch = Batch.of(self.design, self.response, self.factors, self.people, matrix)
        forbidden = self.batch.wrong_way if settings.direction_penalty == np.inf else self.batch.wrong_way[:0]
        self.region = Region.of(self.design.bounds(), forbidden)
        self.manipulable = self.design.of_role("manipulable")
        self._always_exact = bool(limits(settings.goal)) or settings.goal.max_accuracy_loss is not None

    @cached_property
    def regression(self) -> Job:
        """Plain logistic regression on all features, as if nobody moved."""
        loss = replace(
            self.loss(self.settings), recourse_weight=0, responsive_share=0, ridge=1 / self.observations
        )
        return self._solve(Job(loss, np.zeros(self.design.size + 1), self.region), self.batch)

    @cached_property
    def ridge(self) -> float:
        return evidence_ridge(self.batch, self.regression.parameters, self.observations)

    def loss(self, settings: Settings) -> Loss:
        finite = self.is_ideal and settings.direction_penalty < np.inf
        return Loss(
            settings.budgets(self.spec),
            recourse_weight=settings.recourse_weight,
            responsive_share=settings.responsive_share,
            loss_ratio=settings.goal.loss_ratio or 1.0,
            direction_penalty=settings.direction_penalty if finite else 0.0,
        )

    def run(self, jobs: list[Job], batch: Batch | None = None) -> list[Candidate]:
        return self._each(lambda job: self.assess(self._solve(job, batch or self.batch)), jobs)

    def assess_all(self, jobs: list[Job]) -> list[Candidate]:
        return self._each(self.assess, jobs)

    def assess(self, job: Job) -> Candidate:
        game = Game(self.design.scorecard(job.parameters[:-1]), self.settings.response, self.response)
        if self._always_exact:
            margins = scan.exact_margins(game, self.settings, self.people.values)
        else:
            scores = job.parameters[:-1].astype(np.float32) @ self.batch.matrix
            margins = scan.find_margins(game, self.settings, self.people.values, scores, RANKING_GAP)
        return self._scan(job, game, margins, self._always_exact)

    def figures(self, candidate: Candidate, settings: Settings) -> dict[str, np.ndarray]:
        """Return a candidate's figures under settings that may have another λ."""
        if settings == self.settings:
            return candidate.figures
        own = scan.figures(candidate.counts, candidate.cuts, candidate.game, settings, self.factors)
        return own | {"optimism": candidate.figures["optimism"]}

    def ranked(self, candidates: list[Candidate], settings: Settings) -> list[Candidate]:
        """Sort by the objective to be expected on new rows, best first."""

        def expected(candidate: Candidate) -> float:
            figures = self.figures(candidate, settings)
            return round(float(figures["objective"].max() - figures["optimism"][0]), 10)

        return sorted(candidates, key=expected, reverse=True)

    def pick(
        self, candidates: list[Candidate], settings: Settings, exact: bool = True
    ) -> tuple[Candidate, float]:
        """Return the best candidate, by the coarse scan, and its cut, by the exact one."""
        scans = [self.figures(candidate, settings) for candidate in candidates]
        games, cuts = [c.game for c in candidates], [c.cuts for c in candidates]
        place, cut = select(settings.goal, games, cuts, scans, Kept([self.people]))
        if self._always_exact or not exact:
            return candidates[place], cut
        margins = scan.exact_margins(games[place], self.settings, self.people.values)
        best = self._scan(candidates[place].job, games[place], margins, exact=True)
        leader = max(scans, key=lambda own: own["objective"].max() - own["optimism"][0])
        return best, best.cuts[choose(settings.goal, self.figures(best, settings), leader["objective"].max())]

    def _each(self, make: Callable[[Job], Candidate], jobs: list[Job]) -> list[Candidate]:
        return parallel_map(make, jobs) if self.batch.matrix.size > THREADED_CELLS else list(map(make, jobs))

    def _solve(self, job: Job, batch: Batch) -> Job:
        held = np.count_nonzero(job.region.bounds[:-1][self.manipulable]) == 0
        withheld = any(feature.withhold_cost for feature in self.design.slots.features)
        loss = replace(job.loss, fair_play=bool(held) and not withheld)

        def value_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            return total(loss, parameters, partial_sums(loss, parameters, batch))

        return Job(
            loss, minimise(value_and_gradient, job.parameters, job.region, STEPS, TOLERANCE), job.region
        )

    def _scan(self, job: Job, game: Game, margins: scan.Margins, exact: bool) -> Candidate:
        cuts = scan.find_cuts(margins, self.settings) if exact else scan.even_cuts(margins)
        counts = scan.count(margins, cuts, self.people, self.settings, self.spec.budget, even=not exact)
        figures = scan.figures(counts, cuts, game, self.settings, self.factors)
        weights = int(np.count_nonzero(job.parameters))
        figures["optimism"] = np.full(
            len(cuts), optimism(job.loss, weights, self.observations, figures["accuracy"].max())
        )
        return Candidate(job, game, margins, cuts, counts, figures)


def _in_standard_order(people: People, matrix: np.ndarray) -> tuple[People, np.ndarray]:
    """Sort rows by their contents and merge equal ones, so that order and repetition cannot matter."""
    mixers = (scramble(np.arange(len(matrix))) * 2.0**64).astype(np.uint64) | np.uint64(1)
    keys = people.favorable.astype(np.uint64)
    for row, mixer in zip(matrix.view(np.uint32), mixers, strict=True):
        keys += row * mixer
    for column in people.groups.values():
        keys = keys * np.uint64(1_000_003) + group_codes(column)[1].astype(np.uint64)
    order = np.argsort(keys)
    keys = keys[order]
    firsts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    merged = replace(take(people, order[firsts]), weights=np.add.reduceat(people.weights[order], firsts))
    return merged, matrix.take(order[firsts], axis=1)
