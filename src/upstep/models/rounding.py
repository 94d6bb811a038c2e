"""Round a scorecard to whole points."""

import math

import numpy as np

from upstep.models.interface import SAME_SCORE
from upstep.models.pins import with_pins
from upstep.models.points import Scale
from upstep.models.scales import Points
from upstep.models.scorecard import Scorecard
from upstep.people.encode import People

BASE_SHIFTS = np.array([0, 1, -1, 2, -2])  # tried in this order, from the base that keeps the mean total


def round_card(card: Scorecard, scale: Scale, people: People) -> tuple[Scorecard, Points]:
    """Return a card whose weights are its points, with the base that changes fewest of these decisions."""
    slots, factor, sign = card.slots, abs(scale.per_score), int(np.sign(scale.per_score))
    weights, terms = card.weights * factor, card.terms(people.values)
    rounded = np.rint(weights)
    for column in np.flatnonzero(card.slopes).tolist():
        ordinary, own = slots.find(column, people.values[:, column]) == 0, slots.of(column)
        amounts = terms[column, ordinary] / card.slopes[column]
        slope = _shortest(weights[own.start], float(np.ptp(amounts)) if len(amounts) else 0)
        # The line turns about the middle of its values, and its codes and blanks keep their place beside it.
        lift = (slope - weights[own.start]) * (amounts.min() + amounts.max()) / 2 if len(amounts) else 0
        rounded[own] = np.append(slope, np.rint(weights[own][1:] + lift))
    rounded = with_pins(Scorecard(slots, rounded + 0.0, 0.0), whole=True).weights

    scores, sums = card.score(people.values), Scorecard(slots, rounded, 0.0).score(people.values)
    # With decimals, a total that equals the cutoff may fall short of it by rounding alone.
    slack = SAME_SCORE if Scorecard(slots, rounded, 0.0).slopes.any() else 0.0
    intercepts = np.rint(np.average(factor * scores - sums, weights=people.weights)) + BASE_SHIFTS
    changed = [people.weights @ ((sums + own + slack >= 0) != (scores >= 0)) for own in intercepts]
    intercept, cutoff = float(intercepts[np.argmin(changed)]), round(scale.cutoff)
    points = Points(base=cutoff + sign * intercept, cutoff=cutoff, lower_is_better=sign < 0)
    return Scorecard(slots, rounded, intercept + slack), points


def _shortest(slope: float, span: float) -> float:
    """Keep the fewest decimals with which a line is off by at most half a point at the ends of its span.

    Where the rows show no span, keep three digits.
    """
    if not span:
        return float(f"{slope:.3g}")
    tried = (round(float(slope), decimals) for decimals in range(max(math.ceil(math.log10(span)), 0) + 1))
    return next(own for own in tried if abs(own - slope) * span <= 1)
