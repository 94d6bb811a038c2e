"""Set a finished rule beside the best re-cut regression, given only one labelled table."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from upstep.audit.judging import (
    class_weighted,
    describe_baseline,
    describe_gain,
    figure_rows,
    judge_rule,
    standard_error,
)
from upstep.display import Grid
from upstep.models.design import Design
from upstep.models.scorecard import Slots
from upstep.people.encode import People, take
from upstep.people.holdout import turns
from upstep.people.population import Population, Sample, join
from upstep.people.survey import measure
from upstep.policy.evaluation import Evaluation
from upstep.policy.game import Game
from upstep.policy.policy import Policy
from upstep.policy.provenance import Rows
from upstep.response.interface import make_response
from upstep.spec import Spec
from upstep.training.baselines import RECUT, REGRESSIONS, logistic, with_best_cut
from upstep.training.criterion import Criterion
from upstep.training.goal import Goal, limits
from upstep.training.settings import Settings
from upstep.training.trainer import deal_in_order

FOLDS = 5
FEWEST_OF_A_CLASS = 25  # in the rows that each fold's baseline is fitted on


def against_baseline(policy: Policy, population: Population) -> Grid:
    """Cross-fit the regressions on the sample, with the rule's own features and bins, and show the better."""
    table = Rows.of(population.census.referrals.rows, population.census.hash)
    seen = policy.provenance is not None and policy.provenance.training_rows == table
    return population.sample.apply(partial(_on_sample, policy, population.spec, seen))


def _settings(policy: Policy) -> Settings:
    """Aim the baseline at the objective that the rule was trained for, where its file says which."""
    made: dict[str, Any] = policy.provenance.settings if policy.provenance else {}
    classes = made.get("class_weight", "balanced")
    if isinstance(classes, dict):  # whose keys are text in the file
        classes = {{"True": True, "False": False}.get(key, key): weight for key, weight in classes.items()}
    goal = Goal(**made.get("goal", {}))
    return Settings(
        policy.recourse_weight, policy.response, None if classes == "none" else classes, goal=goal
    )


def _like_for_like(policy: Policy, goal: Goal, own: Evaluation) -> tuple[Goal, str]:
    """Return what the baseline's cut must meet, and that in words. `own` is the rule on this table.

    A cutoff that the objective did not choose would lose to any that it did, however good the score.
    The objective counts those approved after responses, so that is the rate to match.
    """
    imported = policy.provenance is not None and policy.provenance.training_rows is None
    if policy.cutoff_moved or imported or goal.max_accuracy_loss is not None:
        why = "was moved" if policy.cutoff_moved else "came with it" if imported else "was set by a goal"
        return (
            Goal(loss_ratio=goal.loss_ratio, approval_rate=own.approval_rate),
            f"to approve as many after responses as this rule, whose cutoff {why}",
        )
    if not limits(goal):
        return goal, "at its best threshold"
    rates = {"approval_rate": own.approval_rate, "approval_rate_as_is": own.approved_as_is}
    asked: dict[str, Any] = {name: rate for name, rate in rates.items() if getattr(goal, name) is not None}
    said = "to come as near as it can to the goal that this rule was trained to"
    return replace(goal, **asked), said + ", at this rule’s approval rate on this table" * bool(asked)


def _on_sample(policy: Policy, spec: Spec, seen: bool, sample: Sample) -> Grid:
    settings, folds = _settings(policy), turns(sample.people) % FOLDS
    held_out, training = (
        [take(sample.people, np.flatnonzero(side(folds, fold))) for fold in range(FOLDS)]
        for side in (np.equal, np.not_equal)
    )
    if min(np.bincount(own.favorable, minlength=2).min() for own in training) < FEWEST_OF_A_CLASS:
        return Grid("", [], [], "The table has too few rows of one class to fit a baseline.")
    people = join(held_out)
    ours, merits = judge_rule(spec, settings, [(policy.game, people)])
    goal, cut = _like_for_like(policy, settings.goal, ours.evaluation)
    fits = [_regressions(spec, replace(settings, goal=goal), own) for own in training]
    rivals = {
        name: judge_rule(spec, settings, [(fit[name], own) for fit, own in zip(fits, held_out, strict=True)])
        for name in fits[0]
    }
    name = max(rivals, key=lambda name: rivals[name][0].objective)
    theirs, their_merits = rivals[name]
    error = standard_error(merits - their_merits, class_weighted(spec, settings, people), people)
    rules = {"This rule": ours, "Baseline": theirs}
    notes = [
        "This rule was trained on these very rows, so the comparison flatters it." * seen,
        f"This rule {describe_gain(ours.objective - theirs.objective, error)}",
        describe_baseline(name, cut),
        f"It has the rule's bins and caps, and learns from this table alone: in {FOLDS} folds, so that no fit"
        " is judged on its own rows.",
    ]
    title = f"{len(people):,} rows, population as given; {ours.evaluation.people}"
    return Grid(title, ["", *rules], figure_rows(rules, settings), " ".join(filter(None, notes)))


def _regressions(spec: Spec, settings: Settings, people: People) -> dict[str, Game]:
    """Keep the rule's spec as it is, so that the regressions score every row that the rule does."""
    design = Design(Slots(spec), measure(spec, people), people)
    criterion, games = Criterion(settings, design, make_response(settings.response, design.slots)), {}
    deal = deal_in_order(criterion, people.favorable)
    for name, manipulable in REGRESSIONS.items():
        fitted, _ = with_best_cut(criterion, logistic(design, settings, people, manipulable), people, deal)
        games[name + RECUT] = criterion.game(fitted[:-1], fitted[-1])
    return games
