"""What matters to the user, in their own terms, and the choice of a rule that follows from it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields

import numpy as np

from upstep.errors import GoalError, UpstepError

NEAR_BEST = 0.001  # among rules this close to the best objective, the one that locks out fewest wins
RATE_TOLERANCE = 0.005  # how near a target rate must be met
EXTREME = 0.01  # a rule that approves or denies all but this share does so to nearly everyone

Figures = Mapping[str, np.ndarray]

_LIMITS = {
    "max_gaming": ("only_by_gaming", "the share approved only by gaming"),
    "max_locked_out": ("locked_out", "the share of denied people locked out"),
    "max_burden": ("burden", "the burden"),
    "max_recourse_gap": ("recourse_gap", "the recourse gap between groups"),
    "approval_rate": ("approval_rate", "the approval rate"),
    "bad_rate": ("bad_rate", "the bad rate"),
}


@dataclass(frozen=True, kw_only=True)
class Goal:
    """What a rule must achieve. Rates are shares of the population as given, after people respond.

    Parameters
    ----------
    max_accuracy_loss
        Give the most recourse that costs no more than this much of the best accuracy.
    approval_rate
        Approve this share, to within 0.005.
    bad_rate
        Let unfavorable people be this share of the approved, or up to 0.005 less.
    loss_ratio
        Count approving an unfavorable person as this many times worse than denying a favorable one.
    max_gaming
        The largest share that may get in only by gaming.
    max_locked_out
        The largest share of denied people who may have no improving path.
    max_burden
        The highest mean improving cost among favorable people.
    max_recourse_gap
        The widest gap in recourse fraction between the values of any of the spec's groups.
    """

    max_accuracy_loss: float | None = None
    approval_rate: float | None = None
    bad_rate: float | None = None
    loss_ratio: float | None = None
    max_gaming: float | None = None
    max_locked_out: float | None = None
    max_burden: float | None = None
    max_recourse_gap: float | None = None

    def __post_init__(self) -> None:
        for name in (field.name for field in fields(self)):
            value, is_share = getattr(self, name), name not in ("loss_ratio", "max_burden")
            if value is not None and not (0 <= value <= 1 if is_share else 0 <= value < math.inf):
                raise UpstepError(
                    f"{name} must be {'a share from 0 to 1' if is_share else 'zero or more'}, not {value!r}."
                )
        if self.loss_ratio == 0:
            raise UpstepError("loss_ratio must be above zero.")


def limits(goal: Goal) -> dict[str, tuple[float, float]]:
    """Return the allowed range of each figure that the goal limits."""
    ranges = {}
    for name, (figure, _) in _LIMITS.items():
        if (value := getattr(goal, name)) is not None:
            low = -math.inf if name.startswith("max_") else value - RATE_TOLERANCE
            ranges[figure] = (low, value + RATE_TOLERANCE * (name == "approval_rate"))
    return ranges


def misses(goal: Goal, figures: Figures) -> np.ndarray:
    """Return by how much each rule misses the goal's limits, in all. A share of nobody misses nothing."""
    total = np.zeros(len(figures["objective"]))
    for figure, (low, high) in limits(goal).items():
        total += np.fmax(np.fmax(low - figures[figure], figures[figure] - high - 1e-12), 0)
    return total


def choose(goal: Goal, figures: Figures, bar: float = -math.inf) -> int:
    """Return the place of the best rule that meets the goal, or say how near one can get.

    Rules are ranked by their figures less their "optimism": what they are expected to lose on new rows.
    `bar` is the best objective of any rule that is not among these.
    """
    objective, accuracy, optimism = figures["objective"], figures["accuracy"], figures["optimism"]
    allowed = np.ones(len(objective), bool)
    if goal.max_accuracy_loss is not None:
        allowed = accuracy >= accuracy[(accuracy - optimism).argmax()] - goal.max_accuracy_loss
    if limits(goal):
        # Approving everyone meets most limits, but is no answer unless it was the best anyway.
        real = np.abs(figures["approval_rate"] - 0.5) < 0.5 - EXTREME
        if real[objective.argmax()] and goal.approval_rate is None:
            allowed &= real
        missed = np.where(allowed, misses(goal, figures), np.inf)
        if missed.min() > 0:
            nearest = np.flatnonzero(missed <= missed.min() + 1e-12)
            raise GoalError(describe_miss(goal, figures, nearest[objective[nearest].argmax()]))
        allowed = missed == 0
    if goal.max_accuracy_loss is not None:
        objective = figures["recourse_fraction"] + 1e-3 * accuracy
    expected = np.where(allowed, objective - optimism, -np.inf)
    best = objective[expected.argmax()]
    near = np.flatnonzero(allowed & (objective >= min(best, max(best, bar) - NEAR_BEST)))
    locked = figures["locked_share"][near]
    fewest = near[locked <= locked.min() + 1e-9]
    return int(fewest[np.round(expected[fewest], 10).argmax()])


def describe_miss(goal: Goal, figures: Figures, place: int) -> str:
    asked = {name: getattr(goal, name) for name in _LIMITS if getattr(goal, name) is not None}
    nearest = " and ".join(f"{_LIMITS[name][1]} is {figures[_LIMITS[name][0]][place]:.3f}" for name in asked)
    wanted = ", ".join(f"{name} = {value:g}" for name, value in asked.items())
    return (
        f"No rule was found with {wanted}, short of approving or denying nearly everyone. At the nearest, "
        f"{nearest}, with an accuracy of {figures['accuracy'][place]:.3f}. Loosen the goal, or give people "
        "more that they can improve."
    )
