"""What a fit is asked to do."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from upstep.errors import DataError, UpstepError
from upstep.response.interface import ResponseName, check_response
from upstep.spec import Spec
from upstep.tables.labels import is_favorable
from upstep.training.goal import Goal

ClassWeight = str | Mapping[Any, float] | None


@dataclass(frozen=True)
class Settings:
    """See `StrategicClassifier`, whose parameters these are."""

    recourse_weight: float = 0.25
    response: ResponseName = "feasible"
    class_weight: ClassWeight = "balanced"
    direction_penalty: float = math.inf
    goal: Goal = field(default_factory=Goal)
    responsive_share: float = 1.0
    budget_range: tuple[float, float] | None = None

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
        if not (isinstance(self.responsive_share, Real) and 0 <= self.responsive_share <= 1):
            raise UpstepError(f"responsive_share must be from 0 to 1, not {self.responsive_share!r}.")
        span = self.budget_range
        if span is not None and not (np.shape(span) == (2,) and 0 <= span[0] <= span[1] < math.inf):
            raise UpstepError(f"budget_range must be a lowest and a highest budget, not {span!r}.")
        if not (self.class_weight in ("balanced", None) or isinstance(self.class_weight, Mapping)):
            raise UpstepError(f'class_weight must be "balanced", None or a dict, not {self.class_weight!r}.')
        if not isinstance(self.goal, Goal):
            raise UpstepError(f"goal must be an upstep.Goal, not {self.goal!r}.")

    def budgets(self, spec: Spec) -> tuple[float, ...]:
        """List the budgets over which the worst objective is maximised."""
        if self.budget_range is None:
            return (spec.budget,)
        low, high = map(float, self.budget_range)
        return tuple(sorted({low, math.sqrt(low * high) or high / 2, high}))


def class_factors(class_weight: ClassWeight, spec: Spec, totals: np.ndarray) -> np.ndarray:
    """Return what to multiply unfavorable and favorable weights by, so that all weights sum to 1."""
    factors = np.ones(2)
    if class_weight == "balanced":
        factors = 1 / np.where(totals > 0, totals, np.inf)
    elif isinstance(class_weight, Mapping):
        for label, weight in class_weight.items():
            if not 0 < weight < math.inf:
                raise DataError(f"the class weight of {label!r} must be above zero, not {weight!r}.")
            factors[int(label if isinstance(label, bool) and not isinstance(spec.favorable, bool | int) else bool(is_favorable(label, spec.favorable)))] = weight
    return factors / (factors @ totals)
