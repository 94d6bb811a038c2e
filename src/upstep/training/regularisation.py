"""Guards against noise: shrunken weights, smoothed labels, and distrust of a candidate's training figures."""

from typing import NamedTuple, Self

import numpy as np

from upstep.people.encode import People
from upstep.people.population import Census
from upstep.training.surrogate import Batch, Link, sigmoid

CURVATURE_ROWS = 4000
# docs/ablation.md has what these are worth.
ANCHOR = 0.05  # of the objective, for a score that has nothing in common with the regression's
OPTIMISM = 0.1
LEAST_NOISE = 0.04  # a regression that parts a small table perfectly has not shown that there is none
HALF_TRUST = 1000  # with this much evidence, half of a smoothed label is the person's own
CUT_NOISE = 0.1  # over √rows: a wiggle of the objective, from cut to cut, that is taken for chance
CUT_WIDTH = 1.5  # in log-odds, over rows^(1/5): how far to each side a regression's cuts are averaged
SIGMOID_WIDTH = 2.2  # in its own score: the averages then blur a step as the sigmoid does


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


class Anchor(NamedTuple):
    """A charge of `ANCHOR · (1 − correlation)` between a score and a regression's.

    The objective asks only which side of the cutoff people are on. This keeps them in a sensible order away
    from it, where a lender may move the cutoff.
    """

    covariance: np.ndarray  # of the design's coordinates
    along: np.ndarray  # each one's covariance with the regression's standardised score

    @classmethod
    def to(cls, theta: np.ndarray, batch: Batch) -> Self:
        scaled, means = batch.matrix * np.sqrt(batch.weights), batch.matrix @ batch.weights
        covariance = (scaled @ scaled.T - np.outer(means, means)).astype(float)
        return cls(covariance, covariance @ theta / np.sqrt(abs(theta @ covariance @ theta) + 1e-6))

    def __call__(self, theta: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the charge and its gradient."""
        spread = self.covariance @ theta
        deviation = np.sqrt(abs(theta @ spread) + 1e-6)
        correlation = self.along @ theta / deviation
        return ANCHOR * (1 - correlation), ANCHOR * (
            correlation * spread / deviation - self.along
        ) / deviation


def label_noise(batch: Batch, log_odds: np.ndarray) -> float:
    """Return the variance of a label that a regression leaves: 0.25 if it knows nothing."""
    chance = sigmoid(log_odds)
    return max(float(batch.weights @ (chance * (1 - chance))), LEAST_NOISE)


def smoothed_labels(
    log_odds: np.ndarray, favorable: np.ndarray, class_factors: np.ndarray, evidence: float
) -> np.ndarray:
    """Return each person's label, drawn toward the chance that a class-weighted regression gives them.

    A step-like loss hears only the few people near the boundary, and follows their luck. The regression
    has heard everyone, but its form may be wrong. `evidence` is the rows for each weight, over the noise.
    """
    chance = sigmoid(log_odds + np.log(class_factors[0] / class_factors[1]))
    return chance + (favorable - chance) * evidence / (evidence + HALF_TRUST)


def steadied(objective: np.ndarray, cuts: np.ndarray, link: Link, count: float) -> np.ndarray:
    """Average the objective over nearby cuts, but keep any cliff that is too high to be noise.

    The curve is flat near its top, so its highest wiggle lies somewhere else in every sample.
    """
    width = SIGMOID_WIDTH if link == "sigmoid" else CUT_WIDTH * count**-0.2
    noise, smooth = CUT_NOISE / np.sqrt(count), objective
    knots = np.concatenate([[cuts[0] - width], (cuts[1:] + cuts[:-1]) / 2, [cuts[-1] + width]])
    for _ in range(2):  # two moving averages make a triangular kernel
        area = np.append(0, np.cumsum(smooth * np.diff(knots)))
        smooth = (np.interp(cuts + width, knots, area) - np.interp(cuts - width, knots, area)) / (2 * width)
    smooth += objective.max() - smooth.max()  # averaging lowers the top
    return np.clip(smooth, objective - noise, objective + noise)


def optimism(parameters: np.ndarray, count: float, accuracy: float) -> float:
    """Estimate how much a rule trained with the sigmoid link flatters itself on its own rows.

    A loss that is nearly a step gains about (weights / rows)^(2/3) from noise alone, and less where few rows
    are near the boundary. The logistic loss gains only about weights / rows, which is left out.
    """
    return float(OPTIMISM * np.sqrt(max(1 - accuracy, 0)) * (np.count_nonzero(parameters) / count) ** (2 / 3))
