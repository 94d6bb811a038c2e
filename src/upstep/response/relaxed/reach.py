"""What every relaxation answers."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from upstep.response.moves import Budget

SMOOTHING = 0.02  # in score per unit of cost: reach has a kink where a weight is zero, rounded off below this


class Reach(NamedTuple):
    """The score that people can gain, and the way back to its gradient."""

    gain: np.ndarray  # one value for everyone, or one a person
    pull_back: Callable[[np.ndarray], np.ndarray]  # from d(loss)/d(gain), one a person, to d(loss)/dθ


class RelaxedReach(Protocol):
    """Some people's reach, as a function of a design's parameters θ."""

    passes: int  # about how many times a loss with this reach goes over the rows

    def __call__(self, theta: np.ndarray, using: str, budget: Budget) -> Reach: ...
