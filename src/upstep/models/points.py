"""Write a rule as a table of points."""

import math

import polars as pl

from upstep.errors import UpstepError
from upstep.models.scales import Calibration, Points
from upstep.models.scorecard import Scorecard
from upstep.models.weights import named_weights

BASE, CUTOFF = "(base)", "(cutoff)"
AT_MOST = "at most"  # on the cutoff's line, where lower totals are better
EMPTY = "['']"  # the category with no name: a line with no value would be a coefficient
USUAL_SCALE = (600, 50, 20)


def points_table(
    card: Scorecard, calibration: Calibration | None, points: Points | None, scale: tuple[float, float, float]
) -> pl.DataFrame:
    """`scale` is the base points, the odds at them, and the points that double the odds."""
    if points is None:
        points, factor = _by_odds(card, calibration, *scale)
    elif scale == USUAL_SCALE:
        factor = points.sign
    else:
        raise UpstepError(
            "this rule was imported in points, which it keeps: it has no odds to scale them by. "
            "Leave out the base points, the base odds and the points to double them."
        )
    rows: list[tuple[str, str | None, float]] = [
        (BASE, None, points.base),
        (CUTOFF, AT_MOST if points.lower_is_better else None, points.cutoff),
    ]
    for name, own in named_weights(card).items():
        rows += [(name, label or EMPTY, factor * weight + 0.0) for label, weight in own.items()]
    return pl.DataFrame(rows, {"feature": pl.String, "value": pl.String, "points": pl.Float64}, orient="row")


def _by_odds(
    card: Scorecard, calibration: Calibration | None, base_points: float, base_odds: float, double_odds: float
) -> tuple[Points, float]:
    """Return the base and the cutoff, and the points for one unit of score."""
    if not (0 < base_odds < math.inf and 0 < double_odds < math.inf and math.isfinite(base_points)):
        raise UpstepError("the base odds and the points to double them must be finite and above zero.")
    slope, shift = (
        (calibration.slope, calibration.intercept) if calibration and calibration.slope > 0 else (1, 0)
    )
    per_log_odds = double_odds / math.log(2)
    cutoff = base_points + per_log_odds * (shift - math.log(base_odds))
    factor = per_log_odds * slope
    return Points(base=cutoff + factor * card.intercept, cutoff=cutoff), factor
