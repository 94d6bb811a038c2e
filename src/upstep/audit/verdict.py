"""Judge a fit on held-out rows, beside what a modeller would do without upstep."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from upstep import progress, threads
from upstep.audit.dropped import Dropped, find_dropped
from upstep.audit.judging import (
    CLEAR_GAP,
    RATES,
    Judged,
    class_weighted,
    describe_baseline,
    describe_gain,
    figure_rows,
    judge_rule,
    standard_error,
)
from upstep.display import Grid, Result
from upstep.errors import DataError, GoalError
from upstep.people.encode import People, take
from upstep.people.holdout import Split, Splitter, splitter
from upstep.people.labels import ClassWeight
from upstep.people.partitions import Kept, open_labelled
from upstep.people.population import Population, load_population, summarise
from upstep.policy.policy import Policy
from upstep.response.interface import ResponseName
from upstep.spec import Spec
from upstep.training.baselines import best_recut_on
from upstep.training.fit import fit, train
from upstep.training.goal import Goal
from upstep.training.settings import Settings

FEWEST_OF_A_CLASS = 15  # on each side of the split
MANY_LOCKED = 0.1
UNLIKE = 0.1  # two rules are unlike if their lock-outs differ by more, or more of their decisions do
MOST_LEFT = 2 / 3  # of the held-out lock-out: a fit that leaves more has not halved it, even roughly
AUC_GAP = 0.01  # the least shortfall that is put in words


@dataclass(frozen=True, repr=False)
class Verdict(Result):
    """How a second fit, without some rows, does on those rows."""

    policy: Policy  # trained on all rows: the one to use
    settings: Settings
    held_out: str  # which rows, in words
    notes: tuple[str, ...]
    ours: Judged
    baseline: Judged
    baseline_name: str
    gain_error: float  # the standard error of `gain`, paired by applicant
    dropped: Dropped
    locked_out: float  # by `policy`, on the second fit's training rows
    second_locked_out: float  # by the second fit, on the same rows
    disagreement: float  # the share of held-out rows that the two decide differently, as they stand
    max_locked_out: float | None  # the limit that would halve `locked_out`, where that is high
    limited: Judged | None  # a third fit within that limit, if the first two are alike and one was found

    @property
    def halved(self) -> Judged | None:
        """The third fit, if it does about halve the second's lock-out on the held-out rows."""
        most = MOST_LEFT * self.ours.evaluation.locked_out
        return self.limited if self.limited and self.limited.evaluation.locked_out < most else None

    @property
    def like_saved_rule(self) -> bool:
        """Whether the second fit's figures can stand for those of `policy`."""
        return not (abs(self.locked_out - self.second_locked_out) > UNLIKE or self.disagreement > UNLIKE)

    @property
    def gain(self) -> float:
        """By how much the objective exceeds the baseline's."""
        return self.ours.objective - self.baseline.objective

    @property
    def beats_baseline(self) -> bool:
        """Whether the gain is beyond noise."""
        return self.gain > CLEAR_GAP * self.gain_error

    def to_polars(self) -> pl.DataFrame:
        """Return a row a rule."""
        return pl.DataFrame(
            {"rule": rule}
            | {name: getattr(own.evaluation, name) for name in RATES}
            | {"auc": own.auc, "objective": own.objective}
            for rule, own in self._rules().items()
        )

    def grids(self) -> list[Grid]:
        evaluation, rows = self.ours.evaluation, figure_rows(self._rules(), self.settings)
        title = (
            f"Verdict on {evaluation.rows:,} held-out rows ({self.held_out}), from a second fit without them"
        )
        setting = [
            describe_baseline(self.baseline_name),
            f"Responses assume {evaluation.people}.",
        ]
        findings = filter(
            None,
            [self._on_likeness(), self._on_gain(), self._on_auc(), self._on_dropped(), self._on_lock_out()],
        )
        return [
            Grid(title, ["", *self._rules()], rows, "\n".join([*setting, *self.notes])),
            Grid("", [], [], "\n".join(findings)),
        ]

    def _rules(self) -> dict[str, Judged]:
        halved = {"Lock-out halved": self.halved} if self.halved else {}
        return {"upstep": self.ours, "Baseline": self.baseline} | halved

    def _on_likeness(self) -> str:
        return (
            f"The second fit is unlike the saved rule: it locks out {self.second_locked_out:.0%} of the "
            f"denied, against {self.locked_out:.0%}, and {self.disagreement:.0%} of their decisions differ. "
            "So the table is a poor guide to the saved rule."
        ) * (not self.like_saved_rule)

    def _on_auc(self) -> str:
        ours, theirs = self.ours.auc, self.baseline.auc
        said = f"It ranks today's applicants worse, with an AUC of {ours:.3f} against {theirs:.3f}."
        return said * (theirs - ours >= AUC_GAP)

    def _on_gain(self) -> str:
        goal, said = self.settings.goal, f"upstep {describe_gain(self.gain, self.gain_error)}"
        unequal = not self.beats_baseline and (goal.max_accuracy_loss, goal.max_burden) != (None, None)
        return said + " The baseline is not held to your goal." * unequal

    def _on_dropped(self) -> str:
        def lost(auc: float) -> str:
            return f"{auc:.3f}" if auc >= 0.001 else "under 0.001"

        each = ", ".join(
            f"{'the amount in ' * (name in self.dropped.states_kept)}{name} ({lost(auc)})"
            for name, auc in self.dropped.each.items()
        )
        kept = ", ".join(self.dropped.states_kept)
        kept = kept and f"\nThe codes or blanks of {kept} still count, so it can be a reason for denial."
        together = f" Together: {lost(self.dropped.together)}." * (len(self.dropped.each) > 1)
        return each and f"Too cheap to game, so dropped or nearly, with the AUC lost: {each}.{together}{kept}"

    def _on_lock_out(self) -> str:
        locked = f"The saved rule locks out {self.locked_out:.0%} of those it denies"
        if self.max_locked_out is None:
            return f"{locked}." * (self.locked_out <= MANY_LOCKED < self.ours.evaluation.locked_out)
        locked, flag = f"{locked}: no improvement gets them in.", f"--max-locked-out {self.max_locked_out:g}"
        if self.halved is None:
            if self.like_saved_rule and self.limited is None:
                return f"{locked}\nNo rule was found that halves that ({flag}). People need more to improve."
            return f"{locked}\nThe held-out rows give no price for halving that. To try it, fit with {flag}."
        change = self.halved.objective - self.ours.objective
        price = (
            f"costs {-change:.3f} of the objective" if change < -0.0005 else "costs nothing in the objective"
        )
        return f"{locked}\nHalving that {price}, as the last column shows. To do so, fit with {flag}."


