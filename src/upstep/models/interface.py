"""What decisions, advice, the audit and monitoring ask of a score, whatever its form."""

from typing import Protocol, Self

import numpy as np

from upstep.display import Grid
from upstep.spec import Spec

SAME_SCORE = 1e-9  # scores nearer than this differ by rounding, so no cutoff goes between them


class Model(Protocol):
    """A score on encoded rows, with shape (rows, features). A row is approved when its score is at least 0.

    Each feature's values fall into pieces, such as bins or the gaps between a tree's thresholds. While no
    value leaves its piece, the score is flat, or linear as far as the feature's cap.
    """

    @property
    def spec(self) -> Spec: ...

    @property
    def kind(self) -> str:
        """What messages call it, such as "a scorecard"."""

    @property
    def slopes(self) -> np.ndarray:
        """The score per unit of each feature within its cap, or 0 where it changes only between pieces."""

    @property
    def piecewise(self) -> list[int]:
        """The columns that have more than one piece."""

    def pieces(self, column: int, values: np.ndarray) -> np.ndarray:
        """Number the piece in which each of a feature's values lies."""

    def score(self, values: np.ndarray) -> np.ndarray:
        """Return each row's score, which never depends on the rows beside it."""

    def terms(self, values: np.ndarray) -> np.ndarray:
        """Share each score, less a constant, among the features, with shape (features, rows)."""

    def with_cutoff(self, score: float) -> Self:
        """Return the model that scores everyone this much lower, and has the same terms."""

    def holds_beyond(self, column: int, value: float, upward: bool) -> bool:
        """Whether a value marks the start of a range, past which nobody's score falls."""

    def grid(self) -> Grid:
        """Describe the rule to a reader."""


def in_same_pieces(model: Model, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Flag the rows in which each value of one array shares a piece with that of the other."""
    flags = np.ones(len(first), bool)
    for column in model.piecewise:
        flags &= model.pieces(column, first[:, column]) == model.pieces(column, second[:, column])
    return flags
