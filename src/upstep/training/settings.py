"""What a fit is asked to do."""

import math
from dataclasses import dataclass, field
from numbers import Real

import numpy as np

from upstep.errors import UpstepError
from upstep.people.labels import ClassWeight
from upstep.response.interface import ResponseName, check_response
from upstep.training.goal import Goal


@dataclass(frozen=True)
class Settings:
    """See `StrategicClassifier`, whose parameters these are."""

    recourse_weight: float = 0.25
    response: ResponseName = "feasible"
    class_weight: ClassWeight = "balanced"
    direction_penalty: float = math.inf
    goal: Goal = field(default_factory=Goal)
    responsive_share: float | None = None
    budget_range: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        # A loss ratio prices real loans. Balanced classes would multiply it by the odds of a good one.
        if getattr(self.goal, "loss_ratio", None) and self.class_weight == "balanced":
            object.__setattr__(self, "class_weight", None)

    def check(self) -> None:
        """Refuse what users should not ask for. Sweeps of the paper's figure go past λ = 1 without this."""
        check_response(self.response)
        if not (isinstance(self.recourse_weight, Real) and 0 <= self.recourse_weight < 1):
            raise UpstepError(
                f"recourse_weight (λ) must be at least 0 and below 1, not {self.recourse_weight!r}. "
                "From 1 on, approving everyone is optimal."
            )
        if not (isinstance(self.direction_penalty, Real) and self.direction_penalty >= 0):
            raise UpstepError(f"direction_penalty must be zero or more, not {self.direction_penalty!r}.")
        share = self.responsive_share
        if share is not None and not (isinstance(share, Real) and 0 <= share <= 1):
            raise UpstepError(f"responsive_share must be from 0 to 1, not {share!r}.")
        span = self.budget_range
        if span is not None and not (np.shape(span) == (2,) and 0 <= span[0] <= span[1] < math.inf):
            raise UpstepError(f"budget_range must be a lowest and a highest budget, not {span!r}.")
        if not isinstance(self.goal, Goal):
            raise UpstepError(f"goal must be an upstep.Goal, not {self.goal!r}.")

    def budgets(self) -> tuple[float, ...]:
        """List the budgets over which the worst objective is maximised, if there is a range of them."""
        if self.budget_range is None:
            return ()
        low, high = map(float, self.budget_range)
        return tuple(sorted({low, math.sqrt(low * high) or high / 2, high}))
