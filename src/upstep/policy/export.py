"""Write a rule as a table of points."""

import math

import polars as pl

from upstep.errors import UpstepError
from upstep.policy.file import Calibration
from upstep.policy.weights import named_weights
from upstep.response.scorecard import Scorecard

BASE, CUTOFF = "(base)", "(cutoff)"


def points_table(
    card: Scorecard, calibration: Calibration | None, base_points: float, base_odds: float, double_odds: float
) -> pl.DataFrame:
    if not (0 < base_odds < math.inf and 0 < double_odds < math.inf and math.isfinite(base_points)):
        raise UpstepError("the base odds and the points to double them must be finite and above zero.")
    slope, shift = (
        (calibration.slope, calibration.intercept) if calibration and calibration.slope > 0 else (1, 0)
    )
    per_log_odds = double_odds / math.log(2)
    cutoff = base_points + per_log_odds * (shift - math.log(base_odds))
    factor = per_log_odds * slope
    rows: list[tuple[str, str | None, float]] = [
        (BASE, None, cutoff + factor * card.intercept),
        (CUTOFF, None, cutoff),
    ]
    rows += [
        (name, label, factor * w) for name, own in named_weights(card).items() for label, w in own.items()
    ]
    return pl.DataFrame(rows, {"feature": pl.String, "value": pl.String, "points": pl.Float64}, orient="row")
