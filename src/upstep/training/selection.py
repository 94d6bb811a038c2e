"""Pick the candidate and threshold that meet the goal, and confirm its limits with exact responses."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from upstep.errors import GoalError
from upstep.people.encode import People
from upstep.people.partitions import Partitions
from upstep.policy.evaluation import Evaluation, conclude, play, setting_of
from upstep.training.criterion import Criterion, Figures
from upstep.training.goal import LIMITS, Goal, limits, targets
from upstep.training.loss import Loss
from upstep.training.regularisation import steadied

NOISE = 0.7  # over √rows: about one and a half standard errors of the objective
# How far under the best re-cut regression a rule may lie on the training rows. What lock-out saves is spent
# up to this, and on held-out rows of credit the loss is then up to twice as much.
UNDER_BASELINE = 0.00075
PATH_WORTH, LEAST_WORTH = 1 / 4, 0.005  # of a path at any cost: this share of λ, but no less than this
EXTREME = 0.01  # a rule that approves or denies all but this share does so to nearly everyone
MOST_ROUNDS = 40


class Preference(NamedTuple):
    """Which rules count as equally good, and how they are then told apart: by how many they lock out."""

    path_worth: float  # in the objective, of one more person who can improve their way in at some cost
    under_best: float  # how far a rule's expected objective may lie under the best one

    @classmethod
    def of(cls, recourse_weight: float, observations: float) -> Self:
        return cls(max(PATH_WORTH * recourse_weight, LEAST_WORTH), NOISE / math.sqrt(observations))

    def as_good(self, figures: Figures, among: np.ndarray) -> np.ndarray:
        """Flag the rules that are no worse than any baseline, and within noise of the best of those."""
        objective, expected = figures["objective"], figures["expected"]
        among = among & (objective >= _best(objective, among & figures["baseline"]) - UNDER_BASELINE)
        return among & (expected >= _best(expected, among) - self.under_best)


def _best(figure: np.ndarray, among: np.ndarray) -> float:
    return float(np.max(figure, where=among, initial=-np.inf))


def appraised(figures: Figures, objective: np.ndarray, loss: Loss, observations: float) -> Figures:
    """Add what `choose` needs to the figures of a rule, from the best estimate of its `objective`."""
    expected = steadied(objective, figures["cut"], loss.link, observations)
    return figures | {"expected": expected, "baseline": np.full(len(expected), not loss.is_strategic)}


def misses(goal: Goal, figures: Figures) -> np.ndarray:
    """Return by how much each rule misses the goal's limits, in all. A share of nobody misses nothing."""
    total = np.zeros(len(figures["objective"]))
    for figure, (low, high) in limits(goal).items():
        total += np.fmax(np.fmax(low - figures[figure], figures[figure] - high - 1e-12), 0)
    return total


def off_target(goal: Goal, figures: Figures) -> np.ndarray:
    """Return how far each rule is from the rates that the goal asks to be hit, in all."""
    distances = (np.abs(figures[figure] - rate) for figure, rate in targets(goal).items())
    return sum(distances, np.zeros(len(figures["objective"])))


