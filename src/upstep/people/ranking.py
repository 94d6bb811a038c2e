"""How well scores rank favorable people above unfavorable ones."""

import numpy as np


def roc_curve(
    scores: np.ndarray, favorable: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the false and true positive rates as the threshold falls. Tied scores enter together."""
    ranks = np.unique(-scores, return_inverse=True)[1]
    bad, good = (
        np.append(0, np.bincount(ranks, weights * side).cumsum()) for side in (~favorable, favorable)
    )
    with np.errstate(invalid="ignore"):
        return bad / bad[-1], good / good[-1]


def auc_and_ks(scores: np.ndarray, favorable: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    false, true = roc_curve(scores, favorable, weights)
    return float(np.trapezoid(true, false)), float(np.abs(true - false).max())
