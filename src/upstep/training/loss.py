"""The smooth loss that the optimiser minimises: some terms at the worst of some scenarios, and a ridge."""

from dataclasses import dataclass

import numpy as np

from upstep.spec.responders import Kinds
from upstep.training.limits import Limit
from upstep.training.regularisation import Anchor
from upstep.training.surrogate import Batch, Link, Surrogate
from upstep.training.terms import Term

WORST_SHARPNESS = 200.0  # the worst scenario is taken softly: a loss 0.005 lower counts 1/e as much


@dataclass(frozen=True)
class Loss:
    terms: tuple[Term, ...]
    scenarios: tuple[Kinds, ...]
    ridge: float
    link: Link = "logistic"
    penalties: tuple[Limit, ...] = ()  # they steer the search, and are no part of the objective
    anchor: Anchor | None = None
    can_be_gamed: bool = True  # if not, the gaming margin is the improving one, which halves the work

    @property
    def is_strategic(self) -> bool:
        return any(budget for kinds in self.scenarios for _, budget in kinds)

    def sums(self, parameters: np.ndarray, batch: Batch) -> np.ndarray:
        """Return, for each scenario, the loss on these rows followed by its gradient. Batches add up."""
        surrogate, sums = Surrogate(batch, parameters, self.link, self.can_be_gamed), []
        for kinds in self.scenarios:
            for term in (*self.terms, *self.penalties):
                term.smooth(surrogate, kinds)
            sums.append(surrogate.settle())
        return np.array(sums)

    def total(self, parameters: np.ndarray, sums: np.ndarray) -> tuple[float, np.ndarray]:
        """Finish the sums of all rows: take the worst scenario, and add the ridge and the anchor."""
        theta, value, gradient = parameters[:-1], sums[0, 0], sums[0, 1:].copy()
        if len(sums) > 1:
            worst = sums[:, 0].max()
            shares = np.exp(WORST_SHARPNESS * (sums[:, 0] - worst))
            value, gradient = (
                worst + np.log(shares.sum()) / WORST_SHARPNESS,
                shares @ sums[:, 1:] / shares.sum(),
            )
        charge, pull = self.anchor(theta) if self.anchor else (0.0, 0.0)
        gradient[:-1] += self.ridge * theta + pull
        return value + charge + self.ridge / 2 * theta @ theta, gradient
