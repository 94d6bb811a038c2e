"""How much to shrink weights, and how much to distrust a candidate's training figures."""

import numpy as np

from upstep.people.encode import People
from upstep.people.population import Census
from upstep.training.surrogate import Batch, sigmoid

CURVATURE_ROWS = 4000
# Over all benchmark tables, 0 and 1 each lowered the mean objective by 0.001 to 0.002. With 0, German lost
# 0.02, and HELOC locked out a sixth of the denied.
OPTIMISM = 0.5


def observations(census: Census, sample: People | None, class_shares: np.ndarray) -> float:
    """Return how many equally weighted rows the sample (or else the table) is worth, given class weights.

    Whole sample weights count as repeated rows.
    """
    rows = census.rows if sample is None else np.bincount(sample.favorable, minlength=2)
    repeats = census.weight / census.rows if census.whole_weights else 1
    return float(np.float32(1 / np.sum(class_shares**2 / np.maximum(rows * repeats, 1))))


def evidence_ridge(batch: Batch, parameters: np.ndarray, count: float) -> float:
    """Return the ridge under which the labels are likeliest, by MacKay's evidence approximation.

    `parameters` are a logistic regression with a ridge of 1 / count. In the quadratic approximation around
    them, each direction of curvature h keeps the share h / (h + ridge) of its unpenalised weight.
    """
    matrix, weights = batch.matrix[:, :CURVATURE_ROWS], batch.weights[:CURVATURE_ROWS]
    chance = sigmoid(parameters[:-1].astype(np.float32) @ matrix + np.float32(parameters[-1]))
    scaled = matrix * np.sqrt(chance * (1 - chance) * weights / weights.sum())
    curvatures, directions = np.linalg.eigh((scaled @ scaled.T).astype(float))
    curvatures = np.maximum(curvatures, 0)
    ridge = 1 / count
    pulls = directions.T @ parameters[:-1] * (curvatures + ridge)
    for _ in range(20):
        learned, size = np.sum(curvatures / (curvatures + ridge)), np.sum((pulls / (curvatures + ridge)) ** 2)
        ridge = float(np.clip(learned / max(size, 1e-12), 0.3, 100)) / count
    return ridge


def optimism(parameters: np.ndarray, count: float, accuracy: float) -> float:
    """Estimate how much a rule trained with the sigmoid link flatters itself on its own rows.

    A loss that is nearly a step gains about (weights / rows)^(2/3) from noise alone, and less where few rows
    are near the boundary. The logistic loss gains only about weights / rows, which is left out.
    """
    return float(OPTIMISM * np.sqrt(max(1 - accuracy, 0)) * (np.count_nonzero(parameters) / count) ** (2 / 3))
