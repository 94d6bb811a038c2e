"""The paper's Eq. 2, by which rules are both trained and judged."""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np

Share = TypeVar("Share", float, np.ndarray)


@dataclass(frozen=True)
class Objective:
    """Accuracy after gaming, plus λ times the share of people who are approved after improving."""

    recourse_weight: float  # λ
    loss_ratio: float = 1.0  # how many times worse a wrong approval is than a wrong denial

    @property
    def error_costs(self) -> tuple[float, float]:
        """What a wrong approval and a wrong denial take from the objective. Their mean is 1."""
        return 2 * self.loss_ratio / (1 + self.loss_ratio), 2 / (1 + self.loss_ratio)

    def __call__(self, wrongly_approved: Share, wrongly_denied: Share, improved: Share) -> Share:
        """Each argument is a share of everyone."""
        approval, denial = self.error_costs
        return 1 - approval * wrongly_approved - denial * wrongly_denied + self.recourse_weight * improved
