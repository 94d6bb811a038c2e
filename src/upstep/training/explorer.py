"""Search a sample for good weights, from several starts."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from upstep.policy.evaluation import group_codes
from upstep.policy.game import Game
from upstep.response.interface import make_response
from upstep.response.scorecard import Slots
from upstep.spec import Spec
from upstep.tables.encode import People
from upstep.tables.labels import class_factors
from upstep.tables.population import Census, scramble, take
from upstep.threads import parallel_map
from upstep.training import scan
from upstep.training.design import Design
from upstep.training.goal import limits
from upstep.training.optimiser import Region, minimise
from upstep.training.regularisation import evidence_ridge, observations, optimism
from upstep.training.settings import Settings
from upstep.training.surrogate import Batch, Loss, partial_sums, total

STEPS, TOLERANCE = 60, 1e-5
FEW_LOCKED = 0.001  # with no more of the population locked out, there is nothing to gain by trying
LOCK_PENALTIES = (10.0, 300.0)
THREADED_CELLS = 100_000  # on less, threads only wait for each other


@dataclass(frozen=True)
class Candidate:
    """Weights, how they were found, and their exact counts at every threshold."""

    parameters: np.ndarray
    loss: Loss
    region: Region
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
        return np.append(self.parameters[:-1], -self.cuts[min(max(self.best, 1), len(self.cuts) - 2)])


class Explorer:
    """One sample in the design's coordinates, and the candidates that it yields."""

    def __init__(self, spec: Spec, census: Census, sample: People, settings: Settings) -> None:
        self.settings, self.spec = settings, spec
        self.design = Design(Slots(spec), census.moments, sample)
        self.response = make_response(settings.response, self.design.slots)
        self.people, matrix = _in_standard_order(sample, self.design.matrix(sample.values))
        totals = np.bincount(self.people.favorable, self.people.weights, 2)
        self.factors = class_factors(settings.class_weight, spec, totals)
        self.observations = observations(census, sample, self.factors * totals)
        self.is_ideal = settings.response == "ideal"
        self.batch = Batch.of(
            self.design, self.response.referee, self.is_ideal, self.factors, self.people, matrix
        )
        forbidden = self.batch.wrong_way if settings.direction_penalty == np.inf else self.batch.wrong_way[:0]
        self.region = Region.of(self.design.bounds(), forbidden)
        self.manipulable = self.design.of_role("manipulable")

    def explore(self) -> list[Candidate]:
        """Return candidates for the settings' objective and goal."""
        starts = self.starts()
        found = starts + self.refine(starts, self.settings)
        if self.settings.goal.max_accuracy_loss is not None:
            for weight in (0.0, 0.5, 0.75):
                found += self.follow(found, replace(self.settings, recourse_weight=weight))
        return found + self._meet_limits(found)

    def starts(self) -> list[Candidate]:
        """Fit logistic regression on all features, without the manipulable ones, and on fixed ones alone."""
        zero, plain = np.zeros(self.design.size + 1), self._loss(self.settings)
        plain = replace(plain, recourse_weight=0, responsive_share=0, ridge=1 / self.observations)
        rough = self.solve(plain, zero, self.region, tolerance=1e-4)
        self.ridge = evidence_ridge(self.batch, rough, self.observations)
        plain = replace(plain, ridge=np.sqrt(plain.ridge * self.ridge))
        masks = [self.manipulable & False]
        for mask in (self.manipulable, ~self.design.of_role("unactionable"))[: 1 if self.is_ideal else 2]:
            if (mask != masks[-1]).any() and not mask.all():
                masks.append(mask)
        return self._run([(plain, rough, self.region.without(mask)) for mask in masks])

    def refine(self, starts: list[Candidate], settings: Settings) -> list[Candidate]:
        """Train each start against people who respond: first on the convex loss, then on the bounded one."""
        loss = replace(self._loss(settings), ridge=self.ridge)
        # The second start stays clear of manipulable features, where the optimum often lies.
        regions = [
            start.region if place == 1 and self.manipulable.any() else self.region
            for place, start in enumerate(starts)
        ]
        found = starts
        if any(feature.actionable for feature in self.design.slots.features) or settings.recourse_weight:
            found = self._run(
                [(loss, start.centred(), region) for start, region in zip(starts, regions, strict=True)]
            )
        sharp = replace(loss, link="sigmoid", ridge=self.ridge / 8)
        leaders = self._ranked(found, settings)[: 1 if self.is_ideal else 2]
        sharpened = self._run([(sharp, leader.parameters, leader.region) for leader in leaders])
        found = sharpened if found is starts else found + sharpened
        found += self._correct(self._ranked(found, settings)[0])
        return found + self._unlock(starts + found, settings)

    def follow(self, earlier: list[Candidate], settings: Settings) -> list[Candidate]:
        """Carry the best of earlier candidates on to another λ."""
        jobs = []
        for link in ("logistic", "sigmoid"):
            trained = [c for c in earlier if c.loss.link == link and c.loss.responsive_share]
            for leader in self._ranked(trained, settings)[:1]:
                jobs.append(
                    (
                        replace(leader.loss, recourse_weight=settings.recourse_weight),
                        leader.parameters,
                        leader.region,
                    )
                )
        return self._run(jobs)

    def figures(self, candidate: Candidate, settings: Settings) -> dict[str, np.ndarray]:
        if settings == self.settings:
            return candidate.figures
        own = scan.figures(candidate.counts, candidate.cuts, candidate.game, settings, self.factors)
        return own | {"optimism": candidate.figures["optimism"]}

    def solve(
        self,
        loss: Loss,
        start: np.ndarray,
        region: Region,
        batch: Batch | None = None,
        tolerance: float = TOLERANCE,
    ) -> np.ndarray:
        def value_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            return total(loss, parameters, partial_sums(loss, parameters, batch or self.batch))

        return minimise(value_and_gradient, start, region, STEPS, tolerance)

    def _loss(self, settings: Settings) -> Loss:
        finite = self.is_ideal and settings.direction_penalty < np.inf
        return Loss(
            settings.budgets(self.spec),
            recourse_weight=settings.recourse_weight,
            responsive_share=settings.responsive_share,
            loss_ratio=settings.goal.loss_ratio or 1.0,
            direction_penalty=settings.direction_penalty if finite else 0.0,
        )

    def _run(
        self, jobs: list[tuple[Loss, np.ndarray, Region]], batch: Batch | None = None
    ) -> list[Candidate]:
        def run(job: tuple[Loss, np.ndarray, Region]) -> Candidate:
            loss, start, region = job
            held = np.asarray(~region.bounds[:-1].any(axis=1))
            withheld = any(feature.withhold_cost for feature in self.design.slots.features)
            loss = replace(loss, fair_play=bool(held[self.manipulable].all()) and not withheld)
            return self._assess(self.solve(loss, start, region, batch), loss, region)

        return parallel_map(run, jobs) if self.batch.matrix.size > THREADED_CELLS else list(map(run, jobs))

    def _assess(self, parameters: np.ndarray, loss: Loss, region: Region) -> Candidate:
        game = Game(self.design.scorecard(parameters[:-1]), self.settings.response, self.response)
        margins = scan.exact_margins(game, self.settings, self.people.values)
        cuts = scan.find_cuts(margins, self.settings)
        counts = scan.count(margins, cuts, self.people, self.settings, self.spec.budget)
        figures = scan.figures(counts, cuts, game, self.settings, self.factors)
        expected_loss = optimism(
            loss, int(np.count_nonzero(parameters)), self.observations, figures["accuracy"].max()
        )
        figures["optimism"] = np.full(len(cuts), expected_loss)
        return Candidate(parameters, loss, region, game, margins, cuts, counts, figures)

    def _ranked(self, candidates: list[Candidate], settings: Settings) -> list[Candidate]:
        def expected(candidate: Candidate) -> float:
            figures = self.figures(candidate, settings)
            return round(float(figures["objective"].max() - figures["optimism"][0]), 10)

        return sorted(candidates, key=expected, reverse=True)

    def _correct(self, leader: Candidate) -> list[Candidate]:
        """Where steps, rules or correlations make smooth reach wrong, scale it to the exact one and go on."""
        corrections, error = {}, 0.0
        for key in leader.margins.keys() - {scan.STAY, scan.BEST}:
            smooth = self.batch.reach(leader.parameters[:-1], *key)[0]
            exact = leader.margins[key] - leader.margins[scan.STAY]
            corrections[key] = np.clip((exact + 0.05) / (smooth + 0.05), 0, 3).astype(np.float32)
            error = max(error, float(np.std(exact - smooth)))
        if error < 0.05:
            return []
        return self._run(
            [(leader.loss, leader.centred(), leader.region)], replace(self.batch, corrections=corrections)
        )

    def _unlock(self, found: list[Candidate], settings: Settings) -> list[Candidate]:
        """Retrain the best candidates with a penalty on locking people out."""
        leaders = self._ranked(found, settings)[:2]
        if leaders[0].figures["locked_share"][leaders[0].best] <= FEW_LOCKED or not self.spec.names(
            "improvable"
        ):
            return []
        jobs = []
        for leader in leaders:
            margin = leader.parameters[-1] - leader.centred()[-1]
            for penalty in LOCK_PENALTIES:
                jobs.append(
                    (
                        replace(leader.loss, lock_penalty=penalty, lock_margin=margin),
                        leader.parameters,
                        leader.region,
                    )
                )
        return self._run(jobs)

    def _meet_limits(self, found: list[Candidate]) -> list[Candidate]:
        """Add candidates that press on the goal's limits."""
        goal, leader = self.settings.goal, self._ranked(found, self.settings)[0]
        if not limits(goal):
            return []
        trained = self._ranked([c for c in found if c.loss.responsive_share] or found, self.settings)[0]
        loss, start = replace(trained.loss, link="sigmoid", ridge=self.ridge / 4), trained.parameters
        losses = []
        if goal.max_gaming is not None:
            losses += [replace(loss, gaming_penalty=penalty) for penalty in (0.3, 1, 3, 10)]
        if goal.max_locked_out is not None and self.spec.names("improvable"):
            losses += [replace(loss, lock_penalty=1000, lock_margin=margin) for margin in (0.1, 0.5, 1.5)]
        if goal.max_burden is not None:
            losses += [replace(loss, lock_penalty=1000, lock_margin=margin) for margin in (1, 3)]
        if goal.approval_rate is not None or goal.bad_rate is not None:
            losses += [replace(loss, loss_ratio=loss.loss_ratio * ratio) for ratio in (0.3, 3, 9)]
        pressed = self._run([(own, start, self.region) for own in losses])
        return pressed + (self._close_gap(leader, loss) if goal.max_recourse_gap is not None else [])

    def _close_gap(self, leader: Candidate, loss: Loss) -> list[Candidate]:
        """Raise the reward for recourse in groups that have less of it, and lower it where they have more."""
        weights = self.people.weights * ~self.people.favorable
        columns = [group_codes(column)[1] for column in self.people.groups.values()]
        bonus, found = np.zeros(len(weights)), [leader]
        for _ in range(8):
            last = found[-1]
            gets_in = last.margins["improvable", self.spec.budget] >= last.cuts[last.best]
            for codes in columns:
                sizes = np.maximum(np.bincount(codes, weights), 1e-300)
                behind = weights @ gets_in / weights.sum() - np.bincount(codes, weights * gets_in) / sizes
                bonus += behind[codes] * self.batch.weights * ~self.people.favorable
            batch = replace(self.batch, recourse_bonus=bonus.astype(np.float32))
            found += self._run([(replace(loss, fair_play=False), last.centred(), self.region)], batch)
        return found[1:]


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
