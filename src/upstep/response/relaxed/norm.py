"""Theorem 1 in a design's coordinates: how far people with no limits get, and which way they go."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from upstep.models.design import Design
from upstep.response.actions import KINDS, ActionSet
from upstep.response.moves import Budget
from upstep.response.relaxed.reach import SMOOTHING, Reach


def cost_metric(design: Design, actions: ActionSet, using: str) -> np.ndarray:
    """Return the paper's S in the design's coordinates."""
    blocks = [block for block in design.blocks if block.deviation]
    columns, places = [block.column for block in blocks], [block.span.start for block in blocks]
    deviations = np.array([block.deviation for block in blocks])
    own = actions.cost_matrix(using)[np.ix_(columns, columns)] / np.outer(deviations, deviations)
    metric = np.zeros((design.size, design.size))
    metric[np.ix_(places, places)] = own.astype(np.float32)
    return metric


class NormReach:
    """Reach is `budget · sqrt(θᵀSθ)`, wherever a person stands."""

    passes = 1

    def __init__(self, design: Design, actions: ActionSet) -> None:
        self._metrics = {using: cost_metric(design, actions, using) for using in KINDS}

    def __call__(self, theta: np.ndarray, using: str, budget: Budget) -> Reach:
        direction = self._metrics[using] @ theta
        norm = np.sqrt(theta @ direction + SMOOTHING**2)
        gain = np.array(budget * (norm - SMOOTHING), np.float32)
        return Reach(gain, lambda derivative: float((derivative * budget).sum()) / norm * direction)


@dataclass(frozen=True)
class ForbiddenMoves:
    """The moves that people make against a feature's `direction`. A mover goes `shortfall · Sθ / θᵀSθ`."""

    rows: np.ndarray  # `rows @ θ` is Sθ in unit_change, signed so that the forbidden way is above zero
    metric: np.ndarray  # S

    @classmethod
    def of(cls, design: Design, actions: ActionSet) -> Self:
        """Find where people who take these actions go against the directions in the design's own spec."""
        metric, rows = cost_metric(design, actions, "all"), []
        units = {shift.column: shift.limits.unit for shift in actions.shifts("all")}
        for block in design.blocks:
            sign = {"up": -1, "down": 1}.get(design.slots.features[block.column].direction or "any")
            if sign and block.deviation and block.column in units:
                per_unit = np.float32(block.deviation / units[block.column])
                rows.append(sign * per_unit * metric[block.span.start])
        return cls(np.reshape(rows, (len(rows), design.size)), metric)

    def rate(self, theta: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the forbidden distance, in unit_change for each unit of shortfall, and its gradient."""
        taken, direction = self.rows[self.rows @ theta > 0].sum(axis=0), self.metric @ theta
        squared_norm = theta @ direction or 1.0
        rate = float(taken @ theta / squared_norm)
        return rate, (taken - 2 * rate * direction) / squared_norm