def choose(goal: Goal, preference: Preference, figures: Figures) -> int:
    """Return the place of the best rule that meets the goal, or say how near one can get.

    Rules are ranked by their "expected" objective on new rows, less what lock-out is worth.
    """
    objective, accuracy = figures["objective"], figures["accuracy"]
    allowed = np.ones(len(objective), bool)
    if goal.max_accuracy_loss is not None:
        allowed = accuracy >= accuracy.max() - goal.max_accuracy_loss
    if limits(goal):
        # Approving everyone meets most limits, but is no answer unless it was the best anyway.
        real = np.abs(figures["approval_rate"] - 0.5) < 0.5 - EXTREME
        if real[objective.argmax()] and not targets(goal):
            allowed &= real
        missed = np.where(allowed, misses(goal, figures), np.inf)
        if missed.min() > 0:
            nearest = np.flatnonzero(missed <= missed.min() + 1e-12)
            raise GoalError(describe_miss(goal, figures, nearest[objective[nearest].argmax()]))
        allowed = missed == 0
    if goal.max_accuracy_loss is not None:
        merit, good = figures["recourse_fraction"] + 1e-3 * accuracy, allowed
    else:
        merit, good = figures["expected"], preference.as_good(figures, allowed)
    merit = merit - preference.path_worth * figures["locked_share"]
    place = int(np.where(good, np.round(merit, 10), -np.inf).argmax())
    # The tolerance of a rate is for scores that tie. These weights should come as near as they can.
    if targets(goal):
        distance = off_target(goal, figures)
        own = allowed & (figures["candidate"] == figures["candidate"][place])
        nearest = own & (distance <= distance[own].min() + 1e-9)
        place = int(np.where(nearest, merit, -np.inf).argmax())
    return place


def describe_miss(goal: Goal, figures: Figures, place: int) -> str:
    asked = {name: getattr(goal, name) for name in LIMITS if getattr(goal, name) is not None}
    nearest = " and ".join(f"{LIMITS[name][1]} is {figures[LIMITS[name][0]][place]:.3f}" for name in asked)
    wanted = ", ".join(f"{name} = {value:g}" for name, value in asked.items())
    return (
        f"No rule was found with {wanted}, short of approving or denying nearly everyone. At the nearest, "
        f"{nearest}, with an accuracy of {figures['accuracy'][place]:.3f}. Loosen the goal, or give people "
        "more that they can improve."
    )


def select(
    criterion: Criterion,
    preference: Preference,
    thetas: Sequence[np.ndarray],
    scans: Sequence[Figures],
    people: Partitions[People],
) -> tuple[int, int]:
    """Return which weights to publish, and the place of their cut."""
    goal = criterion.settings.goal
    figures = {name: np.concatenate([own[name] for own in scans]) for name in scans[0]}
    ends = np.cumsum([0, *(len(own["cut"]) for own in scans)])
    figures["candidate"] = np.repeat(np.arange(len(scans)), np.diff(ends))
    for _ in range(MOST_ROUNDS):
        place = choose(goal, preference, figures)
        winner = int(figures["candidate"][place])
        own, index = slice(ends[winner], ends[winner + 1]), int(place - ends[winner])
        if not limits(goal):
            return winner, index

        measure = partial(_measure, criterion, thetas[winner], scans[winner]["cut"], people)
        exact = measure(index)
        found = {name: np.array([getattr(exact, name)]) for name in (*limits(goal), "objective")}
        if not misses(goal, found).any():
            return winner, index
        if goal.max_burden is not None and exact.burden > goal.max_burden:
            _fill_burden(figures["burden"][own], measure, index, exact.burden, goal.max_burden)
        for name in limits(goal).keys() - {"burden"}:  # the scan can be out by a person with a near tie
            figures[name][own] += np.nan_to_num(found[name][0] - figures[name][place])
    raise GoalError(describe_miss(goal, figures, place))


def _measure(
    criterion: Criterion, theta: np.ndarray, cuts: np.ndarray, people: Partitions[People], index: int
) -> Evaluation:
    game = criterion.game(theta, -cuts[index])
    setting = setting_of(game, 0)
    return conclude(people.map(partial(play, game, None)), game.spec, None, **setting)


def _fill_burden(
    burdens: np.ndarray, measure: Callable[[int], Evaluation], high: int, burden: float, limit: float
) -> None:
    """Bisect for the highest cut within the limit, taking burden to rise with the cut."""
    low, burdens[high:] = 0, burden
    while high - low > 1 + len(burdens) // 1000:
        middle = (low + high) // 2
        if (burden := measure(middle).burden) > limit:
            burdens[middle:high], high = burden, middle
        else:
            low = middle
    burdens[low + 1 : high] = burdens[high]
