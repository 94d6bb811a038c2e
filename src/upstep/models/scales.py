"""What a score stands for: log-odds, or the total of a points table."""

import numpy as np
from pydantic import FiniteFloat

from upstep.spec.document import Document


class Calibration(Document):
    """The log-odds of a favorable label are `slope · score + intercept`, for people who have not moved."""

    slope: FiniteFloat
    intercept: FiniteFloat


class Points(Document):
    """Of an imported or rounded card. A total is `base` plus the points, and `cutoff` is a score of 0."""

    base: FiniteFloat
    cutoff: FiniteFloat
    lower_is_better: bool = False

    @property
    def sign(self) -> int:
        """What turns points into weights, which point toward approval."""
        return -1 if self.lower_is_better else 1

    def totals(self, scores: np.ndarray) -> np.ndarray:
        return self.cutoff + self.sign * scores