def verdict(
    spec: Spec,
    X: Any,
    y: Any = None,
    *,
    sample_weight: Any = None,
    holdout: float = 0.2,
    date_column: str | None = None,
    after: object = None,
    date_order: str | None = None,
    recourse_weight: float = 0.25,
    response: ResponseName = "feasible",
    class_weight: ClassWeight = "balanced",
    direction_penalty: float = math.inf,
    goal: Goal | None = None,
    responsive_share: float | None = None,
    budget_range: tuple[float, float] | None = None,
    client: Any = None,
    n_jobs: int | None = None,
) -> Verdict:
    """Train as `StrategicClassifier` does, whose settings these are, and judge that on held-out rows.

    `holdout` is the share of rows to hold out: at random or, given a `date_column`, the latest. With `after`,
    they are the rows after that date. `date_order` is "dmy", "mdy" or "ymd", where the dates leave it open.
    """
    settings = Settings(
        recourse_weight,
        response,
        class_weight,
        direction_penalty,
        goal or Goal(),
        responsive_share,
        budget_range,
    )
    settings.check()
    with threads.limit(n_jobs):
        table = open_labelled(X, y, sample_weight, spec, client, also=date_column)
        split = splitter(table, holdout, date_column, after, date_order)
        population = load_population(table, spec, labelled=True)
        return judge_fit(fit(population, settings).policy, population, settings, split)


