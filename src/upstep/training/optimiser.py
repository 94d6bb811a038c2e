"""Minimise a smooth loss within bounds and sign constraints."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, minimize

ValueAndGradient = Callable[[np.ndarray], tuple[float, np.ndarray]]


@dataclass(frozen=True)
class Region:
    """Where the parameters (θ, offset) may lie: within bounds, and with `rows @ θ <= 0`."""

    bounds: np.ndarray
    rows: np.ndarray

    @classmethod
    def of(cls, bounds: np.ndarray, rows: np.ndarray) -> Self:
        """Turn each row on one coordinate into a bound, which the faster method can take."""
        bounds = np.vstack([bounds, [-np.inf, np.inf]])
        single = np.count_nonzero(rows, axis=1) == 1
        for row in rows[single]:
            place = np.flatnonzero(row)[0]
            bounds[place, int(row[place] > 0)] = 0
        return cls(bounds, np.pad(rows[~single], ((0, 0), (0, 1))))

    def without(self, coordinates: np.ndarray) -> "Region":
        """Hold the flagged coordinates at zero."""
        bounds = self.bounds.copy()
        bounds[:-1][coordinates] = 0
        return Region(bounds, self.rows)


def minimise(
    function: ValueAndGradient,
    start: np.ndarray,
    region: Region,
    steps: int,
    tolerance: float,
    stride: float = 1.0,
) -> np.ndarray:
    """Return a local minimum, or the point after `steps` steps. The first step is about `stride` long."""
    low, high = region.bounds.T
    free = low < high
    point = np.clip(start, low, high)

    def reduced(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        point[free] = scaled * stride
        value, gradient = function(point)
        return value, gradient[free] * stride

    rows = region.rows[:, free][region.rows[:, free].any(axis=1)]
    first, bounds = point[free] / stride, Bounds(low[free] / stride, high[free] / stride)
    if len(rows):
        options = {"maxiter": 3 * steps, "ftol": max(tolerance / 10, 1e-9)}
        signs = LinearConstraint(rows, ub=0)
        found = minimize(
            reduced, first, jac=True, method="SLSQP", bounds=bounds, constraints=signs, options=options
        ).x
        found = _onto(rows, found, bounds)
    else:
        limited = np.isfinite([bounds.lb, bounds.ub]).any()
        options = {"maxiter": steps, "maxfun": steps + steps // 2, "ftol": tolerance, "gtol": 0, "maxls": 8}
        found = minimize(
            reduced, first, jac=True, method="L-BFGS-B", bounds=bounds if limited else None, options=options
        ).x
    point[free] = found * stride
    return point


def _onto(rows: np.ndarray, point: np.ndarray, bounds: Bounds) -> np.ndarray:
    """Move just inside the sign constraints, which SLSQP and single precision meet only roughly."""
    margin = 1e-6 * (np.abs(rows) @ np.abs(point))
    for _ in range(50):
        excess = rows @ point + margin
        if (excess <= margin / 2).all():
            break
        near = excess > 0
        point = np.clip(point - np.linalg.lstsq(rows[near], excess[near])[0], bounds.lb, bounds.ub)
    return point
