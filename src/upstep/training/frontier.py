"""Trace accuracy against recourse on held-out folds, and pick a point by what matters."""

from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from pydantic import ValidationError

from upstep import progress, threads
from upstep.display import Grid, Result, percent
from upstep.errors import DataError, GoalError, UpstepError
from upstep.files.write import write_table, write_text
from upstep.models.design import Design
from upstep.models.scorecard import Slots
from upstep.people.encode import People, take
from upstep.people.labels import ClassWeight, class_factors
from upstep.people.partitions import Kept, open_labelled
from upstep.people.population import Sample, load_population, scramble, summarise
from upstep.people.ranking import roc_curve
from upstep.policy.evaluation import conclude, play, setting_of, weighting
from upstep.policy.game import Game
from upstep.response.interface import ResponseName, make_response
from upstep.spec import Spec
from upstep.spec.document import Document, explain, read_document
from upstep.training import baselines
from upstep.training.baselines import RECUT, REGRESSIONS
from upstep.training.criterion import Criterion
from upstep.training.fit import trainable_spec
from upstep.training.goal import LIMITS, Goal, limits
from upstep.training.selection import describe_miss, misses
from upstep.training.settings import Settings
from upstep.training.stages import explore_all_weights
from upstep.training.trainer import Trainer

OURS = "upstep"
AUTHORS = "authors' method"
HIGHEST_WEIGHT, MOST_POINTS, MOST_FOLDS = 0.95, 200, 20
FALSE_POSITIVE_RATES = np.linspace(0, 1, 101)
_SPLIT = ("approved_as_is", "by_improving", "only_by_gaming", "denied")
_AS_GIVEN = (*_SPLIT, "approval_rate", "bad_rate", "locked_out", "burden", "recourse_gap")


class Point(Document):
    """One rule's mean held-out figures. Accuracy takes the class weights; all rates are as given."""

    rule: str
    recourse_weight: float | None
    accuracy: float
    accuracy_error: float  # the standard error over folds
    recourse_fraction: float
    recourse_fraction_error: float
    approved_as_is: float
    by_improving: float
    only_by_gaming: float
    denied: float
    approval_rate: float
    bad_rate: float
    locked_out: float
    burden: float
    recourse_gap: float
    wrongly_approved: float  # these two take the class weights, and add up to 1 - accuracy
    wrongly_denied: float


class _File(Document):
    points: tuple[Point, ...]
    baselines: tuple[Point, ...]
    reference_accuracy: tuple[float, ...]
    setting: str
    classes: str