def judge_fit(policy: Policy, population: Population, settings: Settings, split: Splitter) -> Verdict:
    """Give the verdict on a policy that was trained on this population, with these settings."""
    with progress.task("Judging on held-out rows"):
        judge = partial(_judge_split, policy, population.spec, settings, population.complete)
        return split(population).apply(judge)


def _judge_split(policy: Policy, spec: Spec, settings: Settings, complete: bool, split: Split) -> Verdict:
    _need_rows(split.training, "training", split)
    _need_rows(split.held_out, "held-out", split)
    population = summarise(Kept([split.training]), spec)
    try:
        ours = train(population, settings).policy
    except GoalError as miss:
        raise GoalError(f"the goal is met on all rows, but not without the held-out ones. {miss}") from None
    name, baseline = best_recut_on(population, settings)
    scored = _can_score(ours.spec, split.held_out.values) & _can_score(baseline.spec, split.held_out.values)
    people = take(split.held_out, np.flatnonzero(scored))
    _need_rows(people, "held-out", split)
    with threads.one_blas_thread:
        dropped = find_dropped(policy, population.census, split.training, people)
    (judged, merits), (theirs, their_merits) = (
        judge_rule(spec, settings, [(own.game, people)]) for own in (ours, baseline)
    )

    locked, second_locked = (
        judge_rule(spec, settings, [(own.game, split.training)])[0].evaluation.locked_out
        for own in (policy, ours)
    )
    differ = (policy.model.score(people.values) >= 0) != (ours.model.score(people.values) >= 0)
    limit = round(locked / 2, 2) if locked > MANY_LOCKED and policy.game.actions.of("improvable") else None
    notes = [
        split.note,
        "The rows are from a sample of the table." * (not complete),
        f"The second fit refers {np.sum(~scored):,} more, which are not judged." * (not scored.all()),
    ]
    error = standard_error(merits - their_merits, class_weighted(spec, settings, people), people)
    result = Verdict(
        policy,
        settings,
        split.which,
        tuple(filter(None, notes)),
        judged,
        theirs,
        name,
        error,
        dropped,
        locked,
        second_locked,
        float(np.average(differ, weights=people.weights)),
        limit,
        None,
    )
    if limit is None or not result.like_saved_rule:
        return result
    return replace(result, limited=_within(limit, population, settings, people))


def _need_rows(people: People, side: str, split: Split) -> None:
    bad, good = np.bincount(people.favorable, minlength=2)
    if min(bad, good) < FEWEST_OF_A_CLASS:
        raise DataError(
            f"there are too few rows to hold some out ({split.which}). The {side} ones are "
            f"{good:,} favorable and {bad:,} unfavorable, and it takes {FEWEST_OF_A_CLASS} of each."
            + f" {split.note}".rstrip()
        )


def _can_score(spec: Spec, values: np.ndarray) -> np.ndarray:
    """Flag the rows that are not referred for a value, code or category unlike any in training."""
    flags = np.ones(len(values), bool)
    for feature, column in zip(spec.features.values(), values.T, strict=True):
        low, high = (
            (0, len(feature.levels) - 1) if feature.categorical else feature.valid or (-np.inf, np.inf)
        )
        outside = ((column < low) | (column > high)) & ~feature.in_state(column)
        flags &= ~(outside | np.isin(column, feature.untrained))
    return flags


def _within(limit: float, population: Population, settings: Settings, people: People) -> Judged | None:
    try:
        result = train(population, replace(settings, goal=replace(settings.goal, max_locked_out=limit)))
    except GoalError:
        return None
    return judge_rule(population.spec, settings, [(result.policy.game, people)])[0]
