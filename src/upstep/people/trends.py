"""Which way a feature goes with the label, on its own. Only ranks count, so outliers and units do not."""

from typing import Literal

import numpy as np

CLEAR = 2.0  # standard errors. Where chance passes this, a weight only loses a sign that it has no use for
LEAST_GAMMA = 0.06  # Goodman and Kruskal's, an AUC of 0.53 without ties. In a large table less passes CLEAR
CLEAR_TURN = 3.0  # standard errors, since several ends are tried
LEAST_TURN = 0.3  # of the end that best shows the trend. HMEQ's lowest debt ratios make a lesser hook
ENDS = (0.01, 0.03, 0.1, 0.25)  # shares of the people, from the lowest or the highest value


def trend(values: np.ndarray, favorable: np.ndarray, people: np.ndarray) -> Literal["up", "down"] | None:
    """Return the way in which ordinary values clearly get better. `people` is what each row is worth.

    A U shape has no such way: those at one end are far on the wrong side of everyone's rate.
    """
    if not len(values) or favorable.all() or not favorable.any():
        return None
    places = np.unique(values, return_inverse=True)[1]
    good, everyone = np.bincount(places, people * favorable), np.bincount(places, people)
    total, rate = everyone.sum(), good.sum() / everyone.sum()
    surplus, variance = good - rate * everyone, rate * (1 - rate) * everyone
    ranks = np.cumsum(everyone) - everyone / 2 - total / 2
    if abs(lean := surplus @ ranks) <= CLEAR * np.sqrt(variance @ ranks**2):  # Mann and Whitney's test
        return None
    untied = good.sum() * (total - good.sum()) - good @ (everyone - good)  # pairs of a good and a bad
    if 2 * abs(lean) < LEAST_GAMMA * untied:
        return None
    along = []  # in standard errors: how far each end differs from everyone, as the trend would have it
    for inward in (1, -1):
        size, excess, noise = np.cumsum(np.array([everyone, surplus, variance])[:, ::inward], axis=1)
        ends = size.searchsorted(np.multiply(ENDS, total))
        along += list(-inward * np.sign(lean) * excess[ends] / np.sqrt(noise[ends]))
    if -min(along) > max(CLEAR_TURN, LEAST_TURN * max(along)):
        return None
    return "up" if lean > 0 else "down"