@dataclass(frozen=True, repr=False)
class Frontier(Result):
    """Held-out figures for a range of λ, beside the baselines."""

    points: tuple[Point, ...]
    baselines: tuple[Point, ...]
    reference_accuracy: tuple[float, ...]  # logistic regression's ROC curve, at FALSE_POSITIVE_RATES
    setting: str
    classes: str  # how accuracy weighs them: "as given", "balanced" or "weighted"

    def pick(self, goal: Goal) -> Point:
        """Return the point that comes nearest to a goal on held-out rows.

        Its `recourse_weight` alone does not make a rule meet the goal: train with `goal=goal` too.
        """
        names = [name for name in Point.model_fields if name != "rule"]
        figures = {name: np.array([getattr(point, name) for point in self.points]) for name in names}
        figures["objective"] = accuracy = figures["accuracy"]
        if goal.max_recourse_gap is not None and np.isnan(figures["recourse_gap"]).all():
            raise GoalError("max_recourse_gap needs `groups` in the spec, and those columns in the table.")
        # Points are too far apart to hit a rate, so within their range the nearest one meets the target.
        for name in ("approval_rate", "approval_rate_as_is", "bad_rate"):
            target, rates = getattr(goal, name), figures[LIMITS[name][0]]
            if target is not None and rates.min() <= target <= rates.max():
                rates = rates[rates <= target] if name == "bad_rate" else rates
                goal = replace(goal, **{name: float(rates[np.abs(rates - target).argmin()])})
        missed = misses(goal, figures) if limits(goal) else np.zeros(len(accuracy))
        merit = accuracy
        if goal.loss_ratio is not None:
            merit = figures["approval_rate"] * (
                1 - np.nan_to_num(figures["bad_rate"]) * (1 + goal.loss_ratio)
            )
        if goal.max_accuracy_loss is not None:
            missed[accuracy < accuracy.max() - goal.max_accuracy_loss] = np.inf
            merit = figures["recourse_fraction"]
        if missed.min() > 0:
            raise GoalError(describe_miss(goal, figures, int(missed.argmin())))
        return self.points[int(np.where(missed == 0, merit, -np.inf).argmax())]

    def save(self, path: str | PathLike[str]) -> None:
        """Write JSON that `load` reads back or, for any other suffix, the table."""
        if Path(path).suffix.lower() == ".json":
            write_text(path, _File(**vars(self)).model_dump_json(indent=2) + "\n")
        else:
            write_table(path, [self.to_polars().fill_nan(None)])

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        try:
            return cls(**dict(_File.model_validate_json(read_document(Path(path), DataError))))
        except ValidationError as error:
            raise DataError(f"{path} is not a frontier that was saved as JSON: {explain(error)}") from None

    def to_polars(self) -> pl.DataFrame:
        return pl.DataFrame(
            [dict(point) for point in (*self.points, *self.baselines)], infer_schema_length=None
        )

    def grids(self) -> list[Grid]:
        rows = [
            [
                f"λ = {point.recourse_weight:.3g}" if point.rule == OURS else point.rule,
                f"{point.accuracy:.1%} ±{100 * point.accuracy_error:.1f}",
                f"{point.recourse_fraction:.1%} ±{100 * point.recourse_fraction_error:.1f}",
                *(percent(getattr(point, name), 0) for name in (*_SPLIT, "locked_out")),
            ]
            for point in (*self.points, *self.baselines)
        ]
        header = ["Rule", "Accuracy", "Recourse", "As is", "Improve", "Game", "Denied", "Locked"]
        note = "± is one standard error over the folds. The last five columns are of the population as given."
        if weights := [point.recourse_weight for point in self.baselines if point.rule.endswith(RECUT)]:
            note += (
                f"\nA re-cut rule has the threshold that is best at λ = {weights[0]:g} once people respond."
            )
        return [Grid(f"{self.setting}; accuracy with classes {self.classes}", header, rows, note)]


def frontier(
    spec: Spec,
    X: Any,
    y: Any = None,
    *,
    sample_weight: Any = None,
    points: int = 20,
    folds: int = 5,
    response: ResponseName = "feasible",
    class_weight: ClassWeight = "balanced",
    client: Any = None,
    n_jobs: int | None = None,
) -> Frontier:
    """Cross-validate rules for `points` values of λ from 0 to 0.95. A large table is sampled first."""
    if points not in range(2, MOST_POINTS + 1) or folds not in range(2, MOST_FOLDS + 1):
        raise UpstepError(f"points must be from 2 to {MOST_POINTS}, and folds from 2 to {MOST_FOLDS}.")
    settings = Settings(response=response, class_weight=class_weight)
    settings.check()
    with threads.limit(n_jobs):
        population = load_population(open_labelled(X, y, sample_weight, spec, client), spec, labelled=True)
        if population.census.rows.min() < 2 * folds:
            raise DataError(f"{folds} folds need at least {2 * folds} rows of each class.")
        weights = np.round(np.linspace(0, HIGHEST_WEIGHT, points), 6).tolist()
        return population.sample.apply(partial(_trace, population.spec, settings, weights, folds))


