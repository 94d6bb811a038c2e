"""Set rules side by side on rows that they have not seen, and tell a gain from noise."""

from dataclasses import dataclass

import numpy as np

from upstep.display import number, percent
from upstep.people.encode import People
from upstep.people.holdout import applicants
from upstep.people.labels import weigh_classes
from upstep.people.population import join
from upstep.people.ranking import auc_and_ks
from upstep.policy.evaluation import Evaluation, conclude, setting_of, tally, weighting
from upstep.policy.game import DENIED, GAMES, Game
from upstep.policy.objective import Objective
from upstep.spec import Spec
from upstep.training.baselines import RECUT, REGRESSIONS
from upstep.training.settings import Settings

CLEAR_GAP = 2  # in standard errors
RATES = {
    "approved_as_is": "Approved as is",
    "approval_rate": "Approved after responses",
    "static_bad_rate": "Bad rate, as is",
    "bad_rate": "Bad rate, after responses",
    "locked_out": "Locked out, of the denied",
}


@dataclass(frozen=True)
class Judged:
    """One rule on the held-out rows."""

    evaluation: Evaluation  # of the population as given
    auc: float  # of people as they stand
    objective: float  # with the class weights and the loss ratio of the fit


def judge_rule(spec: Spec, settings: Settings, folds: list[tuple[Game, People]]) -> tuple[Judged, np.ndarray]:
    """Return the figures of a rule with a fit for each fold of people, and each person's own objective."""
    outcomes = [game.outcomes(own.values, game.budget_of(own)) for game, own in folds]
    tallies = [tally(own, outcome) for (_, own), outcome in zip(folds, outcomes, strict=True)]
    people, shares = join([own for _, own in folds]), np.hstack([own.shares for own in outcomes])
    good, denied, improved = people.favorable, shares[DENIED], shares[:GAMES].sum(axis=0)
    objective = Objective(settings.recourse_weight, settings.goal.loss_ratio or 1)
    merits = objective((1 - denied) * ~good, denied * good, improved)
    judged = Judged(
        conclude(tallies, spec, None, **setting_of(folds[0][0], settings.recourse_weight)),
        auc_and_ks(np.hstack([own.scores for own in outcomes]), good, people.weights)[0],
        float(class_weighted(spec, settings, people) @ merits),
    )
    return judged, merits


def class_weighted(spec: Spec, settings: Settings, people: People) -> np.ndarray:
    return weigh_classes(settings.class_weight, spec, people.favorable, people.weights)


def standard_error(values: np.ndarray, weights: np.ndarray, people: People) -> float:
    """Return that of `weights @ values`, were the applicants of each class drawn afresh."""
    classes = people.favorable.astype(int)
    means = np.bincount(classes, weights * values) / np.bincount(classes, weights)
    return float(np.linalg.norm(np.bincount(applicants(people), weights * (values - means[classes]))))


def figure_rows(rules: dict[str, Judged], settings: Settings) -> list[list[str]]:
    """Lay out the figures with a column a rule."""
    objective = f"Objective at λ = {settings.recourse_weight:g}, classes {weighting(settings.class_weight)}"
    rows = [
        [label, *(percent(getattr(own.evaluation, name)) for own in rules.values())]
        for name, label in RATES.items()
    ]
    for name, label in (("auc", "AUC"), ("objective", objective)):
        rows.append([label, *(number(getattr(own, name), 3) for own in rules.values())])
    return rows


def describe_baseline(name: str, cut: str = "at its best threshold") -> str:
    without = "" if REGRESSIONS[name.removesuffix(RECUT)] else " without manipulable features"
    return f"The baseline is logistic regression{without}, re-cut {cut}."


def describe_gain(gain: float, error: float) -> str:
    """Return a sentence that lacks only its subject."""
    said = "beats the baseline" if gain > 0 else "does worse than the baseline"
    if abs(gain) <= CLEAR_GAP * error:
        said = "gains nothing over the baseline, beyond noise"
    return f"{said}: {gain:+z.4f} in the objective, with a standard error of {error:.4f}."
