"""Turn trained weights into a policy that can be served."""

from dataclasses import asdict

import numpy as np

from upstep.models.pins import with_pins
from upstep.models.reference import describe_sample
from upstep.models.scales import Calibration
from upstep.models.scorecard import Scorecard
from upstep.people.encode import People
from upstep.people.population import Census, Sample
from upstep.policy.policy import Policy
from upstep.policy.provenance import record
from upstep.training.settings import Settings
from upstep.training.surrogate import sigmoid


def publish(
    card: Scorecard, settings: Settings, census: Census, sample: Sample, method: str = "upstep"
) -> Policy:
    """Scale a score so that one point is one unit of log-odds, and record what serving needs."""
    slope, intercept = calibrate(card.score(sample.people.values), sample.people)
    scale = float(np.clip(slope, 0.01, 100))
    card = with_pins(Scorecard(card.slots, card.weights * scale, card.intercept * scale))  # to the last bit
    calibration = Calibration(slope=slope / scale, intercept=intercept)
    reference = describe_sample(card, sample, census)
    made = record(method, asdict(settings) | {"class_weight": settings.class_weight or "none"}, census)
    return Policy(card, settings.response, settings.recourse_weight, calibration, reference, provenance=made)


def calibrate(scores: np.ndarray, people: People) -> tuple[float, float]:
    """Fit a logistic curve to the labels by Newton's method. A slight pull to slope 1 keeps it finite."""
    weights = people.weights / people.weights.sum()
    centre, rate = weights @ scores, weights @ people.favorable
    scores = scores - centre
    point, pull = np.array([0.0, np.log(rate / (1 - rate))]), np.array([1e-5, 1e-12])
    for _ in range(50):
        chance = sigmoid(point[0] * scores + point[1])
        error, spread = weights * (chance - people.favorable), weights * chance * (1 - chance)
        cross = spread * scores
        hessian = np.array([[cross @ scores, cross.sum()], [cross.sum(), spread.sum()]]) + np.diag(pull)
        step = np.linalg.solve(hessian, np.array([error @ scores, error.sum()]) + pull * (point - [1, 0]))
        point -= step / max(1, np.abs(step).max() / 2)
        if np.abs(step).max() < 1e-5:
            break
    return float(point[0]), float(point[1] - point[0] * centre)