def _trace(spec: Spec, settings: Settings, weights: list[float], folds: int, sample: Sample) -> Frontier:
    people = sample.people
    # Shuffled within each class, then dealt out in turn.
    order = np.lexsort((scramble(np.arange(len(people))), people.favorable))
    figures, curves = [], []
    with threads.one_blas_thread, progress.task("Tracing the frontier", folds) as advance:
        for fold in range(folds):
            held_out = take(people, order[fold::folds])
            training = take(people, np.delete(order, np.s_[fold::folds]))
            ours, theirs = _rules(spec, settings, weights, training)
            judged = {game: _judge(game, settings, held_out) for game in {*ours, *theirs.values()}}
            figures.append([judged[game] for game in (*ours, *theirs.values())])
            curves.append(_reference_accuracy(theirs["logistic regression"], settings, held_out))
            advance(1)

    labels: list[tuple[str, float | None]] = [(OURS, weight) for weight in weights]
    labels += [(name, settings.recourse_weight if name.endswith(RECUT) else None) for name in theirs]
    summary = []
    for (rule, weight), own in zip(labels, zip(*figures, strict=True), strict=True):
        table = pl.DataFrame(list(own)).fill_nan(None)
        errors = table.select(
            (pl.col("accuracy", "recourse_fraction").std() / np.sqrt(folds)).name.suffix("_error")
        )
        means = table.mean().fill_null(np.nan).row(0, named=True)
        summary.append(Point(rule=rule, recourse_weight=weight, **means, **errors.row(0, named=True)))
    return Frontier(
        tuple(summary[: len(weights)]),
        tuple(summary[len(weights) :]),
        tuple(np.mean(curves, axis=0).tolist()),
        f"{len(people):,} rows in {folds} held-out folds; "
        + spec.responders(settings.response).title(settings.response, spec.budget),
        weighting(settings.class_weight),
    )


def _rules(
    spec: Spec, settings: Settings, weights: list[float], people: People
) -> tuple[list[Game], dict[str, Game]]:
    """Return the rule for each λ, and the baselines. Values of λ that pick the same rule share one object."""
    population = summarise(Kept([people]), spec)
    trainer = Trainer(trainable_spec(population, settings), population.census, people, settings)
    criterion, found = trainer.criterion, explore_all_weights(trainer)
    picks = [trainer.at(weight).pick(found, exact=False) for weight in weights]
    ours = {
        (own, place): criterion.game(own.problem.parameters[:-1], -own.counts.cuts[place])
        for own, place in picks
    }

    slots = Slots(trainable_spec(population, settings, plain=True))
    design = Design(slots, population.census.moments, people)
    plain = Criterion(settings, design, make_response(settings.response, slots))
    theirs = {name: baselines.logistic(design, settings, people, uses) for name, uses in REGRESSIONS.items()}
    theirs[AUTHORS] = baselines.authors(design, settings, people)
    for name in REGRESSIONS:
        theirs[name + RECUT] = baselines.with_best_cut(
            plain, theirs[name], trainer.people, trainer.batch.deal
        )[0]
    return [ours[pick] for pick in picks], {
        name: plain.game(own[:-1], own[-1]) for name, own in theirs.items()
    }


def _judge(game: Game, settings: Settings, people: People) -> dict[str, float]:
    tally = play(game, None, people)
    setting = setting_of(game, 0)
    given, weighted = (conclude([tally], game.spec, own, **setting) for own in (None, settings.class_weight))
    wrongly_approved = np.nan_to_num(weighted.bad_rate) * weighted.approval_rate
    return {name: getattr(given, name) for name in _AS_GIVEN} | {
        "accuracy": weighted.accuracy,
        "recourse_fraction": given.recourse_fraction,
        "wrongly_approved": wrongly_approved,
        "wrongly_denied": 1 - weighted.accuracy - wrongly_approved,
    }


def _reference_accuracy(game: Game, settings: Settings, people: People) -> np.ndarray:
    """Put the ROC curve on the frontier's axes: with nobody moving, recourse is the false-positive rate."""
    false, true = roc_curve(game.model.score(people.values), people.favorable, people.weights)
    totals = np.bincount(people.favorable, people.weights, 2)
    bad, good = class_factors(settings.class_weight, game.spec, totals) * totals
    return bad * (1 - FALSE_POSITIVE_RATES) + good * np.interp(FALSE_POSITIVE_RATES, false, true)
