"""What matters to the user, in their own terms, and the choice of a rule that follows from it."""

import math
from dataclasses import dataclass, fields

from upstep.errors import UpstepError

RATE_TOLERANCE = 0.005  # how near a target rate must be met


LIMITS = {
    "max_gaming": ("only_by_gaming", "the share approved only by gaming"),
    "max_locked_out": ("locked_out", "the share of denied people locked out"),
    "max_burden": ("burden", "the burden"),
    "max_recourse_gap": ("recourse_gap", "the recourse gap between groups"),
    "approval_rate": ("approval_rate", "the approval rate"),
    "approval_rate_as_is": ("approved_as_is", "the share approved as they stand"),
    "bad_rate": ("bad_rate", "the bad rate"),
}


@dataclass(frozen=True, kw_only=True)
class Goal:
    """What a rule must achieve. Rates are shares of the population as given.

    Parameters
    ----------
    max_accuracy_loss
        Give the most recourse that costs no more than this much of the best accuracy.
    approval_rate
        Approve this share once people improve or game their way in. Fewer are approved as they stand.
    approval_rate_as_is
        Approve this share of people as they stand: the rate on the day of launch.
    bad_rate
        Let unfavorable people be this share of those approved once people respond, or up to 0.005 less.
    loss_ratio
        What a bad loan loses over what a good one earns. It takes the place of balanced classes.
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
    approval_rate_as_is: float | None = None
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


def targets(goal: Goal) -> dict[str, float]:
    """Return the rates that the goal asks to be hit, by figure."""
    rates = {"approval_rate": goal.approval_rate, "approved_as_is": goal.approval_rate_as_is}
    return {figure: rate for figure, rate in rates.items() if rate is not None}


def limits(goal: Goal) -> dict[str, tuple[float, float]]:
    """Return the allowed range of each figure that the goal limits."""
    ranges = {}
    for name, (figure, _) in LIMITS.items():
        if (value := getattr(goal, name)) is not None:
            low = -math.inf if name.startswith("max_") else value - RATE_TOLERANCE
            ranges[figure] = (low, value + RATE_TOLERANCE * (figure in targets(goal)))
    return ranges
