"""Write a rule as a table of points."""

import math
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from upstep.display import Grid
from upstep.errors import UpstepError
from upstep.models.scales import Calibration, Points
from upstep.models.scorecard import Scorecard, with_cap
from upstep.models.weights import named_weights

BASE, CUTOFF = "(base)", "(cutoff)"
AT_MOST = "at most"  # on the cutoff's line, where lower totals are better
EMPTY = "['']"  # the category with no name: a line with no value would be a coefficient
USUAL_SCALE = (600, 50, 20)


class Scale(NamedTuple):
    """How scores turn into totals of points."""

    cutoff: float  # the total at a score of 0
    per_score: float

    def totals(self, scores: np.ndarray) -> np.ndarray:
        return self.cutoff + self.per_score * scores

    def score_of(self, totals: Any) -> Any:
        return (totals - self.cutoff) / self.per_score


def points_scale(odds: Calibration, imported: Points | None, asked: tuple[float, float, float]) -> Scale:
    """`asked` is the base points, the odds at them, and the points that double the odds."""
    if imported is not None:
        if asked != USUAL_SCALE:
            raise UpstepError(
                "this rule was imported in points or rounded to them, and keeps those points. "
                "Leave out the base points, the base odds and the points to double them."
            )
        return Scale(imported.cutoff, imported.sign)
    base_points, base_odds, double_odds = asked
    if not (0 < base_odds < math.inf and 0 < double_odds < math.inf and math.isfinite(base_points)):
        raise UpstepError("the base odds and the points to double them must be finite and above zero.")
    per_log_odds = double_odds / math.log(2)
    return Scale(
        base_points + per_log_odds * (odds.intercept - math.log(base_odds)), per_log_odds * odds.slope
    )


def points_table(card: Scorecard, scale: Scale, imported: Points | None) -> pl.DataFrame:
    factor = scale.per_score
    points = imported or Points(base=scale.cutoff + factor * card.intercept, cutoff=scale.cutoff)
    rows: list[tuple[str, str | None, float]] = [
        (BASE, None, points.base),
        (CUTOFF, AT_MOST if points.lower_is_better else None, points.cutoff),
    ]
    for name, own in named_weights(card).items():
        rows += [
            (name, with_cap(label, card.spec.features[name]) or EMPTY, factor * weight + 0.0)
            for label, weight in own.items()
        ]
    return pl.DataFrame(rows, {"feature": pl.String, "value": pl.String, "points": pl.Float64}, orient="row")


def points_grid(card: Scorecard, scale: Scale, imported: Points | None) -> Grid:
    """Show each line's points beside its weight in the score."""
    base, cutoff, *points = (f"{own:.6g}" for own in points_table(card, scale, imported)["points"])
    *lines, intercept = card.grid().rows
    rows = [[*line[:-1], own, line[-1]] for line, own in zip(lines, points, strict=True)]
    note = "The scale puts odds of {1} to 1 at {0} points, and doubles them every {2}. ".format(*USUAL_SCALE)
    return Grid(
        f"The rule approves a total of {cutoff} points or {'more' if scale.per_score > 0 else 'fewer'}",
        ["Feature", "Role", "Value", "Points", "Weight"],
        [["Base", "", "", base, intercept[-1]], *rows],
        note * (imported is None) + "The weights add up to the score, which is 0 at the cutoff.",
    )
