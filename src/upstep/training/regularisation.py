"""How much to shrink weights, and how much to distrust a candidate's training figures."""

import numpy as np

from upstep.people.encode import People
from upstep.people.population import Census
from upstep.training.surrogate import Batch, Loss, sigmoid

CURVATURE_ROWS = 4000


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


def optimism(loss: Loss, weights: int, count: float, accuracy: float) -> float:
    """Estimate how much more than a plain logistic regression a candidate flatters itself on its own rows.

    Fitting the 0/1 loss gains about (weights / rows)^(2/3) from noise alone, and less where few rows are
    near the boundary. The two factors were set on the benchmark tables.
    """
    factor = 0.55 if loss.link == "sigmoid" else 0.15 if loss.responsive_share else 0.0
    return float(factor * np.sqrt(max(1 - accuracy, 0)) * (weights / count) ** (2 / 3))
