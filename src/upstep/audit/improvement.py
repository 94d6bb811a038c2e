"""How far a move changes a person's chance of a favorable label."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

from upstep.models.design import Design
from upstep.models.scorecard import Scorecard, Slots
from upstep.people.encode import People
from upstep.people.survey import measure
from upstep.policy.game import Game
from upstep.policy.roles import FOLLOWS, MANIPULABLE, Roles
from upstep.response.moves import changed
from upstep.training.baselines import regression

CAUSAL = (
    "This assumes that the improvable features cause the outcome as strongly as they predict it, "
    "which the data cannot show."
)


@dataclass(frozen=True)
class LabelModel:
    """A logistic regression of the label, blind to the features that can only be gamed."""

    log_odds: Scorecard
    roles: Roles

    @classmethod
    def fit(cls, game: Game, people: People) -> Self | None:
        """Return None if the labels are all alike."""
        if people.favorable.all() or not people.favorable.any():
            return None
        design = Design(Slots(game.spec), measure(game.spec, people), people)
        only_gamed = set(game.changeable["manipulable"]) - set(game.changeable["improvable"])
        matrix = design.matrix(people.values).T.astype(float)
        matrix[:, design.of_columns(list(only_gamed))] = 0
        fitted = regression(matrix, people.favorable, people.weights / people.weights.mean())
        return cls(design.scorecard(fitted[:-1], fitted[-1]), game.roles)

    def chances(self, old: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each person's chance of a favorable label before a move, and after its real part.

        What was gamed is not real, and in a move with any gaming, neither is what a rule dragged along.
        """
        roles = self.roles.of(np.arange(old.shape[1]), old, new)
        gamed = (roles == MANIPULABLE) & changed(old, new)
        real = np.where(gamed | ((roles == FOLLOWS) & gamed.any(axis=1, keepdims=True)), old, new)
        return expit(self.log_odds.score(old)), expit(self.log_odds.score(real))

    def turning(self, old: np.ndarray, new: np.ndarray, favorable: np.ndarray) -> np.ndarray:
        """Return the chance that a move turns each person's own label into the other.

        If a move cuts the chance of their label by a third, a third of such people lose it.
        """
        before, after = (np.where(favorable, own, 1 - own) for own in self.chances(old, new))
        return np.divide(before - after, before, out=np.zeros(len(old)), where=after < before)
